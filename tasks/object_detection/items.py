"""The detection task's item, an image with its boxes, and the layout of a row of boxes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sweeper.data.layouts.image_set import ImageItem
from sweeper.data.media.source import Size

from .sources import Rewrite

# A row a box: left, top, right and bottom as shares of the image, then its class and its role.
Boxes = NDArray[np.float32]
CLASS, ROLE = 4, 5
ANY_CLASS = -1
OBJECT, IGNORED, PADDING = 1, 0, -1
MOST_DETECTIONS = 100  # an image, as in COCO
_ROUNDING_PIXELS = 1.6


@dataclass(frozen=True)
class Origin:
    """Where an image's boxes are written, which `prepare` has to rewrite."""

    rewrite: Rewrite | None
    location: str
    key: str  # within a file that labels many images
    frame: Size  # what its coordinates count in


@dataclass(frozen=True)
class BoxedImage(ImageItem):
    """An image with its checked boxes. `origin` is None if it has no label file."""

    packed_boxes: bytes  # an array would take longer to unpickle
    origin: Origin | None

    @property
    def boxes(self) -> Boxes:
        return np.frombuffer(self.packed_boxes, np.float32).reshape(-1, 6)

    def class_counts(self, classes: Sequence[str]) -> Mapping[str, int]:
        rows = self.boxes.tolist()
        return Counter(classes[int(row[CLASS])] for row in rows if row[ROLE] == OBJECT)

    def label_file(self) -> Path | None:
        return Path(self.origin.location) if self.origin else None

    def is_labelled_as(self, copy: Self) -> bool:
        own, other = self.boxes, copy.boxes
        slack = (*[_ROUNDING_PIXELS / side for side in copy.image.size] * 2, 0, 0)
        return own.shape == other.shape and bool((np.abs(own - other) <= slack).all())
