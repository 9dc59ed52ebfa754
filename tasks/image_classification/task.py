"""The image-classification task. It imports torch only when a model is needed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from sweeper.config.knobs import Knob, KnobValues
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex, DataRequest, Split
from sweeper.data.layouts.image_groups import GROUP_OPTION
from sweeper.data.layouts.image_set import ImageItem
from sweeper.data.layouts.split_lists import LIST_OPTIONS
from sweeper.data.layouts.tree import PATH_OPTIONS
from sweeper.data.media.source import MediaSpec
from sweeper.data.resize.shrink import shrink_media
from sweeper.data.resize.tree_copy import Shrink
from sweeper.training.task import ClassificationTask, Samples, Variations
from sweeper.training.vision import timm_task as shared
from sweeper.training.vision.colour import jittered

from ..shapes import scenes
from .reading import read_images
from .samples import ImageSamples, media_of

if TYPE_CHECKING:
    from torch import nn


class ImageClassification(shared.TimmTask[ImageItem], ClassificationTask[ImageItem]):
    space_file = Path(str(files("sweeper_spaces") / "image_classification.yaml"))
    knobs = (
        Knob("input_size", 224, "Width and height", minimum=16, maximum=4096, cost="grows"),
        *shared.BACKBONE_KNOBS,
        shared.HORIZONTAL_FLIP,
        shared.VERTICAL_FLIP,
        shared.COLOR_JITTER,
    )
    data_options = (
        *(it for it in PATH_OPTIONS if it.name.endswith("images")),
        *LIST_OPTIONS,
        GROUP_OPTION,
    )
    quick_knobs = MappingProxyType({"input_size": 32} | shared.QUICK_KNOBS)
    demo_sweep = MappingProxyType(
        {
            "epochs": 6,
            "baseline": quick_knobs | {"input_size": 96, "workers": 0},
            "knobs": {
                "input_size": [32, 48, 64, 96],
                "lr": {"low": 3e-3, "high": 2e-2, "log": True},
            },
        }
    )

    def read_data(self, request: DataRequest) -> DataIndex[ImageItem]:
        return read_images(request)

    def write_demo_data(self, folder: Path) -> None:
        for split, stem, scene in scenes({"train": 300, "val": 120}, (128, 128), 1, (40, 90)):
            (place := folder / split / scene.boxes[0][0]).mkdir(parents=True, exist_ok=True)
            scene.picture.save(place / f"{stem}.jpg")

    def relative_cost(self, knobs: KnobValues) -> float:
        return shared.backbone_cost(knobs) * int(knobs["input_size"]) ** 2

    def variations(self, knobs: KnobValues) -> Variations:
        lighter: list[KnobValues] = [
            {"input_size": max(16, int(knobs["input_size"]) // 2)},
            {"color_jitter": 0.0},
        ]
        return Variations(lighter, shared.larger_backbone(knobs))

    def media(self, item: ImageItem, knobs: KnobValues, split: Split) -> Sequence[MediaSpec]:
        return [media_of(item, knobs)]

    def shrinker(self, data: DataIndex[ImageItem], shorter_side: int) -> Shrink:
        return partial(shrink_media, shorter_side=shorter_side)

    def samples(
        self, data: DataIndex[ImageItem], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> Samples:
        return ImageSamples(data, knobs, split, reader)

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues, step: int) -> tuple[Any, Any]:
        return jittered(inputs, knobs), targets

    def build_model(
        self, data: DataIndex[ImageItem], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        from .models import ImageClassifier

        return ImageClassifier(knobs, len(data.classes), weights)
