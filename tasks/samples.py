"""What the built-in tasks' sample loaders share."""

from typing import Any, Generic

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex, ItemT, Split
from sweeper.data.media.source import Pixels
from sweeper.training.vision.colour import draw_colour_jitter


class SplitSamples(Generic[ItemT]):
    """The samples of one split, one for each item. A subclass adds `load`."""

    def __init__(
        self, data: DataIndex[ItemT], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> None:
        self._items, self._knobs, self._reader = data.items(split), knobs, reader
        self._class_numbers = {label: number for number, label in enumerate(data.classes)}
        self._is_training = split == "train"

    def __len__(self) -> int:
        return len(self._items)

    def _with_colour_jitter(self, pixels: Pixels, rng: np.random.Generator) -> Any:
        """A sample's input: the pixels, and any colour change for `jittered` to apply later."""
        if self._is_training and (strength := float(self._knobs["color_jitter"])):
            return pixels, draw_colour_jitter(rng, strength)
        return pixels
