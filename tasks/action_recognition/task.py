"""The action-recognition task: its knobs, and how it plugs into the training loop."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from sweeper.config.knobs import Knob, KnobValue, KnobValues
from sweeper.data.index import DataIndex, Split
from sweeper.data.media.source import MediaSpec
from sweeper.data.resize.shrink import shrink_media
from sweeper.data.resize.tree_copy import Shrink
from sweeper.training.task import ClassificationTask, Variations
from sweeper.training.vision import timm_task as shared
from sweeper.training.vision.colour import jittered
from sweeper.training.weights import WeightsSource

from ..demo import small_sweep
from .backbones import (
    INPUT_TYPES,
    KINETICS_MODELS,
    canonicalise_model,
    check_backbone,
    clip_cost,
    weights_source,
)
from .demo import write_demo_clips
from .reading import DATA_OPTIONS, Clip, read_clips
from .samples import ClipSamples, media_of

if TYPE_CHECKING:
    from torch import nn

    from sweeper.training.inference.predictor import Predictor

# With fewer clips an epoch, a few epochs hold too few steps to learn from.
_FEWEST_CLIPS_AN_EPOCH = 200
# Of lr. The rates that suit a convolutional network would wipe out what a transformer has learnt.
_TRANSFORMER_LR_FACTOR = 0.1
# Activations for a pixel of a frame: against the picture network's, and in bytes.
_FRAME_SHARES = {"tsn": 1.0, "tsm": 1.15, "3d_tao": 0.35, "3d": 1.9}
_KINETICS_PIXEL_BYTES = {"s3d": 610, "r3d_18": 850, "mc3_18": 1000}
_FRAME_PIXEL_BYTES, _LARGEST_PIXEL_BYTES = 12, 2500


class ActionRecognition(ClassificationTask[Clip]):
    """Gives each clip one class, with a picture network or with a 3D one."""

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
        Knob(
            "cache_frames",
            0,
            "Frames kept of a clip, to sample from; 0 for all",
            minimum=0,
            formerly=0,
        ),
        Knob(
            "skip_tail",
            False,
            "As in TAO, random_interval leaves out the frames after the last whole part",
            cost="none",
            formerly=True,
        ),
        Knob("clips_per_video", 1, "Clips drawn from each video in an epoch", minimum=1),
        Knob(
            "input_type",
            "2d",
            "Frames as channels, one by one (tsn), with temporal shift (tsm), or in 3D",
            choices=INPUT_TYPES,
        ),
        Knob("input_size", 112, "Width and height", minimum=16, maximum=4096, cost="grows"),
        Knob("backbone", "resnet18", "A timm model, or one of torchvision's video networks"),
        shared.PRETRAINED,
        Knob("subtract_mean_frame", False, "Take away what does not move", cost="none"),
        shared.HORIZONTAL_FLIP,
        shared.COLOR_JITTER,
    )
    gpu_backbones = ("s3d",)
    data_options = DATA_OPTIONS
    read_data = staticmethod(read_clips)
    write_demo_data = staticmethod(write_demo_clips)
    samples = staticmethod(ClipSamples)
    quick_knobs = MappingProxyType(
        {"rgb_seq_length": 16, "input_size": 32, "subtract_mean_frame": True} | shared.QUICK_KNOBS
    )
    demo_sweep = small_sweep(
        quick_knobs | {"rgb_seq_length": 32, "input_size": 48},
        rgb_seq_length=[3, 8, 16, 32],
        input_size=[32, 48],
    )

    def defaults_for(self, data: DataIndex[Clip]) -> KnobValues:
        return {"clips_per_video": math.ceil(_FEWEST_CLIPS_AN_EPOCH / len(data.train))}

    def check_value(self, name: str, value: KnobValue) -> None:
        if name == "backbone":
            check_backbone(str(value))

    def canonicalise(self, data: DataIndex[Clip], knobs: KnobValues) -> KnobValues:
        canonical = knobs | canonicalise_model(knobs)
        if knobs["sample_strategy"] != "consecutive":
            canonical["sample_rate"] = 1
        if knobs["rgb_seq_length"] == 1:
            canonical["subtract_mean_frame"] = False  # nothing would be left
        return canonical

    def relative_cost(self, knobs: KnobValues) -> float:
        return clip_cost(knobs) * int(knobs["clips_per_video"])

    def activation_bytes(self, knobs: KnobValues) -> float:
        frames, depth = int(knobs["rgb_seq_length"]), shared.backbone_pixel_bytes(knobs)
        if knobs["backbone"] in KINETICS_MODELS:
            pixel_bytes: float = frames * _KINETICS_PIXEL_BYTES.get(
                str(knobs["backbone"]), _LARGEST_PIXEL_BYTES
            )
        elif knobs["input_type"] == "2d":
            pixel_bytes = depth + frames * _FRAME_PIXEL_BYTES
        else:
            pixel_bytes = frames * depth * _FRAME_SHARES[str(knobs["input_type"])]
        return pixel_bytes * int(knobs["input_size"]) ** 2

    def lr_factors(self, model: nn.Module, knobs: KnobValues) -> Mapping[str, float]:
        kinetics = KINETICS_MODELS.get(str(knobs["backbone"]))
        if not (kinetics and kinetics.is_transformer and knobs["pretrained"]):
            return {}
        head = f"network.{kinetics.head}."
        pretrained = (name for name, _ in model.named_parameters() if not name.startswith(head))
        return dict.fromkeys(pretrained, _TRANSFORMER_LR_FACTOR)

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
        return Variations(lighter, shared.larger_backbone(knobs))

    def media(self, item: Clip, knobs: KnobValues, split: Split) -> Sequence[MediaSpec]:
        return [media_of(item, knobs)]

    def shrinker(self, data: DataIndex[Clip], shorter_side: int) -> Shrink:
        return partial(shrink_media, shorter_side=shorter_side)  # lists count frames and seconds

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues, step: int) -> tuple[Any, Any]:
        return jittered(inputs, knobs), targets

    def build_model(
        self, data: DataIndex[Clip], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        from .models import ClipClassifier

        return ClipClassifier(knobs, len(data.classes), weights)

    def predictor(self, knobs: KnobValues, classes: Sequence[str]) -> Predictor:
        from .predictor import ClipPredictor

        return ClipPredictor(knobs, classes)
