"""Which backbones there are, what each can take, and where its pretrained weights come from."""

import functools
import math
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import KnobValues
from sweeper.training.vision.timm_task import backbone_cost, usual_name
from sweeper.training.weights import WeightsSource

PER_FRAME_TYPES, VOLUME_TYPES = ("tsn", "tsm"), ("3d_tao", "3d")
INPUT_TYPES = ("2d", *PER_FRAME_TYPES, *VOLUME_TYPES)

# The ResNets that have 3D forms: the blocks in each stage, and whether they are bottlenecks.
INFLATABLE = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}

# Costs are multiply-adds for a frame of 224², in billions. These are ResNet-18's.
_TRUNK_COST, _STEM_COST, _3D_COST, _3D_TAO_COST = 1.7, 0.12, 10.2, 1.57
_TAO_TIME_STRIDE = 4


@dataclass(frozen=True)
class KineticsModel:
    """One of torchvision's video networks, which have weights from Kinetics-400."""

    cost: float
    head: str  # the name of its classifier
    is_transformer: bool = False
    least_clip: tuple[int, int] = (1, 1)  # frames and size
    only_clip: tuple[int, int] | None = None  # likewise, where it has learnt positions


KINETICS_MODELS = {
    "r3d_18": KineticsModel(10.2, "fc"),
    "mc3_18": KineticsModel(10.8, "fc"),
    "r2plus1d_18": KineticsModel(10.1, "fc"),
    # Its shape allows 5 frames, but below 8 torch 2.14 gets its stem's gradient wrong on a CPU.
    "s3d": KineticsModel(1.12, "classifier", least_clip=(8, 17)),
    "mvit_v1_b": KineticsModel(4.4, "head", is_transformer=True, only_clip=(16, 224)),
    "mvit_v2_s": KineticsModel(4.0, "head", is_transformer=True, only_clip=(16, 224)),
    "swin3d_t": KineticsModel(2.7, "head", is_transformer=True),
    "swin3d_s": KineticsModel(5.2, "head", is_transformer=True),
    "swin3d_b": KineticsModel(8.8, "head", is_transformer=True),
}


def canonicalise_model(knobs: KnobValues) -> KnobValues:
    """The usual `backbone` and `input_type` of this network. Refuses one that cannot be built."""
    name, input_type = usual_name(str(knobs["backbone"])), knobs["input_type"]
    if name in KINETICS_MODELS:
        _check_kinetics_input(name, knobs)
        input_type = "3d"  # it has a shape of its own
    elif input_type in VOLUME_TYPES and name.partition(".")[0] not in INFLATABLE:
        choices = ", ".join([*INFLATABLE, *KINETICS_MODELS])
        raise BadInputError(
            f"backbone {name} has no 3d form. With input_type={input_type} use {choices}."
        )
    elif input_type == "tsm" and not _is_timm_resnet(name):
        raise BadInputError(
            f"input_type=tsm needs one of timm's ResNets or ResNeXts, such as resnet18, and {name} "
            "is none. input_type=tsn takes any timm model."
        )
    elif input_type in PER_FRAME_TYPES and knobs["rgb_seq_length"] == 1:
        input_type = "2d"  # there is nothing to average or to shift
    return {"backbone": name, "input_type": input_type}


def clip_cost(knobs: KnobValues) -> float:
    """The network's multiply-adds for one clip, in billions."""
    frames, depth = int(knobs["rgb_seq_length"]), backbone_cost(knobs)
    stem = min(depth, 1) * _STEM_COST
    if model := KINETICS_MODELS.get(str(knobs["backbone"])):
        cost = model.cost * frames
    elif knobs["input_type"] == "3d":
        cost = depth * _3D_COST * frames
    elif knobs["input_type"] == "3d_tao":
        cost = depth * _3D_TAO_COST * _TAO_TIME_STRIDE * math.ceil(frames / _TAO_TIME_STRIDE)
    elif knobs["input_type"] in PER_FRAME_TYPES:
        cost = (depth * _TRUNK_COST + stem) * frames
    else:
        cost = depth * _TRUNK_COST + stem * frames
    return cost * (int(knobs["input_size"]) / 224) ** 2


def check_backbone(backbone: str) -> None:
    """Refuses a name that is neither timm's nor that of a Kinetics model."""
    from sweeper.training.vision.backbones import check_timm_name

    name = usual_name(backbone)
    if name not in KINETICS_MODELS:
        check_timm_name(name, also_known=KINETICS_MODELS)


@functools.cache
def weights_source(backbone: str) -> WeightsSource:
    """Where to fetch a backbone's pretrained weights."""
    from torchvision.models import get_model_weights

    from sweeper.training.vision.backbones import timm_weights

    if backbone in KINETICS_MODELS:
        return WeightsSource(backbone, url=get_model_weights(backbone).DEFAULT.url)
    return timm_weights(backbone)


def _check_kinetics_input(name: str, knobs: KnobValues) -> None:
    model, needs = KINETICS_MODELS[name], []
    if knobs["input_type"] not in VOLUME_TYPES:
        needs.append("input_type=3d")
    for place, knob in enumerate(("rgb_seq_length", "input_size")):
        if model.only_clip and knobs[knob] != model.only_clip[place]:
            needs.append(f"{knob}={model.only_clip[place]}")
        elif int(knobs[knob]) < model.least_clip[place]:
            needs.append(f"{knob}={model.least_clip[place]} or more")
    if needs:
        raise BadInputError(f"backbone {name} is a video network and needs {', '.join(needs)}.")


@functools.cache
def _is_timm_resnet(name: str) -> bool:
    from timm.models import is_model_in_modules

    return is_model_in_modules(name, ["resnet"])
