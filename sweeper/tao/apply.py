"""Writes knobs into a spec, with whatever else must change for TAO to accept them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import Knob, KnobValues, format_value
from sweeper.config.ranks import RANKS_KNOB
from sweeper.tao import backbones
from sweeper.tao.entry import Value
from sweeper.tao.networks import AMP, ANCHOR_KEYS, AUTO_RESIZE, FLIPS, LOADER_KNOBS, RANKS, SIZES
from sweeper.tao.spec import Spec, SpecEdit, SpecEditor
from sweeper.tao.traps import traps_of, traps_of_text

VALIDATION = "validation_interval"
_NUMBER = r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)"
_PAIR = re.compile(rf"([(\[]\s*){_NUMBER}(\s*,\s*){_NUMBER}(\s*[)\]])")


@dataclass(frozen=True)
class Applied:
    """A changed spec, and what to tell the user about it."""

    spec: Spec
    changes: list[SpecEdit]
    flags: list[str]  # for TAO's command line
    no_setting: KnobValues  # that TAO has neither a key nor a flag for
    notes: list[str]


def settable_knobs(spec: Spec) -> dict[str, Knob]:
    """The knobs that a key or a flag of this network takes."""
    knobs = [it.knob for it in spec.network.settings if it.knob.name not in SIZES]
    knobs += [Knob(name, 1, "", minimum=name != "input_height", maximum=2**16) for name in SIZES]
    knobs += [Knob("backbone", "", ""), RANKS, *([] if spec.network.is_action else [AMP])]
    knobs += [] if spec.network.name == "unet" else [Knob(VALIDATION, 1, "", minimum=1)]
    return {it.name: it for it in knobs}


def apply_knobs(
    spec: Spec,
    knobs: KnobValues,
    epochs: int | None = None,
    keys: Mapping[str, Value] | None = None,
) -> Applied:
    """Writes knobs and epochs into a spec, and last its own dotted `keys`, as they are given."""
    editor, network, settable = SpecEditor(spec), spec.network, settable_knobs(spec)
    no_setting = {name: value for name, value in knobs.items() if name not in settable}
    if "backbone" in knobs:
        _set_backbone(editor, str(knobs["backbone"]))
    _set_size(editor, knobs)
    for name, value in knobs.items():
        is_special = name in SIZES or (name in FLIPS and network.name == "unet")
        if (key := network.key(name)) and not is_special and value != spec.knobs.get(name):
            editor.set(key, 1 if network.is_yolo and (name, value) == ("workers", 0) else value)
    if network.name == "unet":
        no_setting |= _set_unet_flips(editor, knobs)
    if network.is_action and knobs.get(RANKS_KNOB, 0) not in (0, spec.knobs[RANKS_KNOB]):
        _set_gpus(editor, int(knobs[RANKS_KNOB]))
    if VALIDATION in knobs and VALIDATION in settable:
        _set_validation(editor, int(knobs[VALIDATION]))
    if epochs and epochs != spec.epochs:
        _set_epochs(editor, epochs)
    _keep_rates_in_order(editor)
    for key, written in (keys or {}).items():
        editor.set(key, written)
    changed = editor.spec
    is_i3d = changed.knobs["backbone"] == "i3d"
    if is_i3d and changed.knobs["input_type"] != "3d" and editor.changes:
        raise BadInputError("TAO's i3d needs input_type=3d. Set that, or another backbone.")
    notes = editor.notes + _cautions(spec, changed, knobs)
    known = {it.kind for it in traps_of(spec)} - {it.kind for it in traps_of_text(changed)}
    notes += [it.text for it in traps_of(changed) if it.kind not in known]
    return Applied(changed, editor.changes, _flags(changed, knobs), no_setting, notes)


def _set_backbone(editor: SpecEditor, given: str) -> None:
    spec, name = editor.original, backbones.our_name(given)
    network = spec.network
    if name == spec.knobs["backbone"]:
        return
    if name not in backbones.offered(network):
        raise BadInputError(
            f"TAO's {network.name} has no backbone {given}. "
            f"Choose from: {', '.join(backbones.offered(network))}."
        )
    if network.name == "yolo_v4_tiny" and name.endswith("_3l") != bool(spec.text(ANCHOR_KEYS[2])):
        raise BadInputError(
            f"{name} needs {'three' if name.endswith('_3l') else 'two'} sets of anchors. "
            "Make them with TAO's kmeans command, and put them in the spec first."
        )
    arch, depth = backbones.tao_name(network, name)
    editor.set(network.backbone_key, arch)
    if depth and network.depth_key:
        editor.set(network.depth_key, depth)
    editor.notes.append(
        f"Pretrained weights are for one backbone. Give {network.weights_key or '-m'} "
        f"those of {name}."
    )


def _set_size(editor: SpecEditor, knobs: KnobValues) -> None:
    """Writes the size and rescales the anchors. Without a height, the aspect ratio stays."""
    spec, network = editor.original, editor.original.network
    old_width, old_height = spec.size
    width, height = int(knobs.get("input_size", old_width)), int(knobs.get("input_height", 0))
    asked = width, height or round(old_height * width / old_width)
    if asked == spec.size:
        return
    if editor.spec.knobs["backbone"] == "vanilla_unet" and asked != (572, 572):
        raise BadInputError("vanilla_unet takes only 572×572. Use backbone=vanilla_unet_dynamic.")
    step = 1 if editor.spec.knobs["backbone"] == "vanilla_unet" else network.size_step
    width, height = (max(step, (side + step // 2) // step * step) for side in asked)
    if (width, height) != asked:
        editor.notes.append(
            f"{network.name} needs multiples of {step}, so {asked[0]}×{asked[1]} is written as "
            f"{width}×{height}."
        )
    if (width, height) == spec.size:
        return
    if network.version == "3/4" and not spec.document.find("dataset_config.output_shape"):
        editor.set("dataset_config.output_shape", [height, width])
    editor.set(network.key("input_size"), width)
    editor.set(network.key("input_height"), height)
    factors = width / old_width, height / old_height
    for key in ANCHOR_KEYS:
        if scaled := spec.document.value(key, lambda it: it and _scale_anchors(it, *factors)):
            editor.set(key, scaled)
    if network.name == "detectnet_v2":
        editor.set(AUTO_RESIZE, True)  # else images would be cropped or padded to the new size


def _set_unet_flips(editor: SpecEditor, knobs: KnobValues) -> KnobValues:
    """Returns the flips that TAO cannot do: one switch covers all, and it reads 0 as 0.5."""
    spec = editor.original
    wanted = {name: knobs.get(name, spec.knobs[name]) for name in FLIPS}
    differing = {name: it for name, it in wanted.items() if it != spec.knobs[name]}
    if differing and not any(wanted.values()):
        editor.set("dataset_config.augment", False)
        editor.notes.append("TAO's UNet flips unless all of its augmentation is off, so it is off.")
    elif differing and not all(wanted.values()):
        editor.notes.append(
            "TAO's UNet flips both ways or not at all, as it reads 0 as 0.5. "
            f"Set both {' and '.join(FLIPS)}."
        )
        return differing
    elif differing:
        if not any(spec.knobs[name] for name in FLIPS):
            editor.notes.append("That turns on all the rest of augmentation_config too.")
        editor.set("dataset_config.augment", True)
        for name, value in differing.items():
            editor.set(spec.network.key(name), value)
    return {}


def _set_gpus(editor: SpecEditor, count: int) -> None:
    network = editor.original.network
    editor.set(network.gpu_ids_key, list(range(count)))
    if network.version != "3/4":
        editor.set("train.num_gpus", count)


def _set_validation(editor: SpecEditor, period: int) -> None:
    network = editor.original.network
    if network.name == "detectnet_v2":
        editor.set("evaluation_config.first_validation_epoch", period)
        editor.set("evaluation_config.validation_period_during_training", period)
    elif network.is_yolo:
        editor.set("training_config.checkpoint_interval", period)
    elif editor.document.find(f"train.{VALIDATION}"):  # TAO 5.0 would reject it as a new key
        editor.set(f"train.{VALIDATION}", period)
    else:
        editor.set(f"{network.section('train')}.checkpoint_interval", period)


def _set_epochs(editor: SpecEditor, epochs: int) -> None:
    editor.set(editor.original.network.epochs.key, epochs)
    for key in ("train.checkpoint_interval", f"train.{VALIDATION}"):  # TAO 6 rejects a longer one
        if (editor.spec.number(key) or 0) > epochs:
            editor.set(key, epochs)


def _keep_rates_in_order(editor: SpecEditor) -> None:
    """A schedule's lowest rate must stay below its highest."""
    spec, key = editor.original, editor.original.network.min_lr_key
    old, new = spec.knobs.get("lr"), editor.spec.knobs.get("lr")
    if key and old and new and old != new and (lowest := spec.number(key) or 0) >= float(new):
        editor.set(key, float(f"{float(new) * min(0.5, lowest / float(old)):.3g}"))


def _flags(spec: Spec, knobs: KnobValues) -> list[str]:
    if spec.network.is_action:
        return []
    ranks = int(knobs.get(RANKS_KNOB, 1))
    flags = ["--use_amp"] if knobs.get("amp", spec.knobs.get("amp")) else []
    return [*flags, "--gpus", str(ranks)] if ranks > 1 else flags


def _cautions(old: Spec, new: Spec, knobs: KnobValues) -> list[str]:
    found, network = [], new.network
    changed = {name for name, value in new.knobs.items() if old.knobs.get(name) != value}
    if network.is_yolo and knobs.get("workers") == 0:
        found.append("To TAO, n_workers: 0 means all CPUs but one, so workers=0 is written as 1.")
    if new.reads_tfrecords and (idle := [it for it in LOADER_KNOBS if it in changed]):
        found.append(f"With TFRecords, TAO ignores {' and '.join(idle)}.")
    if network.is_yolo and (ranks := int(knobs.get(RANKS_KNOB, 1))) > 1:
        found.append(f"TAO multiplies YOLO's learning rate by the number of GPUs, here {ranks}.")
    if network.is_action and changed & {"rgb_seq_length", "of_seq_length", "input_type"}:
        found.append(
            "Check that the pretrained weights suit the new clip: 2d and 3d have their own, and "
            "for 2d TAO averages the first layer over the frames without rescaling it."
        )
    if network.name == "detectnet_v2" and old.size != new.size:
        found.append(
            "Limits in pixels (crop_right, crop_bottom, minimum_height and the like) are left as "
            "they are. Check them against the new size."
        )
    if "batch_size" in changed and "lr" not in changed and "lr" in new.knobs:
        found.append(f"The batch has changed, and lr is still {format_value(new.knobs['lr'])}.")
    return found


def _scale_anchors(text: str, across: float, down: float) -> str:
    """Scales YOLO's anchors, which are text such as `[(30.8, 71.4), (39, 26.9)]` in pixels of the
    input. Spaces stay as they are, and so does an axis that does not change."""
    if not _PAIR.search(text) or _PAIR.sub("", text).strip("[], \t"):
        raise BadInputError('write anchors as "[(width, height), (width, height)]".')

    def scaled(number: str, factor: float) -> str:
        return number if factor == 1 else f"{max(0.01, float(number) * factor):.2f}"

    return _PAIR.sub(lambda m: m[1] + scaled(m[2], across) + m[3] + scaled(m[4], down) + m[5], text)
