"""Images at the input size with their masks: for validation, at the masks' own size."""

from typing import Any

import numpy as np

from sweeper.core.knobs import KnobValues
from sweeper.data.geometry import FILL_GREY, cropped, draw_crop, draw_flips, flipped, input_size
from sweeper.data.index import DataIndex, Split
from sweeper.data.reader import PixelReader
from sweeper.data.source import OWN_SIZE, Footage
from sweeper.training.colour import draw_colour_jitter
from sweeper.training.task import Padded

from .masks import VOID
from .reading import MaskedImage


def footage_of(item: MaskedImage, knobs: KnobValues, split: Split) -> list[Footage]:
    size = input_size(knobs)
    mask = (
        Footage(item.mask, size)
        if split == "train"
        else Footage(item.mask, item.mask.size, OWN_SIZE)
    )
    return [Footage(item.image, size), mask]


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
            self._reader.read(it, [0])[0]
            for it in footage_of(self._items[index], knobs, self._split)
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
