"""A mask that is drawn from polygons and runs when it is needed, exactly as COCO's tools draw.

Shapes are combined as runs of pixels, column by column, so that no image is made for each.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeper.data.media.source import Pixels, Size, Source, Stopwatch, UnreadableError

from ..annotations.labels import Outline

BACKGROUND = -1  # in place of a shape's index
_FURTHEST = 4  # frames beyond the edge; drawing takes memory for an outline's whole length

_Integers = NDArray[np.int64]


class Shape(NamedTuple):
    """One object, packed: its polygons as float64, or the lengths of its runs as uint32."""

    polygons: tuple[bytes, ...] = ()
    runs: bytes = b""


@dataclass(frozen=True)
class DrawnMask(Source):
    """Decodes to class numbers. `path` is the label file, which is not read again."""

    channels: ClassVar[int] = 1

    shapes: tuple[Shape, ...]  # from the lowest to the topmost
    classes: bytes  # each shape's class number, and last the background's
    format: str
    key: str  # the image's name within a file that labels many

    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        owners, lengths = _painted([_edges(it, self.size) for it in self.shapes], self.size)
        numbers = np.frombuffer(self.classes, np.uint8)[owners]
        columns = Image.fromarray(np.repeat(numbers, lengths).reshape(self.size))
        small = columns.resize(size[::-1], Image.Resampling.NEAREST)
        yield np.ascontiguousarray(np.asarray(small).T)[..., None]

    def files(self, indices: Sequence[int]) -> list[Path]:
        return []


def packed(outline: Outline, frame: Size, is_relative: bool = False) -> Shape:
    """Checks an outline as a label file has it. A polygon of under three points has no pixels."""
    try:
        if isinstance(outline, dict):
            return Shape(runs=_checked_runs(outline, frame).astype(np.uint32).tobytes())
        parts = outline if isinstance(outline[0], Sequence) else [outline]
        polygons = [np.array(part, np.float64).reshape(-1, 2) for part in parts]
    except (TypeError, ValueError, KeyError, IndexError, OverflowError):
        raise UnreadableError("an outline is neither points in pairs nor COCO's runs") from None
    if is_relative:
        polygons = [points * frame for points in polygons]
    if not all((np.abs(points) <= _FURTHEST * max(frame)).all() for points in polygons):
        raise UnreadableError("an outline has a point that is far outside the image, or no number")
    return Shape(tuple(points.tobytes() for points in polygons if len(points) >= 3))


def stacked(shapes: Sequence[Shape], layers: Sequence[int], frame: Size) -> list[list[int]]:
    """The shapes' indices from the lowest up, and the pixels that show of each and the background.

    The order is by `layers`, and within one the smaller lie on the larger.
    """
    edges = [_edges(shape, frame) for shape in shapes]
    areas = [int((it[1::2] - it[:-1:2]).sum()) for it in edges]
    order = sorted(range(len(shapes)), key=lambda at: (layers[at], -areas[at]))
    owners, lengths = _painted([edges[at] for at in order], frame)
    shown = np.bincount(owners % (len(shapes) + 1), lengths, len(shapes) + 1)
    return [order, shown.astype(np.int64).tolist()]


def _painted(shapes: Sequence[_Integers], frame: Size) -> tuple[_Integers, _Integers]:
    """The runs of the whole mask: the topmost shape in each, and its length."""
    cuts = np.unique(np.concatenate([[0, math.prod(frame)], *shapes]))
    owners = np.full(len(cuts) - 1, BACKGROUND)
    for index, edges in enumerate(shapes):
        first, end = np.searchsorted(cuts, (edges[0], edges[-1]))
        is_inside = np.searchsorted(edges, cuts[first:end], side="right") % 2 == 1
        owners[first:end][is_inside] = index
    return owners, np.diff(cuts)


def _edges(shape: Shape, frame: Size) -> _Integers:
    """The pixels, counted down the columns, at which the shape begins and ends in turn."""
    if not shape.polygons:
        return np.cumsum(
            np.frombuffer(shape.runs, np.uint32) if shape.runs else [0], dtype=np.int64
        )
    from faster_coco_eval import mask

    parts = mask.frPyObjects([np.frombuffer(it).tolist() for it in shape.polygons], *frame[::-1])
    return np.cumsum(_decompressed((mask.merge(parts) if parts[1:] else parts[0])["counts"]))


def _checked_runs(outline: dict[str, object], frame: Size) -> _Integers:
    counts = outline["counts"]
    runs = _decompressed(counts.encode()) if isinstance(counts, str) else np.array(counts, np.int64)
    is_sized = outline.get("size", [*frame[::-1]]) == [*frame[::-1]]
    if not is_sized or runs.ndim != 1 or runs.min() < 0 or runs.sum() != math.prod(frame):
        raise UnreadableError("a run-length encoded mask is not of the image's size")
    return runs


def _decompressed(text: bytes) -> _Integers:
    """COCO's string of runs: signed numbers of five bits a character, with a sixth to go on. From
    the fourth, each is the difference from the last but one."""
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    starts = np.concatenate([[0], ends[:-1] + 1])
    widths = ends + 1 - starts
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, widths))
    runs: _Integers = np.add.reduceat((codes & 31) << shifts, starts)
    runs -= (codes[ends] >> 4 & 1) << 5 * widths
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs
