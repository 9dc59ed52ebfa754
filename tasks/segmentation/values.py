"""Brings a data set's masks to one kind of value, whatever the image mode of each file."""

import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.config.knobs import parse_integer

from .legend import Legend
from .masks import GREY, MaskHistogram

MaskKind = Literal["index", "palette", "grey-level", "RGB"]

_NOISE = 12  # levels from black or white


def kind_of(masks: Sequence[MaskHistogram], legend: Legend | None) -> MaskKind:
    """Whether the masks are read by palette number, grey level or colour. A palette's numbers count
    only if all files agree, since optimisers give each file its own."""
    pairs = {pair for it in masks for pair in (it.palette or {}).items()}
    numbers = {number for number, _ in pairs}
    coloured = {value for it in masks if it.channel == "colour" for value in it.counts}
    colours = {colour for _, colour in pairs} | coloured
    if legend and len(colours & {*legend.colours}) > 1:
        return "RGB"
    is_grey = all(it == (it & 0xFF) * GREY for it in colours)
    palettes_agree = bool(pairs) and len(pairs) == len(numbers)
    if palettes_agree and not coloured and not (is_grey and len(colours) == len(pairs)):
        return "palette"
    return "grey-level" if is_grey else "RGB"


def common_values(mask: MaskHistogram, kind: MaskKind) -> dict[int, int]:
    """Maps the values that a file stores to those of the whole data set."""
    if kind == "palette":
        return {it: it for it in mask.counts}
    if mask.palette is None and mask.channel != "colour":
        return {it: it * GREY if kind == "RGB" else it for it in mask.counts}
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
