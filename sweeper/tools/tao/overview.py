"""What `tao show` says of a spec."""

import dataclasses
from typing import Any

from sweeper.config.knobs import format_value
from sweeper.config.ranks import RANKS_KNOB
from sweeper.tao.data import data_paths, trained_classes
from sweeper.tao.mounts import read_mounts
from sweeper.tao.spec import Spec
from sweeper.tao.traps import traps_of


def spec_document(spec: Spec) -> dict[str, Any]:
    mounts = read_mounts()
    return {
        "network": spec.network.name,
        "tao_version": spec.network.version or None,
        "task": spec.network.task,
        "knobs": spec.knobs,
        "epochs": spec.epochs,
        "classes": trained_classes(spec),
        "data": [
            {
                "split": it.side,
                "kind": it.kind,
                "path": it.written,
                "host_path": str(mounts.on_host(it.written)),
            }
            for it in data_paths(spec)
        ],
        "traps": [dataclasses.asdict(it) for it in traps_of(spec)],
    }


def knob_rows(spec: Spec) -> list[tuple[str, str, str, str]]:
    network = spec.network
    keys = {it.knob.name: it.key for it in network.settings} | {"backbone": network.backbone_key}
    keys[RANKS_KNOB] = "gpu_ids" if network.version == "3/4" else "train.gpu_ids"
    rows = []
    for name, value in spec.knobs.items():
        entry = spec.document.find(keys[name])
        line = str(spec.document.line(entry)) if entry else "default"
        rows.append((name, format_value(value), line, keys[name]))
    return rows
