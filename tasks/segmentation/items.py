"""The item of a segmentation data set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sweeper.data.layouts.image_set import ImageItem

from .drawn_mask import DrawnMask
from .masks import MaskFile

_SAME_SHARE = 0.1  # of an image, that resizing may move between classes


@dataclass(frozen=True)
class MaskedImage(ImageItem):
    """An image with its mask."""

    mask: MaskFile | DrawnMask
    pixels: tuple[tuple[int, int], ...]  # (class number, count) for each class that it has

    def class_counts(self, classes: Sequence[str]) -> Mapping[str, int]:
        return {classes[number]: count for number, count in self.pixels}

    def label_file(self) -> Path:
        return self.mask.path

    def is_labelled_as(self, copy: Self) -> bool:
        """Compares class shares by size, since a copy that lacks a tiny class numbers them anew."""
        own, other = (
            sorted((count / math.prod(item.mask.size) for _, count in item.pixels), reverse=True)
            for item in (self, copy)
        )
        return all(abs(one - two) <= _SAME_SHARE for one, two in zip(own, other, strict=False))
