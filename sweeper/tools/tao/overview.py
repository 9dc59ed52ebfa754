"""Collects what `tao show` says of a spec."""

from typing import TypedDict

from sweeper.config.knobs import KnobValues, format_value
from sweeper.config.ranks import RANKS_KNOB
from sweeper.tao.data import data_paths, trained_classes
from sweeper.tao.mounts import read_mounts
from sweeper.tao.spec import Spec
from sweeper.tao.traps import traps_of


class PathDocument(TypedDict):
    """A data path as the spec has it, and where that is on this machine."""

    split: str
    kind: str
    path: str
    host_path: str


class TrapDocument(TypedDict):
    """A `Trap` as JSON."""

    kind: str
    line: int | None
    text: str


class SpecDocument(TypedDict):
    """The JSON of `tao show`."""

    network: str
    tao_version: str | None
    task: str
    knobs: KnobValues
    epochs: int | None
    classes: list[str]
    data: list[PathDocument]
    traps: list[TrapDocument]


def spec_document(spec: Spec) -> SpecDocument:
    """Describes a spec."""
    mounts = read_mounts()
    return {
        "network": spec.network.name,
        "tao_version": spec.network.version or None,
        "task": spec.network.task,
        "knobs": spec.knobs,
        "epochs": spec.epochs,
        "classes": trained_classes(spec),
        "data": [
            PathDocument(
                split=path.split,
                kind=path.kind,
                path=path.written,
                host_path=str(mounts.on_host(path.written)),
            )
            for path in data_paths(spec)
        ],
        "traps": [{"kind": it.kind, "line": it.line, "text": it.text} for it in traps_of(spec)],
    }


def knob_rows(spec: Spec) -> list[tuple[str, str, str, str]]:
    """The rows of the table of knobs: name, value, line and key."""
    network = spec.network
    keys = {it.knob.name: it.key for it in network.settings} | {"backbone": network.backbone_key}
    keys[RANKS_KNOB] = network.gpu_ids_key
    rows = []
    for name, value in spec.knobs.items():
        entry = spec.document.find(keys[name])
        line = str(spec.document.line(entry)) if entry else "default"
        rows.append((name, format_value(value), line, keys[name]))
    return rows
