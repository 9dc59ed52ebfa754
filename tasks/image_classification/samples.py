"""Square crops of images that keep their shape."""

from typing import Any

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import PixelReader, Window
from sweeper.data.index import DataIndex, Split
from sweeper.data.layouts.image_set import ImageItem
from sweeper.data.media.geometry import CROP_HEADROOM
from sweeper.data.media.source import MediaSpec
from sweeper.training.vision.colour import draw_colour_jitter

_LONGEST = 2  # times the shorter side; a panorama is squeezed to that


def media_of(item: ImageItem, knobs: KnobValues) -> MediaSpec:
    side, size = round(int(knobs["input_size"]) * CROP_HEADROOM), item.image.size
    width, height = (round(side * min(it / min(size), _LONGEST)) for it in size)
    return MediaSpec(item.image, (width, height), rule=(side, 0))


class ImageSamples:
    """uint8 [height, width, 3] with the class's number."""

    def __init__(
        self, data: DataIndex[ImageItem], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> None:
        self._items, self._knobs, self._reader = data.items(split), knobs, reader
        self._class_numbers = {label: number for number, label in enumerate(data.classes)}
        self._is_training = split == "train"

    def __len__(self) -> int:
        return len(self._items)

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
        if strength := float(knobs["color_jitter"]):
            return (pixels, draw_colour_jitter(rng, strength)), number
        return pixels, number
