"""A spec's equivalent config: the nearest knobs of our own task, and where the two differ."""

from sweeper.config.knobs import KnobValue, KnobValues, format_value
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.space import Choice, Domain, fixed
from sweeper.data.media.geometry import nearest_step
from sweeper.tao import backbones
from sweeper.tao.networks import AUTO_RESIZE, LOADER_KNOBS, SIZES
from sweeper.tao.spec import Spec

OWN_FIGURES = (
    "These figures are those of sweeper's PyTorch models, set up like the spec. They are not "
    "TAO's: its times and scores will differ, and they do not say whether TAO will fit in memory."
)
OUR_3D = "3d_tao"  # our `input_type` for what TAO calls 3d
_MOST_JITTER = 0.45
_SIZE_SHARES = (0.25, 0.5, 0.75)
_SMALLEST_SIDE = 64


def equivalent_knobs(spec: Spec) -> KnobValues:
    """The spec's equivalent config; without `workers` where it leaves them to the machine."""
    network, knobs = spec.network, dict(spec.knobs)
    for name in ("use_multiprocessing", "max_queue_size"):
        knobs.pop(name, None)
    knobs |= {"backbone": backbones.stand_in(str(knobs["backbone"])), "cache": False}
    knobs |= {RANKS_KNOB: 1, "amp": knobs.get("amp", False)}
    if network.is_action:
        knobs.pop("input_height", None)
        if flow_frames := knobs.pop("of_seq_length", None):  # our task reads RGB alone
            knobs.setdefault("rgb_seq_length", flow_frames)
        if knobs["input_type"] == "3d":
            knobs["input_type"] = OUR_3D
        return knobs | {"skip_tail": True, "optimizer": "sgd", "persistent_workers": False}
    knobs.pop("lr", None)  # it belongs to a model and its loss, and ours are others
    width, height = map(nearest_step, spec.size)
    knobs |= {"input_size": width, "input_height": height}
    if network.is_yolo:
        if spec.reads_tfrecords:
            knobs.pop("workers", None)
        neutral: KnobValues = {"saturation": 1.0, "exposure": 1.0}
        jitter = min(float(knobs["jitter"]), _MOST_JITTER)
        return neutral | knobs | {"model": "anchor", "jitter": jitter}
    if network.name == "unet":
        return knobs
    colour = "augmentation_config.color_augmentation"
    return knobs | {
        "model": "grid",
        "mosaic_prob": 0.0,
        "hue": round(min(1.0, (spec.number(f"{colour}.hue_rotation_max") or 0) / 180), 3),
        "saturation": round(1 + (spec.number(f"{colour}.saturation_shift_max") or 0), 3),
        "exposure": 1.0,
    }


def has_workers(spec: Spec) -> bool:
    """Whether TAO's loader for this spec takes a number of workers."""
    return spec.network.is_action or (spec.network.is_yolo and not spec.reads_tfrecords)


def expressible_domains(spec: Spec) -> dict[str, Domain]:
    """A search space around the spec's own values, of only what can be written back."""
    network, ours = spec.network, equivalent_knobs(spec)

    def around(name: str, *others: KnobValue) -> Choice:
        return Choice(values=tuple(sorted({ours[name], *others})))

    batch, width = int(ours["batch_size"]), int(ours["input_size"])
    widths = [it for share in _SIZE_SHARES if (it := nearest_step(share * width)) >= _SMALLEST_SIDE]
    domains: dict[str, Domain] = {
        "cache": fixed(False),
        "batch_size": around("batch_size", max(2, batch // 2), 2 * batch),
    }
    if spec.knobs["backbone"] != "vanilla_unet":
        domains["input_size"] = around("input_size", *widths)
        domains |= {} if network.is_action else {"input_height": fixed(0)}
    if ours["backbone"] == spec.knobs["backbone"]:  # else the comparison would be with a stand-in
        usual = {"resnet10t", "resnet18", "resnet50"}
        domains["backbone"] = around("backbone", *usual.intersection(backbones.offered(network)))
    if has_workers(spec):
        domains["workers"] = Choice(values=(0 if network.is_action else 1, 2, 4, 8, 16))
    if network.is_action:
        domains["rgb_seq_length"] = around("rgb_seq_length", 3, 8, 16, 32)
        domains["sample_strategy"] = around("sample_strategy", "random_interval", "consecutive")
        domains["sample_rate"] = around("sample_rate", 1, 2, 4)
        if spec.knobs["backbone"] != "i3d":
            domains["input_type"] = around("input_type", "2d")
    else:
        domains["amp"] = around("amp", False, True)
    if network.is_yolo:
        domains["mosaic_prob"] = around("mosaic_prob", 0.0)
        domains["randomize_input_shape_period"] = around("randomize_input_shape_period", 0)
    return domains


def not_modelled(spec: Spec) -> list[str]:
    """What this spec asks for and our task does not do."""
    network, knobs, ours = spec.network, spec.knobs, equivalent_knobs(spec)
    found = [
        f"{name} {format_value(knobs[name])} (ours is {format_value(ours[name])})"
        for name in ("backbone", *SIZES, "jitter")
        if name in ours and name in knobs and ours[name] != knobs[name]
    ]
    if network.is_action:
        if "input_height" in knobs:
            found.append(f"the height of {knobs['input_height']} (ours is square)")
        if (kind := spec.text(f"{network.section('model')}.model_type")) not in (None, "rgb"):
            found.append(f"optical flow (model_type {kind})")
        if (ranks := knobs[RANKS_KNOB]) != 1:
            found.append(f"its {ranks} GPUs (ours has one, unless you set {RANKS_KNOB})")
        found += ["its learning-rate schedule", "TAO's float32 loader"]
    else:
        head = "decoder" if network.name == "unet" else "head"
        found += [f"TAO's {head} and loss", "its learning rate and schedule", "TAO's loader"]
    if network.name == "detectnet_v2" and not spec.is_on(AUTO_RESIZE):
        found.append("cropping to the input size (ours resizes)")
    found.append("TAO's pretrained weights (ours are timm's)")
    return found + _other_keys(spec)


def _other_keys(spec: Spec) -> list[str]:
    names = {
        *("dropout_ratio", "weight_decay", "train_crop_type", "rgb_input_mean", "val_center_crop"),
        *("regularizer", "enable_qat", "model_ema", "freeze_blocks", "freeze_bn", "image_mean"),
        *("label_smoothing", "big_anchor_shape", "translate_max_x", "contrast_scale_max"),
        *("crop_right", "class_weight", "clustering_config", "validation_fold", "tfrecords_path"),
        *LOADER_KNOBS[1:],
    }
    found: dict[str, None] = {}
    for key, text in spec.document.root.leaves():
        is_off = text.lower() in ("false", "0.0") or (text == "0" and "_fold" not in key)
        if not is_off or "freeze_blocks" in key:
            found |= dict.fromkeys(names.intersection(key.split(".")))
        if key.endswith(("_channel", "_channels")) and text == "1":
            found["a grey input (ours is RGB)"] = None
    return ["its anchors (ours are fitted)" if "anchor" in it else it for it in found]
