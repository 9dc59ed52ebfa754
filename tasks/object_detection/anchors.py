"""Fits the `anchor` detector's box shapes to a data set."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sweeper.data.media.source import Size

from .items import OBJECT, ROLE, BoxedImage

_MOST_IMAGES, _MOST_BOXES, _ROUNDS = 1000, 5000, 30


def fit_anchors(items: Sequence[BoxedImage], size: Size, count: int) -> NDArray[np.float32]:
    """Widths and heights in input pixels, the smallest first: k-means by overlap, as in YOLOv2."""
    boxes = np.concatenate([item.boxes for item in items[:: 1 + len(items) // _MOST_IMAGES]])
    boxes = boxes[boxes[:, ROLE] == OBJECT]
    shapes = np.maximum((boxes[:, 2:4] - boxes[:, :2]) * size, 1)[:: 1 + len(boxes) // _MOST_BOXES]
    if not len(shapes):
        shapes = np.array([size]) / [[16], [2]]
    shapes = shapes[np.argsort(shapes.prod(1), kind="stable")]
    # Spread over scales, not over counts, or rare small and large objects would get none.
    scales = np.log(shapes.prod(1))
    low, high = np.quantile(scales, (0.01, 0.99))
    starts = np.searchsorted(scales, np.linspace(low, high, count))
    anchors = shapes[starts.clip(max=len(shapes) - 1)]
    for _ in range(_ROUNDS):
        overlap = np.minimum(shapes[:, None], anchors).prod(2)
        nearest = (overlap / (shapes.prod(1)[:, None] + anchors.prod(1) - overlap)).argmax(1)
        for at in np.unique(nearest):
            anchors[at] = np.median(shapes[nearest == at], axis=0)
    return np.asarray(anchors[np.argsort(anchors.prod(1), kind="stable")], np.float32)
