"""Loads images at the input size with their masks, which for validation keep their own size."""

from typing import Any

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.media.geometry import (
    FILL_GREY,
    cropped,
    draw_crop,
    draw_flips,
    flipped,
    input_size,
)
from sweeper.data.media.source import OWN_SIZE, MediaSpec
from sweeper.training.task import OnHost, Padded

from ..samples import SplitSamples
from .items import MaskedImage
from .masks import VOID


def media_of(item: MaskedImage, knobs: KnobValues, is_training: bool) -> list[MediaSpec]:
    """The image and its mask, as they are decoded and cached."""
    image = MediaSpec(item.image, input_size(knobs))
    if is_training:
        return [image, MediaSpec(item.mask, image.size)]
    return [image, MediaSpec(item.mask, item.mask.size, OWN_SIZE)]


class MaskSamples(SplitSamples[MaskedImage]):
    """Images as uint8 [H, W, 3], with masks of class numbers and, for validation, their shapes."""

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, Any]:
        knobs = self._knobs
        media = media_of(self._items[index], knobs, self._is_training)
        pixels, mask = (self._reader.read(it, [0])[0] for it in media)
        if not self._is_training:
            return pixels, (Padded(mask[..., 0], VOID), OnHost(np.array(mask.shape[:2])))
        crop = draw_crop(rng, input_size(knobs), float(knobs["jitter"]))
        flips = draw_flips(rng, knobs)
        pixels = flipped(cropped(pixels, crop, FILL_GREY), *flips)
        mask = flipped(cropped(mask, crop, VOID, is_mask=True), *flips)[..., 0].copy()
        return self._with_colour_jitter(pixels, rng), mask
