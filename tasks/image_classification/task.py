"""The image-classification task: its knobs, and how it plugs into the training loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from sweeper.config.knobs import Knob, KnobValues
from sweeper.data.index import DataIndex, Split
from sweeper.data.layouts.image_set import ImageItem
from sweeper.data.media.source import MediaSpec
from sweeper.data.resize.shrink import shrink_media
from sweeper.data.resize.tree_copy import Shrink
from sweeper.training.task import ClassificationTask, Variations
from sweeper.training.vision import timm_task as shared
from sweeper.training.vision.colour import jittered

from ..demo import small_sweep, write_demo_images
from .reading import DATA_OPTIONS, read_images
from .samples import ImageSamples, media_of

if TYPE_CHECKING:
    from torch import nn

    from sweeper.training.inference.predictor import Predictor


class ImageClassification(shared.TimmTask[ImageItem], ClassificationTask[ImageItem]):
    """Gives each image one class, with any timm model."""

    space_file = Path(str(files("sweeper_spaces") / "image_classification.yaml"))
    knobs = (
        Knob("input_size", 224, "Width and height", minimum=16, maximum=4096, cost="grows"),
        *shared.BACKBONE_KNOBS,
        shared.HORIZONTAL_FLIP,
        shared.VERTICAL_FLIP,
        shared.COLOR_JITTER,
    )
    data_options = DATA_OPTIONS
    read_data = staticmethod(read_images)
    write_demo_data = staticmethod(write_demo_images)
    samples = staticmethod(ImageSamples)
    quick_knobs = MappingProxyType({"input_size": 32} | shared.QUICK_KNOBS)
    demo_sweep = small_sweep(quick_knobs | {"input_size": 96}, input_size=[32, 48, 64, 96])

    def relative_cost(self, knobs: KnobValues) -> float:
        return shared.backbone_cost(knobs) * int(knobs["input_size"]) ** 2

    def activation_bytes(self, knobs: KnobValues) -> float:
        return shared.backbone_pixel_bytes(knobs) * int(knobs["input_size"]) ** 2

    def variations(self, knobs: KnobValues) -> Variations:
        halved = max(16, int(knobs["input_size"]) // 2)
        lighter: list[KnobValues] = [{"input_size": halved}, {"color_jitter": 0.0}]
        return Variations(lighter, shared.larger_backbone(knobs))

    def media(self, item: ImageItem, knobs: KnobValues, split: Split) -> Sequence[MediaSpec]:
        return [media_of(item, knobs)]

    def shrinker(self, data: DataIndex[ImageItem], shorter_side: int) -> Shrink:
        return partial(shrink_media, shorter_side=shorter_side)

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues, step: int) -> tuple[Any, Any]:
        return jittered(inputs, knobs), targets

    def build_model(
        self, data: DataIndex[ImageItem], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        from .models import ImageClassifier

        return ImageClassifier(knobs, len(data.classes), weights)

    def predictor(self, knobs: KnobValues, classes: Sequence[str]) -> Predictor:
        from .predictor import ImagePredictor

        return ImagePredictor(knobs, classes)
