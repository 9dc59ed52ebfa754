"""Reads a TAO spec (which network it is for, and its knobs under our names), and edits one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.config.knobs import (
    KnobValue,
    KnobValues,
    format_value,
    parse_integer,
    parse_number,
    parse_switch,
)
from sweeper.config.ranks import RANKS_KNOB
from sweeper.tao import backbones, networks
from sweeper.tao.document import Document, read_document
from sweeper.tao.entry import SpecEntry, Value
from sweeper.tao.networks import FLIPS, SCHEDULES, SIZES, STREAMS, Network, Setting

_ACTION_SIGNS = (
    *("model_type", "rgb_seq_length", "of_seq_length", "input_type"),
    *("label_map", "clips_per_video"),
)
_TOP_BLOCKS = (
    *("training_config", "dataset_config", "model_config", "yolov4_config"),
    *("eval_config", "nms_config", "evaluation_config", "postprocessing_config"),
    *("cost_function_config", "bbox_rasterizer_config"),
)


@dataclass(frozen=True)
class Spec:
    """A TAO training spec. `text`, `number` and `is_on` read any of its dotted keys."""

    document: Document
    network: Network
    knobs: KnobValues  # without those that it leaves to the machine or to a flag
    epochs: int | None

    @property
    def size(self) -> tuple[int, int]:
        width = int(self.knobs["input_size"])
        return width, int(self.knobs.get("input_height", width))

    @property
    def reads_tfrecords(self) -> bool:
        return bool(self.document.all("dataset_config.data_sources.tfrecords_path"))

    def text(self, key: str) -> str | None:
        return self.document.value(key, str)

    def number(self, key: str) -> float | None:
        return self.document.value(key, lambda it: parse_number(_bare(it), key))

    def is_on(self, key: str) -> bool:
        return bool(self.document.value(key, lambda it: parse_switch(it, key)))


def read_spec(path: Path) -> Spec:
    """Reads the spec in a file."""
    return spec_of(read_document(path))


def spec_of(document: Document) -> Spec:
    """Recognises a document's network and reads its knobs. Refuses what TAO could not run."""
    network = _action_network(document) if document.is_yaml else _proto_network(document)
    values = {it.knob.name: _read(document, it) for it in network.settings}
    for name, value in values.items():
        if value is None and name in (*SIZES, "batch_size"):
            raise _missing(document, network.key(name))
    knobs = {name: value for name, value in values.items() if value is not None}
    knobs = {"backbone": _backbone(document, network)} | knobs
    epochs = _read(document, network.epochs)
    spec = Spec(document, network, knobs, int(epochs) if epochs else None)
    return Spec(document, network, _as_tao_reads(spec), spec.epochs)


def _read(document: Document, setting: Setting) -> KnobValue | None:
    knob = setting.knob
    value = document.value(setting.key, lambda it: knob.parse(_bare(it) if knob.is_number else it))
    return setting.absent if value is None else value


def _bare(number: str) -> str:
    """A number without the suffix that protobuf allows, as in `0.5f`."""
    return number[:-1] if number[-1:] in ("f", "F") and number[-2:-1].isdigit() else number


def _as_tao_reads(spec: Spec) -> KnobValues:
    """The knobs as they take effect, where TAO gives a written value another meaning."""
    knobs, network = dict(spec.knobs), spec.network
    if network.is_action:
        if knobs["input_height"] == knobs["input_size"]:
            del knobs["input_height"]
        ids = spec.document.find(network.gpu_ids_key)
        count = spec.document.value("train.num_gpus", lambda it: parse_integer(it, "num_gpus", 1))
        knobs[RANKS_KNOB] = max(len(ids.children) if ids else 1, count or 1)
    elif network.is_yolo:
        knobs["max_queue_size"] = knobs["max_queue_size"] or 20
        if not knobs.get("workers"):  # one fewer than the machine has CPUs
            knobs.pop("workers", None)
    elif network.name == "unet":
        is_on = spec.is_on("dataset_config.augment")
        knobs |= {name: (knobs[name] or 0.5) if is_on else 0.0 for name in FLIPS}
    return knobs


def _backbone(document: Document, network: Network) -> str:
    arch = document.value(network.backbone_key, str)
    if not arch and not network.is_action:
        raise _missing(document, network.backbone_key)
    depth = None
    if network.depth_key:
        depth = document.value(network.depth_key, lambda it: parse_integer(it, "the depth", 0))
    return backbones.our_name(arch or "resnet18", depth)


def _action_network(document: Document) -> Network:
    top = {it.name: it for it in document.root.children}
    leaves = {it.key.split(".")[-1] for it in networks.action(is_old=False).settings}
    leaves |= {*_ACTION_SIGNS, "backbone", "optim", "epochs", "num_epochs", "output_shape"}
    if not any(set(key.split(".")) & set(_ACTION_SIGNS) for key, _ in document.root.leaves()):
        raise _unknown(document)
    if strays := [entry for name, entry in top.items() if name in leaves]:
        raise document.error(
            strays[0], f"`{strays[0].name}` belongs in a section. Restore the YAML's indentation."
        )
    old, new = (
        [top[name + suffix] for name in ("model", "train", "dataset") if name + suffix in top]
        for suffix in ("_config", "")
    )
    if old and new:
        raise document.error(
            new[0], f"`{new[0].name}` is TAO 5's name, and `{old[0].name}` TAO 3's. Keep to one."
        )
    if not old and not new:
        raise _unknown(document)
    for section in (*old, *new):
        if section.text is not None:
            raise document.error(section, f"`{section.name}` needs `name: value` lines under it.")
    shape = document.find("dataset_config.output_shape")
    if shape and len(shape.children) != 2:
        raise document.error(shape, "write `output_shape` as [height, width].")
    key = "model_config.model_type" if old else "model.model_type"
    return networks.action(bool(old), document.value(key, _model_type) or "rgb")


def _model_type(text: str) -> str:
    if text.lower() not in STREAMS:
        raise unknown_name("model_type", text, STREAMS)
    return text.lower()


def _proto_network(document: Document) -> Network:
    for block in document.root.children:
        if inner := [it for it in block.children if it.name in _TOP_BLOCKS]:
            raise document.error(inner[0], f"this lies inside `{block.name}`. Add a }} above it.")
    if document.find("yolov4_config"):
        is_tiny = "tiny" in (document.value("yolov4_config.arch", str) or "")
        return networks.yolo(is_tiny, next(filter(document.find, SCHEDULES), SCHEDULES[0]))
    if document.find("bbox_rasterizer_config") or document.find("cost_function_config"):
        return networks.DETECTNET
    if document.find("dataset_config.data_class_config"):
        return networks.UNET
    raise _unknown(document)


def _unknown(document: Document) -> BadInputError:
    return BadInputError(
        f"{document.path} is not a training spec of a network that sweeper reads: "
        f"{', '.join(networks.NETWORKS)}."
    )


def _missing(document: Document, key: str) -> BadInputError:
    section, _, name = key.rpartition(".")
    if block := document.find(section):
        return document.error(block, f"`{block.name}` has no `{name}`, which TAO needs. Add it.")
    return BadInputError(f"{document.path} has no `{key}`, which TAO needs. Is it the whole spec?")


class SpecEdit(TypedDict):
    """One value that was written into a spec."""

    key: str
    old: str | None  # None if the key was added
    new: str


class SpecEditor:
    """A spec being changed: `original` is as it was, and `spec` as it is now."""

    def __init__(self, spec: Spec) -> None:
        self.original, self.document = spec, spec.document
        self.changes: list[SpecEdit] = []
        self.notes: list[str] = []

    @property
    def spec(self) -> Spec:
        return spec_of(self.document)

    def set(self, key: str, value: Value, entry: SpecEntry | None = None) -> None:
        """Writes a value, unless it is there already. `entry` picks one of a repeated key's."""
        old = entry or self.document.find(key)
        written = old.text if old else None
        if old and old.children:
            written = f"[{', '.join(it for _, it in old.leaves())}]"
        new = str(value) if isinstance(value, list | float) else format_value(value)
        if written is not None and _is_same(written, value, new):
            return
        if entry:
            self.document = self.document.with_entry(key, entry, value)
        else:
            self.document = self.document.with_value(key, value)
        self.changes.append(SpecEdit(key=key, old=written, new=new))


def _is_same(written: str, value: Value, text: str) -> bool:
    if isinstance(value, bool):
        return written.lower() == text
    if isinstance(value, int | float):
        try:
            return float(written) == value
        except ValueError:
            return False
    return written == text
