"""The choices in decoding that follow from a whole data set, and so must stay with its model."""

from dataclasses import dataclass
from typing import Any

from sweeper.data.index import DataIndex
from sweeper.data.media.frames import FrameFolder
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.images import is_deep


@dataclass(frozen=True)
class Decoding:
    """How the training data's files became pixels. The fields are keys of `result.json`."""

    white_level: float | None = None  # of grey with more than 8 bits; None if there was none
    applies_exif: bool = True  # False if most rotated images were labelled as they are stored


def decoding_of(data: DataIndex[Any]) -> Decoding:
    """What a data set's reader chose."""
    white, lead_of_upright = None, 0
    for item in (*data.train, *data.val):
        source = getattr(item, "image", None) or getattr(item, "source", None)
        if isinstance(source, ImageFile):
            lead_of_upright += (source.orientation > 1) - source.ignores_exif
        if isinstance(source, ImageFile | FrameFolder) and has_deep_pixels(source):
            white = source.white
    return Decoding(white, applies_exif=lead_of_upright >= 0)


def has_deep_pixels(source: ImageFile | FrameFolder) -> bool:
    """Whether it is grey of more than 8 bits."""
    return is_deep(source.mode) if isinstance(source, ImageFile) else source.is_deep
