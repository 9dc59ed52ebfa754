"""The knobs and base classes of tasks on a timm backbone. Importing it loads no torch."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import Knob, KnobValue, KnobValues
from sweeper.data.index import DataIndex, ItemT
from sweeper.data.layouts.image_set import ImageItemT, fitted_size
from sweeper.data.layouts.names import words_of
from sweeper.data.media.geometry import SIZE_STEP, input_size, nearest_step
from sweeper.data.media.source import Size
from sweeper.training.task import ClassificationTask, Task
from sweeper.training.weights import WeightsSource

if TYPE_CHECKING:
    from sweeper.training.inference.predictor import Predictor

BACKBONE = Knob("backbone", "resnet18", "A timm model")
PRETRAINED = Knob("pretrained", True, "Start from pretrained weights", cost="none")
INPUT_HEIGHT = Knob(
    "input_height", 0, "A multiple of 32; 0 keeps the data's usual shape", minimum=0, maximum=8192
)
FROZEN_FRACTION = Knob(
    "frozen_fraction",
    0.0,
    "Of a pretrained backbone's layers, from the first, that are not trained",
    minimum=0,
    maximum=1,
)
BACKBONE_LR_FACTOR = Knob(
    "backbone_lr_factor",
    0.1,
    "Of lr, for pretrained layers; new ones have more to learn",
    minimum=0,
    maximum=1,
    cost="none",
)
COLOR_JITTER = Knob("color_jitter", 0.0, "Strength of colour augmentation", minimum=0, maximum=1)
JITTER = Knob(
    "jitter", 0.1, "How far each edge of a crop moves", minimum=0, maximum=0.45, cost="none"
)
HORIZONTAL_FLIP, VERTICAL_FLIP = (
    Knob(name, 0.0, f"Chance of {what}", minimum=0, maximum=1, cost="none")
    for name, what in (
        ("horizontal_flip_prob", "mirroring, which is wrong if it changes a class"),
        ("vertical_flip_prob", "turning upside down"),
    )
)
# Words of class names that a mirror would change: sides, directions, and digits or letters.
_HANDED = re.compile(
    r"\b(left|right|lh|rh|lt|rt|l|r|cw|ccw|(counter|anti)?clockwise|east|west|port|starboard|"
    r"arrow|digit|letter|speed limit)\b|^(left|right)|^[a-z]$"
)
BACKBONE_KNOBS = BACKBONE, PRETRAINED, FROZEN_FRACTION, BACKBONE_LR_FACTOR
QUICK_KNOBS: KnobValues = {
    "backbone": "test_resnet",
    "pretrained": False,
    "batch_size": 16,
    "lr": 0.01,
}
# Multiply-adds, against ResNet-18's.
_COSTS = {
    "test_resnet": 0.1,
    "resnet10t": 0.6,
    "resnet34": 2,
    "resnet50": 2.3,
    "resnet101": 4.3,
    "resnet152": 6.4,
}
# What a pixel of the input keeps for the backward pass, in fp32.
_PIXEL_BYTES = {
    "resnet18": 450,
    "resnet34": 660,
    "resnet50": 1770,
    "resnet101": 2630,
    "resnet152": 3700,
}
_LARGER = {
    "test_resnet": "resnet10t",
    "resnet10t": "resnet18",
    "resnet18": "resnet50",
    "resnet34": "resnet50",
    "resnet50": "resnet101",
    "resnet101": "resnet152",
}


class TimmTask(Task[ItemT]):
    """A task with `BACKBONE_KNOBS`, whose model lists its `backbone_tensors` by name."""

    def check_value(self, name: str, value: KnobValue) -> None:
        if name == "backbone":
            from sweeper.training.vision.backbones import check_timm_name

            check_timm_name(usual_name(str(value)))

    def canonicalise(self, data: DataIndex[ItemT], knobs: KnobValues) -> KnobValues:
        unused = () if knobs["pretrained"] else (FROZEN_FRACTION, BACKBONE_LR_FACTOR)
        idle = {knob.name: knob.default for knob in unused}
        return knobs | idle | {"backbone": usual_name(str(knobs["backbone"]))}

    def lr_factors(self, model: Any, knobs: KnobValues) -> Mapping[str, float]:
        pretrained = model.backbone_tensors if knobs["pretrained"] else ()
        return dict.fromkeys(pretrained, float(knobs["backbone_lr_factor"]))

    def weights_for(self, knobs: KnobValues) -> WeightsSource | None:
        return _weights_source(str(knobs["backbone"])) if knobs["pretrained"] else None

    def predictor(self, knobs: KnobValues, classes: Sequence[str]) -> Predictor | None:
        from sweeper.training.inference.predictor import LabelPredictor

        return LabelPredictor(knobs, classes) if isinstance(self, ClassificationTask) else None


class PyramidTask(TimmTask[ImageItemT]):
    """A task on the backbone's feature maps, with the knobs `width_knob` and `INPUT_HEIGHT`."""

    def defaults_for(self, data: DataIndex[ImageItemT]) -> KnobValues:
        """Boxes and masks are mirrored with their image, unless a class is handed."""
        names = [" ".join(words_of(name)) for name in data.classes]
        are_digits = set("0123456789") == set(names) and data.counted == "boxes"
        is_handed = are_digits or any(map(_HANDED.search, names))
        return {HORIZONTAL_FLIP.name: 0.0 if is_handed else 0.5}

    def full_input_size(self, size: Size) -> int:
        return size[0]

    def check_value(self, name: str, value: KnobValue) -> None:
        super().check_value(name, value)
        if name == "backbone":
            from sweeper.training.vision.encoder import check_pyramid

            check_pyramid(usual_name(str(value)))
        elif name in ("input_size", "input_height") and int(value) % SIZE_STEP:
            larger = (int(value) // SIZE_STEP + 1) * SIZE_STEP
            raise BadInputError(
                f"{name} must be a multiple of {SIZE_STEP}, such as {larger}, not {value}."
            )

    def canonicalise(self, data: DataIndex[ImageItemT], knobs: KnobValues) -> KnobValues:
        width, height = fitted_size(input_size(knobs), data.train)
        return super().canonicalise(data, knobs) | {"input_size": width, "input_height": height}


def width_knob(default: int) -> Knob:
    """The knob `input_size` of a `PyramidTask`."""
    help_ = "The width, a multiple of 32"
    return Knob("input_size", default, help_, minimum=32, maximum=8192, cost="grows")


def halved_size(knobs: KnobValues) -> KnobValues:
    """The knobs for an input of half the width and height."""
    width, height = (nearest_step(side / 2) for side in input_size(knobs))
    return {"input_size": width, "input_height": height}


def input_pixels(knobs: KnobValues) -> int:
    """The input's area, taken as square while its height is not worked out."""
    width, height = input_size(knobs)
    return width * (height or width)


def usual_name(backbone: str) -> str:
    """timm's spelling of a backbone's name."""
    return re.sub(r"^resnet_(\d+)$", r"resnet\1", backbone.lower())  # TAO 5 writes resnet_18


def backbone_cost(knobs: KnobValues) -> float:
    """A step's work against ResNet-18's. Frozen layers skip the backward pass, two thirds of it."""
    trained = 1 - 2 / 3 * float(knobs.get("frozen_fraction", 0))
    return trained * _COSTS.get(str(knobs["backbone"]).partition(".")[0], 1.0)


def backbone_pixel_bytes(knobs: KnobValues) -> int:
    """The activations for each pixel of the input. Another backbone is taken for a ResNet-50."""
    return _PIXEL_BYTES.get(str(knobs["backbone"]).partition(".")[0], _PIXEL_BYTES["resnet50"])


def larger_backbone(knobs: KnobValues) -> KnobValues | None:
    """The knobs for the next larger ResNet, if there is one."""
    larger = _LARGER.get(str(knobs["backbone"]))
    return {"backbone": larger} if larger else None


@functools.cache
def _weights_source(backbone: str) -> WeightsSource:
    from sweeper.training.vision.backbones import timm_weights

    return timm_weights(backbone)
