"""Loads images at the input size with their boxes; for training in mosaics, cropped and flipped."""

from typing import Any

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import Window
from sweeper.data.media import geometry
from sweeper.data.media.geometry import Crop
from sweeper.data.media.source import MediaSpec, Pixels, Size
from sweeper.training.task import Padded
from sweeper.training.vision.colour import draw_colour_change

from ..samples import SplitSamples
from .items import IGNORED, PADDING, ROLE, BoxedImage, Boxes

_MOSAIC_MARGIN = 0.2  # of the image, that each part has at least
_LEAST_VISIBLE = 0.3  # of an object; less is neither object nor background


def changes_colour(knobs: KnobValues) -> bool:
    """Whether these knobs ask for any colour augmentation."""
    return (knobs["hue"], knobs["saturation"], knobs["exposure"]) != (0, 1, 1)


class BoxSamples(SplitSamples[BoxedImage]):
    """Images as uint8 [height, width, 3], with their boxes and the original's width and height."""

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, Any]:
        item, knobs, size = self._items[index], self._knobs, geometry.input_size(self._knobs)
        if self._is_training and rng.random() < float(knobs["mosaic_prob"]):
            pixels, boxes = self._mosaic(item, size, rng)
        else:
            pixels, boxes = self._reader.read(MediaSpec(item.image, size), [0])[0], item.boxes
        inputs: Any = pixels
        if self._is_training:
            crop = geometry.draw_crop(rng, size, float(knobs["jitter"]))
            flips = geometry.draw_flips(rng, knobs)
            inputs = geometry.flipped(geometry.cropped(pixels, crop, geometry.FILL_GREY), *flips)
            boxes = _moved(boxes, crop, Crop(0, 0, *size), size)
            for axis in (0, 1):
                if flips[axis]:
                    boxes[:, [axis, axis + 2]] = 1 - boxes[:, [axis + 2, axis]]
            if changes_colour(knobs):
                strengths = (float(knobs[it]) for it in ("hue", "saturation", "exposure"))
                inputs = inputs, draw_colour_change(rng, *strengths)
        return inputs, (Padded(boxes, PADDING), np.array(item.image.size))

    def _mosaic(
        self, first: BoxedImage, size: Size, rng: np.random.Generator
    ) -> tuple[Pixels, Boxes]:
        """Parts of four images, at their usual scale, around a random point."""
        width, height = size
        x, y = (round(it * rng.uniform(_MOSAIC_MARGIN, 1 - _MOSAIC_MARGIN)) for it in size)
        tiles = (
            Crop(0, 0, x, y),
            Crop(x, 0, width, y),
            Crop(0, y, x, height),
            Crop(x, y, width, height),
        )
        items = [first, *(self._items[int(it)] for it in rng.integers(len(self._items), size=3))]
        pixels, boxes = np.empty((height, width, 3), np.uint8), []
        for item, place in zip(items, rng.permutation(4), strict=True):
            tile = tiles[place]
            wide, high = tile.right - tile.left, tile.bottom - tile.top
            left, top = int(rng.integers(width - wide + 1)), int(rng.integers(height - high + 1))
            window = Window(top, left, high, wide)
            part = self._reader.read(MediaSpec(item.image, size), [0], window)
            pixels[tile.top : tile.bottom, tile.left : tile.right] = part[0]
            boxes.append(_moved(item.boxes, Crop(left, top, left + wide, top + high), tile, size))
        return pixels, np.concatenate(boxes)


def _moved(boxes: Boxes, source: Crop, target: Crop, size: Size) -> Boxes:
    """The boxes of the part `source` of an image, once that is stretched over `target`."""
    points = source[:2], source[2:], target[:2], target[2:]
    start, end, to_start, to_end = (np.array(point * 2) / (size * 2) for point in points)
    inside = boxes[:, :4].clip(start, end)
    visible, whole = ((it[:, 2] - it[:, 0]) * (it[:, 3] - it[:, 1]) for it in (inside, boxes))
    moved = boxes.copy()
    moved[:, :4] = (inside - start) / (end - start) * (to_end - to_start) + to_start
    moved[visible < _LEAST_VISIBLE * whole, ROLE] = IGNORED
    kept: Boxes = moved[visible > 1e-9]
    return kept
