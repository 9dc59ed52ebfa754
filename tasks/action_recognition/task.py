"""The action-recognition task. It imports torch only when a model is needed."""

from __future__ import annotations

import math
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeper.core.knobs import Knob, KnobValue, KnobValues
from sweeper.data.index import DataIndex, OnProgress, Split
from sweeper.data.reader import PixelReader
from sweeper.data.shrink import shrink_media
from sweeper.data.source import Footage
from sweeper.training.colour import change_colours
from sweeper.training.task import ClassificationTask, Samples, Variations
from sweeper.training.weights import WeightsSource

from .backbones import check_backbone, settle_backbone, weights_source
from .demo import write_demo_clips
from .reading import Clip, read_clips
from .sampling import ClipSamples, footage_of

if TYPE_CHECKING:
    from torch import nn

# With fewer clips an epoch, a few epochs hold too few steps to learn from.
_FEWEST_CLIPS_AN_EPOCH = 200
# ResNet-18's multiply-adds at 224², in billions.
_TRUNK_COST, _STEM_COST_A_FRAME, _VIDEO_COST_A_FRAME = 1.7, 0.12, 10.2
_DEPTH_COSTS = {
    "test_resnet": 0.1,
    "resnet10t": 0.6,
    "resnet34": 2,
    "resnet50": 2.3,
    "resnet101": 4.3,
    "resnet152": 6.4,
}

_LARGER_BACKBONES = {
    "test_resnet": "resnet10t",
    "resnet10t": "resnet18",
    "resnet18": "resnet50",
    "resnet34": "resnet50",
    "resnet50": "resnet101",
    "resnet101": "resnet152",
}


class ActionRecognition(ClassificationTask[Clip]):
    space_file = Path(str(files("sweeper_spaces") / "action_recognition.yaml"))
    knobs = (
        Knob("rgb_seq_length", 3, "Frames in a clip", minimum=1, maximum=1024, cost="grows"),
        Knob(
            "sample_strategy",
            "random_interval",
            "One frame from each equal part of the video, or frames that follow each other",
            choices=("random_interval", "consecutive"),
        ),
        Knob("sample_rate", 1, "Step between consecutive frames", minimum=1),
        Knob("clips_per_video", 1, "Clips drawn from each video in an epoch", minimum=1),
        Knob("input_type", "2d", "Frames as channels, or 3D convolutions", choices=("2d", "3d")),
        Knob("input_size", 112, "Width and height", minimum=16, maximum=4096, cost="grows"),
        Knob("backbone", "resnet18", "A timm model, or for 3d a ResNet or video ResNet"),
        Knob("pretrained", True, "Start from pretrained weights", cost="none"),
        Knob("subtract_mean_frame", False, "Take away what does not move", cost="none"),
        Knob(
            "horizontal_flip_prob",
            0.5,
            "Chance of mirroring a training clip; 0 if left and right are different classes",
            minimum=0,
            maximum=1,
            cost="none",
        ),
        Knob("color_jitter", 0.0, "Strength of colour augmentation", minimum=0, maximum=1),
    )

    def read_data(self, path: Path, seed: int, on_progress: OnProgress) -> DataIndex[Clip]:
        return read_clips(path, seed, on_progress)

    def write_demo_data(self, folder: Path) -> None:
        write_demo_clips(folder)

    def defaults_for(self, data: DataIndex[Clip]) -> KnobValues:
        return {"clips_per_video": math.ceil(_FEWEST_CLIPS_AN_EPOCH / len(data.train))}

    def check_value(self, name: str, value: KnobValue) -> None:
        if name == "backbone":
            check_backbone(str(value))

    def settle(self, knobs: KnobValues) -> KnobValues:
        settled = knobs | {
            "backbone": settle_backbone(str(knobs["backbone"]), str(knobs["input_type"]))
        }
        if knobs["sample_strategy"] != "consecutive":
            settled["sample_rate"] = 1
        if knobs["rgb_seq_length"] == 1:
            settled["subtract_mean_frame"] = False  # nothing would be left
        return settled

    def relative_cost(self, knobs: KnobValues) -> float:
        frames = int(knobs["rgb_seq_length"])
        depth = _DEPTH_COSTS.get(str(knobs["backbone"]), 1.0)
        network = depth * _TRUNK_COST + min(depth, 1) * _STEM_COST_A_FRAME * frames
        if knobs["input_type"] == "3d":
            network = depth * _VIDEO_COST_A_FRAME * frames
        return network * int(knobs["input_size"]) ** 2 * int(knobs["clips_per_video"])

    def weights_for(self, knobs: KnobValues) -> WeightsSource | None:
        return weights_source(str(knobs["backbone"])) if knobs["pretrained"] else None

    def variations(self, knobs: KnobValues) -> Variations:
        frames, size = int(knobs["rgb_seq_length"]), int(knobs["input_size"])
        lighter: list[KnobValues] = [
            {"rgb_seq_length": max(1, frames // 2)},
            {"input_size": max(16, size // 2)},
            {"sample_strategy": "consecutive"},  # which decodes only part of a video file
            {"color_jitter": 0.0},
        ]
        larger = _LARGER_BACKBONES.get(str(knobs["backbone"]))
        return Variations(lighter, {"backbone": larger} if larger else None)

    def footage(self, item: Clip, knobs: KnobValues) -> Footage:
        return footage_of(item, knobs)

    def shrink_file(
        self, data: DataIndex[Clip], source: Path, target: Path, shorter_side: int
    ) -> bool:
        return shrink_media(source, target, shorter_side)  # lists count frames and seconds

    def samples(
        self, data: DataIndex[Clip], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> Samples:
        return ClipSamples(data, knobs, split, reader)

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues) -> tuple[Any, Any]:
        return change_colours(*inputs) if knobs["color_jitter"] else inputs, targets

    def build_model(
        self, data: DataIndex[Clip], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        from .models import ClipClassifier

        return ClipClassifier(knobs, len(data.classes), weights)
