"""The segmentation task: its knobs, and how it plugs into the training loop."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from sweeper.config.knobs import Knob, KnobValues
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex, Split
from sweeper.data.media.drawing import IGNORED_COLOUR, class_colour
from sweeper.data.media.source import MediaSpec
from sweeper.data.resize.tree_copy import Shrink
from sweeper.training.task import Metric, Variations
from sweeper.training.vision import timm_task as shared
from sweeper.training.vision.colour import jittered

from ..demo import small_sweep, write_demo_masks
from .items import MaskedImage
from .masks import VOID
from .reading import DATA_OPTIONS, read_masks
from .resizing import shrinker
from .samples import MaskSamples, media_of

if TYPE_CHECKING:
    from torch import Tensor, nn

    from sweeper.training.inference.predictor import Predictor

_DECODER_COST = 0.02  # for each unit of width, against ResNet-18
# Activations: the skip connections and the scores of some twenty classes, and each unit of width.
_DECODER_PIXEL_BYTES, _WIDTH_PIXEL_BYTES = 260, 11
_MASK_OPACITY = 0.55


class Segmentation(shared.PyramidTask[MaskedImage]):
    """Gives each pixel a class, with a UNet on a timm encoder."""

    metric_name = "miou"
    space_file = Path(str(files("sweeper_spaces") / "segmentation.yaml"))
    knobs = (
        shared.width_knob(320),
        shared.INPUT_HEIGHT,
        *shared.BACKBONE_KNOBS,
        Knob(
            "decoder_width",
            16,
            "Channels of the finest stage; each coarser one has twice as many",
            minimum=1,
            maximum=256,
            cost="grows",
        ),
        shared.JITTER,
        shared.HORIZONTAL_FLIP,
        shared.VERTICAL_FLIP,
        shared.COLOR_JITTER,
    )
    data_options = DATA_OPTIONS
    read_data = staticmethod(read_masks)
    write_demo_data = staticmethod(write_demo_masks)
    samples = staticmethod(MaskSamples)
    quick_knobs = MappingProxyType({"input_size": 64, "decoder_width": 8} | shared.QUICK_KNOBS)
    demo_sweep = small_sweep(
        quick_knobs | {"input_size": 96, "decoder_width": 16},
        input_size=[64, 96],
        decoder_width=[8, 16],
    )

    def relative_cost(self, knobs: KnobValues) -> float:
        decoder = _DECODER_COST * int(knobs["decoder_width"])
        return (shared.backbone_cost(knobs) + decoder) * shared.input_pixels(knobs)

    def activation_bytes(self, knobs: KnobValues) -> float:
        decoder = _DECODER_PIXEL_BYTES + _WIDTH_PIXEL_BYTES * int(knobs["decoder_width"])
        return (shared.backbone_pixel_bytes(knobs) + decoder) * shared.input_pixels(knobs)

    def variations(self, knobs: KnobValues) -> Variations:
        lighter: list[KnobValues] = [
            shared.halved_size(knobs),
            {"decoder_width": max(1, int(knobs["decoder_width"]) // 2)},
            {"color_jitter": 0.0},
        ]
        return Variations(lighter, shared.larger_backbone(knobs))

    def media(self, item: MaskedImage, knobs: KnobValues, split: Split) -> Sequence[MediaSpec]:
        return media_of(item, knobs, is_training=split == "train")

    def shrinker(self, data: DataIndex[MaskedImage], shorter_side: int) -> Shrink:
        return shrinker(data, shorter_side)

    def draw_labels(
        self, data: DataIndex[MaskedImage], item: MaskedImage, picture: Image.Image
    ) -> None:
        mask = PixelReader().read(MediaSpec(item.mask, picture.size), [0])[0, ..., 0]
        colours = np.array([*map(class_colour, range(VOID)), IGNORED_COLOUR], np.uint8)
        opacity = np.where(mask == VOID, 255, round(255 * _MASK_OPACITY)).astype(np.uint8)
        picture.paste(Image.fromarray(colours[mask]), mask=Image.fromarray(opacity))

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues, step: int) -> tuple[Any, Any]:
        return jittered(inputs, knobs), targets

    def build_model(
        self, data: DataIndex[MaskedImage], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        from .models import UNet

        return UNet(knobs, len(data.classes), weights)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        from .models import mask_loss

        return mask_loss(outputs, targets)

    def new_metric(self, data: DataIndex[MaskedImage], knobs: KnobValues) -> Metric:
        from .metric import MeanIoU

        return MeanIoU(len(data.classes))

    def predictor(self, knobs: KnobValues, classes: Sequence[str]) -> Predictor:
        from .predictor import MaskPredictor

        return MaskPredictor(knobs, classes)
