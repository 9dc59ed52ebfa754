"""The values in masks: how one file stores them, and what kind they are across a data set."""

import io
import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.config.knobs import parse_integer
from sweeper.data.kept_index import KeptIndex
from sweeper.data.media.image_file import ImageFile, examine_image
from sweeper.data.media.images import is_deep, turned, turned_size
from sweeper.data.media.source import Pixels, Size, UnreadableError

from .legend import Legend

VOID = 255  # as a class's number
_GREY = 0x010101  # a level times this is its colour
# A pixel's value is its number in the file, its colour as 0xRRGGBB, or its opacity.
Channel = Literal["number", "colour", "alpha"]
MaskKind = Literal["index", "palette", "grey-level", "RGB"]

_MOST_VALUES = 4096
_NOISE = 12  # levels from black or white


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


def read_histogram(path: Path, kept: KeptIndex) -> MaskHistogram:
    """Opens a mask, finds the channel that holds its classes, and counts the values there."""
    file, (channel, values, counts, colours, is_lossy) = examine_image(path, kept, "mask", _examine)
    palette = None if colours is None else dict(zip(values, colours, strict=True))
    return MaskHistogram(file, channel, dict(zip(values, counts, strict=True)), palette, is_lossy)


def _examine(
    image: Image.Image, _is_whole: bool
) -> tuple[Channel, list[int], list[int], list[int] | None, bool]:
    """A mask's channel, its values with their counts and palette colours, and if it is lossy."""
    image.load()
    is_lossy, channel = image.format in ("JPEG", "MPO"), _channel_of(image)
    if is_lossy:  # of which only black and white can be told apart
        channel, image = "number", image.convert("L")
    counts, colours = _count(image, channel), None
    if image.mode == "P":
        entries = [*(image.getpalette() or ()), *[0] * 768]
        colours = [int.from_bytes(bytes(entries[3 * it : 3 * it + 3])) for it in counts]
    return channel, list(counts), list(counts.values()), colours, is_lossy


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


def kind_of(masks: Sequence[MaskHistogram], legend: Legend | None) -> MaskKind:
    """Whether the masks are read by palette number, grey level or colour. A palette's numbers count
    only if all files agree, since optimisers give each file its own."""
    pairs = {pair for it in masks for pair in (it.palette or {}).items()}
    numbers = {number for number, _ in pairs}
    coloured = {value for it in masks if it.channel == "colour" for value in it.counts}
    colours = {colour for _, colour in pairs} | coloured
    palettes_agree = bool(pairs) and len(pairs) == len(numbers)
    if legend and legend.prefers_numbers and palettes_agree and not coloured:
        # Unless an optimiser has numbered the legend's colours anew.
        moved = sum(
            legend.colours[colour] != legend.numbers.get(number)
            for number, colour in pairs
            if colour in legend.colours and colour not in legend.shared_colours
        )
        if legend.colours and 2 * moved < len(pairs):
            return "palette"
    if legend and len(colours & {*legend.colours}) > 1:
        return "RGB"
    is_grey = all(it == (it & 0xFF) * _GREY for it in colours)
    if palettes_agree and not coloured and not (is_grey and len(colours) == len(pairs)):
        return "palette"
    return "grey-level" if is_grey else "RGB"


def common_values(mask: MaskHistogram, kind: MaskKind) -> dict[int, int]:
    """Maps the values that a file stores to those of the whole data set."""
    if kind == "palette":
        return {it: it for it in mask.counts}
    if mask.palette is None and mask.channel != "colour":
        return {it: it * _GREY if kind == "RGB" else it for it in mask.counts}
    colours = mask.palette or {it: it for it in mask.counts}
    return colours if kind == "RGB" else {own: it & 0xFF for own, it in colours.items()}


def threshold_of(
    kind: MaskKind, counts: Counter[int], is_lossy: bool, options: DataOptions
) -> int | None:
    """The level that splits masks in two: the user's, or 128 for blurred black and white."""
    if (text := options.text("threshold")) is not None:
        if kind == "RGB":
            raise BadInputError("`threshold` is for grey masks, and these are in colour.")
        return parse_integer(text, "threshold", 1)
    if kind == "grey-level" and 200 < max(counts) <= 255:
        total, between = counts.total(), [it for it in counts if _NOISE < it < 255 - _NOISE]
        is_noisy = not between and sum(it >= 255 - _NOISE for it in counts) > 2
        is_blurred = is_lossy or is_noisy or sum(200 <= it < 255 for it in counts) >= 8
        bands = [sum(counts[it] for it in range(start, start + 16)) for start in range(32, 224, 16)]
        has_third_class = max(bands) > 4 * statistics.median(bands) + 0.005 * total
        if is_blurred and not has_third_class and sum(counts[it] for it in between) < 0.15 * total:
            return 128
    if is_lossy:
        raise BadInputError(
            "some masks are JPEG files, whose compression has changed their values. Export them "
            "as PNG, or if they have two classes pass --data-option threshold=LEVEL."
        )
    return None


def are_indices(counts: Counter[int]) -> bool:
    """Whether values are class numbers, and not levels spread out to be seen (0, 128, 255)."""
    values = sorted(it for it in counts if it not in (255, 2**16 - 1))
    return len(values) > 1 and (
        values[-1] < 32 or min(b - a for a, b in itertools.pairwise(values)) <= 2
    )


def value_text(value: int, kind: MaskKind) -> str:
    """A mask value as users write it: `#e0e0c0` or `11`."""
    return f"#{value:06x}" if kind == "RGB" else str(value)
