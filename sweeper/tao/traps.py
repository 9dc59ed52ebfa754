"""Finds traps in a spec: settings that are known to make TAO fail, run slowly or surprise."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sweeper.base.units import format_bytes
from sweeper.tao import backbones
from sweeper.tao.entry import CURLY_QUOTES
from sweeper.tao.networks import ANCHOR_KEYS, AUTO_RESIZE, FLIPS, LOADER_KNOBS
from sweeper.tao.spec import Spec

_MANY_DECODES, _MUCH_RAM_BYTES = 32, 4 * 2**30
_SPELT_ALIKE = 0.9
_LOOKALIKES = ("min_learning_rate", "vflip_probability", "hflip_probability", "of_seq_length")

_Findings = Iterator[tuple[str, str, str]]  # a trap's kind, the key concerned, what to say


@dataclass(frozen=True)
class Trap:
    """A known problem that applies to a spec: its `kind` for programs, and `text` for users."""

    kind: str
    line: int | None
    text: str


def traps_of(spec: Spec) -> list[Trap]:
    """Every trap that applies to a spec."""
    own = {"action_recognition": _action, "detectnet_v2": _detectnet, "unet": _unet}
    found = list(traps_of_text(spec))
    for kind, key, text in (*_common(spec), *own.get(spec.network.name, _yolo)(spec)):
        entries = spec.document.all(key)
        found.append(Trap(kind, spec.document.line(entries[0]) if entries else None, text))
    return found


def traps_of_text(spec: Spec) -> Iterator[Trap]:
    """The traps that keep TAO from reading the file at all."""
    document = spec.document
    code = re.sub(r"#[^\r\n]*", lambda it: " " * len(it[0]), document.text)
    if found := re.search(f"[{CURLY_QUOTES}\u00a0\u200b\u2212]", code):
        yield Trap(
            "pasted",
            document.lines.number(found.start()),
            f"The spec has curly quotes or other characters from a web page, first {found[0]!a}. "
            "sweeper reads them, and TAO does not: retype them.",
        )
    if document.encoding != "utf-8" or (document.text[:1] == "\ufeff" and not document.is_yaml):
        yield Trap("encoding", None, "For TAO, save the spec as UTF-8 without a byte-order mark.")


def _common(spec: Spec) -> _Findings:
    network, backbone = spec.network, spec.knobs["backbone"]
    if backbone not in backbones.offered(network):
        yield "backbone", network.backbone_key, f"TAO's {network.name} has no backbone {backbone}."
    if backbone != "vanilla_unet" and any(side % network.size_step for side in spec.size):
        text = f"The width and height must be multiples of {network.size_step}."
        yield "size_multiple", spec.network.key("input_size"), text
    lowest = network.min_lr_key
    if lowest and (spec.number(lowest) or 0) >= float(spec.knobs.get("lr", "inf")):
        yield "learning_rates", lowest, "min_learning_rate must be below max_learning_rate."
    for setting in (*network.settings, network.epochs):
        section, _, name = setting.key.rpartition(".")
        if (block := spec.document.find(section)) and not spec.document.find(name, block):
            others = [it.name for it in block.children if it.name not in _LOOKALIKES]
            for near in difflib.get_close_matches(name, others, 1, _SPELT_ALIKE):
                text = f"`{near}` is not read, and TAO rejects unknown keys. Is it `{name}`?"
                yield "misspelt", f"{section}.{near}", text


def _action(spec: Spec) -> _Findings:
    knobs, network = spec.knobs, spec.network
    model, train = network.section("model"), network.section("train")
    lengths = {name: int(it) for name, it in knobs.items() if name.endswith("_seq_length")}
    frames, clips = sum(lengths.values()), int(knobs["clips_per_video"])
    if frames * clips >= _MANY_DECODES:
        yield (
            "decoding",
            spec.network.key(next(iter(lengths))),
            f"Each epoch decodes {frames * clips} full-size files a video ({clips} × {frames} "
            "frames) on the CPU, and keeps none, so the GPU may wait. `sweeper diagnose --spec` "
            "measures that, and `sweeper prepare --spec` writes smaller frames.",
        )
    batch_bytes = int(knobs["batch_size"]) * frames * 3 * spec.size[0] * spec.size[1] * 4
    if (queued_bytes := batch_bytes * 2 * int(knobs["workers"])) >= _MUCH_RAM_BYTES:
        yield (
            "loader_ram",
            spec.network.key("workers"),
            f"A batch is {format_bytes(batch_bytes)} of float32 and each worker keeps two ready: "
            f"up to {format_bytes(queued_bytes)} of shared memory for each GPU.",
        )
    if clips > 1:
        text = f"clips_per_video makes an epoch {clips} passes over the videos."
        yield "clips_per_video", spec.network.key("clips_per_video"), text
    if knobs["sample_strategy"] == "random_interval" and knobs["sample_rate"] != 1:
        yield "sample_rate", spec.network.key("sample_rate"), "random_interval ignores sample_rate."
    if knobs["backbone"] == "i3d" and knobs["input_type"] != "3d":
        yield "backbone", network.backbone_key, "i3d needs input_type: 3d."
    if network.version == "5/6" and not spec.text(f"{model}.model_type"):
        yield "model_type", model, "Without model_type, TAO 5.0 also reads optical flow. Set rgb."
    epochs = spec.epochs or 0
    for key in ("train.checkpoint_interval", "train.validation_interval"):
        if (spec.number(key) or 0) > epochs:
            yield "interval", key, f"TAO 6 rejects {key} above the number of epochs."
    steps = spec.document.find(f"{train}.optim.lr_steps")
    late = [it for _, it in steps.leaves() if it.isdigit() and int(it) >= epochs] if steps else []
    if late and spec.text(f"{train}.optim.lr_scheduler") != "AutoReduce":
        text = f"The run ends before the learning rate's step at epoch {', '.join(late)}."
        yield "lr_steps", f"{train}.optim.lr_steps", text
    if network.version == "5/6":
        text = "TAO 6 resumes any checkpoint in results_dir, so give each changed spec a new one."
        yield "resuming", "results_dir", text


def _yolo(spec: Spec) -> _Findings:
    knobs, network = spec.knobs, spec.network
    written = list(filter(spec.document.find, map(network.key, LOADER_KNOBS)))
    if spec.reads_tfrecords:
        yield (
            "tfrecords_loader",
            (written or ["dataset_config.data_sources.tfrecords_path"])[0],
            "With TFRecords, n_workers, use_multiprocessing and max_queue_size do nothing, and "
            "validation runs NMS on the CPU.",
        )
    elif not knobs["use_multiprocessing"]:
        yield (
            "loader_threads",
            spec.network.key("use_multiprocessing"),
            f"The loader runs in threads ({knobs.get('workers', 'one for each CPU but one')}), "
            "which share Python's lock. Try use_multiprocessing: true; it takes more host RAM.",
        )
    if share := float(knobs["mosaic_prob"]):
        yield (
            "mosaic",
            spec.network.key("mosaic_prob"),
            f"A mosaic decodes four images, so a sample takes {1 + 3 * share:g} on average. With "
            "large files that starves the GPU; `sweeper prepare --spec` writes smaller ones.",
        )
    if not 0 < (spec.number(key := "augmentation_config.mosaic_min_ratio") or 0) < 0.5:
        yield "mosaic_min_ratio", key, "mosaic_min_ratio must be between 0 and 0.5, even if unused."
    if knobs["randomize_input_shape_period"]:
        text = "The input size varies up to 1.5 times, so memory must hold 2.25 times the pixels."
        yield "random_shape", spec.network.key("randomize_input_shape_period"), text
    if spec.is_on(key := "nms_config.force_on_cpu"):
        yield "force_on_cpu", key, "force_on_cpu has no effect on training steps or their speed."
    has_small = bool(spec.text(ANCHOR_KEYS[2]))
    if has_small == (knobs["backbone"] == "cspdarknet_tiny"):
        key, verb = (ANCHOR_KEYS[2], "forbids") if has_small else (ANCHOR_KEYS[0], "needs")
        yield "anchors", key, f"{knobs['backbone']} {verb} small_anchor_shape."
    if not spec.is_on(key := "dataset_config.include_difficult_in_training"):
        text = "Without include_difficult_in_training, occluded boxes are left out of training."
        yield "occluded_boxes", key, text


def _detectnet(spec: Spec) -> _Findings:
    if not spec.is_on(AUTO_RESIZE):
        yield (
            "auto_resize",
            spec.network.key("input_size"),
            f"Without enable_auto_resize, an image that is not {spec.size[0]}×{spec.size[1]} is "
            "cropped or padded, not resized.",
        )
    key = "evaluation_config.first_validation_epoch"
    if (first := spec.number(key) or 0) > 1:
        yield "late_validation", key, f"There is no mAP before epoch {first:g}, or the last one."


def _unet(spec: Spec) -> _Findings:
    if spec.knobs["backbone"] == "vanilla_unet" and spec.size != (572, 572):
        yield "size_multiple", spec.network.key("input_size"), "vanilla_unet takes only 572×572."
    if spec.knobs["amp"]:
        yield "amp", spec.network.key("amp"), "For mixed precision, also pass --use_amp."
    else:
        text = "--use_amp alone does nothing: training_config needs use_amp: true as well."
        yield "amp", spec.network.key("amp"), text
    if spec.is_on(key := "dataset_config.augment"):
        for flip in map(spec.network.key, FLIPS):
            if not spec.number(flip):
                text = f"TAO reads a zero or absent {flip.rpartition('.')[2]} as 0.5."
                yield "zero_probability", flip, text
    elif spec.document.find("dataset_config.augmentation_config"):
        yield "augment_off", key, "augmentation_config is ignored, since augment is off."
    if spec.text(key := "dataset_config.train_images_path"):
        text = "TAO pairs images and masks by their order, so one stray file shifts every pair."
        yield "pairing", key, text
    yield "no_validation", "", "UNet never validates while it trains. Run `unet evaluate` after."
