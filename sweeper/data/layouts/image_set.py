"""The steps that every reader of images shares, from listed files to checked and divided items."""

import hashlib
import math
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted
from sweeper.base.units import format_size
from sweeper.data.index import DataIndex, DataRequest, Item, OnProgress, Split, natural_key
from sweeper.data.layouts.image_groups import group_images
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.opening import open_each
from sweeper.data.layouts.splits import divide, note_missing_classes
from sweeper.data.media.geometry import nearest_step
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.images import is_deep, white_level
from sweeper.data.media.source import Size, UnreadableError

_SHAPE_SAMPLE = 100
_MODES = {
    "L": "grey",
    "LA": "grey",
    "1": "grey",
    "P": "with a palette",
    "RGBA": "RGBA (alpha is dropped)",
}

T = TypeVar("T")


@dataclass(frozen=True)
class ImageItem(Item):
    image: ImageFile


ImageItemT = TypeVar("ImageItemT", bound=ImageItem)


def open_all(
    opener: Callable[[str], T], names: Sequence[str], on_progress: OnProgress, notes: Notes
) -> dict[str, T]:
    """What can be read, by name. Sorted, so that the order of a list changes nothing."""

    def attempt(name: str) -> T | UnreadableError:
        try:
            return opener(name)
        except (UnreadableError, BadInputError) as error:
            return UnreadableError(str(error))  # without the frames of its traceback

    ordered = sorted(names, key=natural_key)
    results = list(open_each(attempt, ordered, on_progress))
    return notes.keep_readable(dict(zip(ordered, results, strict=True)))


def index_images(
    request: DataRequest,
    layout: str,
    items: Sequence[ImageItemT],
    sides: Mapping[str, Split | None],
    classes: Sequence[str],
    notes: Notes,
    given_groups: Mapping[str, str] | None = None,
    is_stratified: bool = True,
) -> DataIndex[ImageItemT]:
    items = _with_common_white(items, notes)
    groups = group_images(
        request, items, classes, given_groups or {}, not any(sides.values()), notes
    )
    train, val = divide(request, items, sides, groups, _contents(items), notes, is_stratified)
    seen = [{name for item in side for name in item.class_counts(classes)} for side in (train, val)]
    for side, found in zip(("training", "validation"), seen, strict=True):
        if not found:
            raise BadInputError(f"no {side} image of {request.path} has a label of any class.")
    note_missing_classes(seen[0], seen[1], notes)
    notes.problem_with("Classes that no image has", set(classes) - seen[0] - seen[1])
    notes.reading += _describe([item.image for item in items])
    return DataIndex(
        layout, train, val, notes.reading, notes.problems, classes, skipped=notes.skipped
    )


def rarest(present: Sequence[Sequence[str]]) -> list[str]:
    """Of each image's classes, the one that fewest images have: the label to stratify by."""
    counts = Counter(name for names in present for name in set(names))
    return [min(names, key=lambda it: (counts[it], it), default="") for names in present]


def fitted_size(size: Size, items: Sequence[ImageItem]) -> Size:
    """In whole steps, as a range gives any number. A height of 0 follows the usual shape."""
    width = nearest_step(size[0])
    if size[1]:
        return width, nearest_step(size[1])
    sample = items[:: 1 + len(items) // _SHAPE_SAMPLE]
    shape = statistics.median_low(it.image.size[1] / it.image.size[0] for it in sample)
    return width, nearest_step(width * shape)


def _contents(items: Sequence[ImageItem]) -> list[str]:
    """A checksum covers only parts of a file, so files that share one are read whole."""
    counts = Counter(item.image.checksum for item in items)

    def content(image: ImageFile) -> str:
        if counts[image.checksum] == 1:
            return image.checksum
        with image.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return [content(item.image) for item in items]


def _with_common_white(items: Sequence[ImageItemT], notes: Notes) -> Sequence[ImageItemT]:
    deep = [item.image for item in items if is_deep(item.image.mode)]
    if not deep:
        return items
    white = white_level([image.path for image in deep])
    notes.reading.append(
        f"In {counted(len(deep), 'image')} of more than 8 bits, 0 is black and {white:,} is white."
    )
    return [
        replace(it, image=it.image.with_white(white)) if is_deep(it.image.mode) else it
        for it in items
    ]


def _describe(images: Sequence[ImageFile]) -> list[str]:
    sizes = Counter(image.size for image in images)
    usual, count = sizes.most_common(1)[0]
    lines = [f"All images are {format_size(usual)}."]
    if len(sizes) > 1:
        smallest, largest = (format_size(end(sizes, key=math.prod)) for end in (min, max))
        lines = [
            f"Images have {len(sizes):,} sizes, from {smallest} to {largest}; "
            f"{count:,} of {len(images):,} are {format_size(usual)}."
        ]
    modes = Counter(
        _MODES.get(it.mode, it.mode) for it in images if it.mode != "RGB" and not is_deep(it.mode)
    )
    if modes:
        listed = ", ".join(f"{count:,} {mode}" for mode, count in modes.most_common())
        lines.append(f"Converted to RGB: {listed}.")
    if count := sum(image.orientation > 1 for image in images):
        lines.append(f"Turned upright by EXIF: {counted(count, 'image')}.")
    return lines
