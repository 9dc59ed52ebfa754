"""Loads square crops of images that keep their aspect ratio."""

from typing import Any

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import Window
from sweeper.data.layouts.image_set import ImageItem
from sweeper.data.media.geometry import CROP_HEADROOM
from sweeper.data.media.source import MediaSpec

from ..samples import SplitSamples

LONGEST = 2  # times the shorter side; a panorama is squeezed to that


def media_of(item: ImageItem, knobs: KnobValues) -> MediaSpec:
    """The image as it is decoded and cached: its shorter side a little longer than the crop."""
    side, size = round(int(knobs["input_size"]) * CROP_HEADROOM), item.image.size
    width, height = (round(side * min(it / min(size), LONGEST)) for it in size)
    return MediaSpec(item.image, (width, height), rule=(side, 0))


class ImageSamples(SplitSamples[ImageItem]):
    """Images as uint8 [height, width, 3], each with its class's number."""

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, int]:
        item, knobs, size = self._items[index], self._knobs, int(self._knobs["input_size"])
        media, number = media_of(item, knobs), self._class_numbers[item.label]
        spare_width, spare_height = (side - size for side in media.size)
        if not self._is_training:
            window = Window(spare_height // 2, spare_width // 2, size, size)
            return self._reader.read(media, [0], window)[0], number
        top, left = (int(rng.integers(it + 1)) for it in (spare_height, spare_width))
        is_mirrored = rng.random() < float(knobs["horizontal_flip_prob"])
        pixels = self._reader.read(media, [0], Window(top, left, size, size, is_mirrored))[0]
        if rng.random() < float(knobs["vertical_flip_prob"]):
            pixels = pixels[::-1]
        return self._with_colour_jitter(pixels, rng), number
