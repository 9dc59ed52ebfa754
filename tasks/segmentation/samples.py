"""Images at the input size with their masks: for validation, at the masks' own size."""

from typing import Any

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex, Split
from sweeper.data.media.geometry import (
    FILL_GREY,
    cropped,
    draw_crop,
    draw_flips,
    flipped,
    input_size,
)
from sweeper.data.media.source import OWN_SIZE, MediaSpec
from sweeper.training.task import Padded
from sweeper.training.vision.colour import draw_colour_jitter

from .masks import VOID
from .reading import MaskedImage


def media_of(item: MaskedImage, knobs: KnobValues, split: Split) -> list[MediaSpec]:
    size = input_size(knobs)
    mask = (
        MediaSpec(item.mask, size)
        if split == "train"
        else MediaSpec(item.mask, item.mask.size, OWN_SIZE)
    )
    return [MediaSpec(item.image, size), mask]


class MaskSamples:
    """uint8 [height, width, 3], with class numbers and, for validation, their height and width."""

    def __init__(
        self, data: DataIndex[MaskedImage], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> None:
        self._items, self._knobs, self._split, self._reader = (
            data.items(split),
            knobs,
            split,
            reader,
        )

    def __len__(self) -> int:
        return len(self._items)

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, Any]:
        knobs = self._knobs
        pixels, mask = (
            self._reader.read(it, [0])[0] for it in media_of(self._items[index], knobs, self._split)
        )
        if self._split == "val":
            return pixels, (Padded(mask[..., 0], VOID), np.array(mask.shape[:2]))
        crop = draw_crop(rng, input_size(knobs), float(knobs["jitter"]))
        flips = draw_flips(rng, knobs)
        pixels = flipped(cropped(pixels, crop, FILL_GREY), *flips)
        mask = flipped(cropped(mask, crop, VOID, is_mask=True), *flips)[..., 0].copy()
        if strength := float(knobs["color_jitter"]):
            return (pixels, draw_colour_jitter(rng, strength)), mask
        return pixels, mask
