"""Decides whether masks were drawn on images as stored, or as turned by their EXIF orientation."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from PIL import Image

from sweeper.data.kept_index import KeptIndex
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.images import DECODING_ERRORS, decode_image, turned
from sweeper.data.media.source import Size

_SAME_SHAPE = 0.03
_SAMPLE, _THUMBNAIL = 24, (48, 48)


def has_same_shape(image: ImageFile, mask: ImageFile) -> bool:
    """Whether the mask fits the image once it is scaled."""
    return are_same_shape(image.size, mask.size)


def are_same_shape(one: Size, other: Size) -> bool:
    """Whether the two have the same aspect ratio, allowing for rounding."""
    ratio = one[0] * other[1] / (one[1] * other[0])
    return abs(math.log(ratio)) <= _SAME_SHAPE + 1 / min(*one, *other)


def is_ambiguous(image: ImageFile, mask: ImageFile) -> bool:
    """Whether the image is turned, and its mask's shape fits it either way."""
    fits = all(has_same_shape(reading, mask) for reading in (image, image.as_stored()))
    return fits and image.orientation != 1 and mask.orientation == 1


def are_masked_as_stored(pairs: Sequence[tuple[ImageFile, ImageFile]], kept: KeptIndex) -> bool:
    """Whether the ambiguous images were labelled without their rotation. One tool labelled them
    all, so the orientation wins under which the masks explain more of the images' colours."""
    ambiguous = [pair for pair in pairs if is_ambiguous(*pair)]
    lead = 0.0
    for image, mask in ambiguous[:: 1 + len(ambiguous) // _SAMPLE]:
        with suppress(*DECODING_ERRORS):
            files = [image.path.stat(), mask.path.stat()]
            lead += kept.recall("orientation", mask.path, files, partial(_lead, image, mask))
    return lead > 0


def _lead(image: ImageFile, mask: ImageFile) -> float:
    """How much better the mask explains the image as stored than upright."""
    with Image.open(mask.path) as opened:
        regions = opened.resize(_THUMBNAIL, Image.Resampling.NEAREST)
    stored = decode_image(image.path.read_bytes(), _THUMBNAIL)
    upright = turned(stored, image.orientation)
    return _explained_share(stored, regions) - _explained_share(upright, regions)


def _explained_share(image: Image.Image, mask: Image.Image) -> float:
    """The correlation ratio: the variance of colour between the mask's regions, over all of it."""
    colours = np.asarray(image, np.float64).reshape(-1, 3)
    colours -= colours.mean(axis=0)
    values = np.asarray(mask).reshape(len(colours), -1)
    regions = np.unique(values, axis=0, return_inverse=True)[1].ravel()
    sums = np.stack([np.bincount(regions, channel) for channel in colours.T])
    return float((sums**2 / np.bincount(regions)).sum() / max((colours**2).sum(), 1))
