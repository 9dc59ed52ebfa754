"""Mask files: counting the values that one holds, and decoding it to class numbers."""

import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeper.data.media.image_file import ImageFile, opened_image
from sweeper.data.media.images import is_deep, turned, turned_size
from sweeper.data.media.source import Pixels, Size, UnreadableError

VOID = 255  # as a class's number
GREY = 0x010101  # a level times this is its colour
# A pixel's value is its number in the file, its colour as 0xRRGGBB, or its opacity.
Channel = Literal["number", "colour", "alpha"]

_MOST_VALUES = 4096


@dataclass(frozen=True)
class MaskFile(ImageFile):
    """A mask that decodes to class numbers, with VOID for unlabelled pixels."""

    channels: ClassVar[int] = 1

    channel: Channel = "number"
    values: tuple[int, ...] = ()  # that the file holds, ascending
    classes: bytes = b""  # the class number for each of `values`

    def _decoded(self, content: bytes, size: Size) -> Pixels:
        with Image.open(io.BytesIO(content)) as image:
            image.load()
            small = image.resize(turned_size(size, self.orientation), Image.Resampling.NEAREST)
        values = _values(turned(small, self.orientation), self.channel)
        classes = np.frombuffer(self.classes, np.uint8)
        if values.dtype == np.uint8:
            table = np.full(256, VOID, np.uint8)
            table[list(self.values)] = classes
            return table.take(values[..., None])
        return classes.take(np.searchsorted(self.values, values[..., None]), mode="clip")


@dataclass(frozen=True, slots=True)
class MaskHistogram:
    """How many pixels of a mask have each value, as the file stores them."""

    file: ImageFile
    channel: Channel
    counts: dict[int, int]
    palette: dict[int, int] | None  # the colour of each number that is used
    is_lossy: bool


def read_histogram(path: Path) -> MaskHistogram:
    """Opens a mask, finds the channel that holds its classes, and counts the values there."""
    with opened_image(path) as (image, file, _):
        image.load()
        is_lossy, channel = image.format in ("JPEG", "MPO"), _channel_of(image)
        if is_lossy:  # of which only black and white can be told apart
            channel, image = "number", image.convert("L")
        counts, palette = _count(image, channel), None
        if image.mode == "P":
            entries = [*(image.getpalette() or ()), *[0] * 768]
            palette = {it: int.from_bytes(bytes(entries[3 * it : 3 * it + 3])) for it in counts}
        return MaskHistogram(file, channel, counts, palette, is_lossy)


def _channel_of(image: Image.Image) -> Channel:
    if image.mode in ("RGBA", "LA"):
        *colours, alpha = (band.getextrema() for band in image.split())
        if alpha != (255, 255) and all(low == high for low, high in colours):
            return "alpha"
    return "number" if len(image.getbands()) == 1 else "colour"


def _count(image: Image.Image, channel: Channel) -> dict[int, int]:
    if image.mode in ("L", "P"):
        return {value: count for value, count in enumerate(image.histogram()) if count}
    counts = Counter[int]()
    if channel == "colour":
        for count, colour in _opaque(image).getcolors(_MOST_VALUES) or ():
            counts[int.from_bytes(bytes(colour))] = count  # type: ignore[arg-type]
    else:
        values, numbers = np.unique(_values(image, channel), return_counts=True)
        counts.update(dict(zip(values.tolist(), numbers.tolist(), strict=True)))
    if not 0 < len(counts) <= _MOST_VALUES:
        raise UnreadableError(f"its mask has over {_MOST_VALUES:,} values, as a photograph has")
    return dict(counts)


def _values(image: Image.Image, channel: Channel) -> NDArray[np.integer]:
    if channel == "alpha":
        return np.asarray(image.getchannel("A"))
    if channel == "colour":
        red, green, blue = np.asarray(_opaque(image), np.uint32).transpose(2, 0, 1)
        return np.asarray(red << 16 | green << 8 | blue)
    if not is_deep(image.mode):
        return np.asarray(image if image.mode == "P" else image.convert("L"))
    values = np.asarray(image)
    if image.mode == "F" and (values != np.round(values)).any():
        raise UnreadableError("its mask holds fractions, not classes")
    return values.astype(np.int64)


def _opaque(image: Image.Image) -> Image.Image:
    """As RGB, in which what is wholly transparent is black, whatever colour it hides."""
    image.info.pop("transparency", None)
    if "A" not in image.getbands():
        return image.convert("RGB")
    shown = image.getchannel("A").point(lambda it: 255 if it else 0)
    return Image.composite(image.convert("RGB"), Image.new("RGB", image.size), shown)
