"""Opening the listed files, and building the index."""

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
from sweeper.data.kept_index import KeptIndex
from sweeper.data.layouts.image_groups import group_images
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.opening import open_each
from sweeper.data.layouts.splits import note_missing_classes, split_items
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
    """An item that is one image. Subclass it to add boxes or a mask."""

    image: ImageFile


ImageItemT = TypeVar("ImageItemT", bound=ImageItem)


def open_all(
    opener: Callable[[str], T], names: Sequence[str], on_progress: OnProgress, notes: Notes
) -> dict[str, T]:
    """Open the files in parallel. Return the readable ones by name, sorted to be repeatable."""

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
    splits: Mapping[str, Split | None],
    classes: Sequence[str],
    notes: Notes,
    given_groups: Mapping[str, str] | None = None,
    is_stratified: bool = True,
) -> DataIndex[ImageItemT]:
    """Group, split and check the opened items, and return the index: a reader's last call.

    `splits` comes from `assign_splits`, and `given_groups` from a list's `group` column.
    """
    items = _with_common_white(items, request.kept, notes)
    is_to_be_split = not any(splits.values())
    groups = group_images(request, items, classes, given_groups or {}, is_to_be_split, notes)
    contents = _contents(items, request.kept)
    train, val = split_items(request, items, splits, groups, contents, notes, is_stratified)
    seen = [{name for item in part for name in item.class_counts(classes)} for part in (train, val)]
    for split, found in zip(("training", "validation"), seen, strict=True):
        if not found:
            raise BadInputError(f"no {split} image of {request.path} has a label of any class.")
    note_missing_classes(seen[0], seen[1], notes)
    notes.problem_with("Classes that no image has", set(classes) - seen[0] - seen[1])
    notes.reading += _describe([item.image for item in items])
    return DataIndex(
        layout, train, val, notes.reading, notes.problems, classes, skipped=notes.skipped
    )


def rarest(present: Sequence[Sequence[str]]) -> list[str]:
    """For each image, its class that the fewest images have: the label to stratify by."""
    counts = Counter(name for names in present for name in set(names))
    return [min(names, key=lambda it: (counts[it], it), default="") for names in present]


def fitted_size(size: Size, items: Sequence[ImageItem]) -> Size:
    """Round an input size to multiples of 32. A height of 0 follows the images' median shape."""
    width = nearest_step(size[0])
    if size[1]:
        return width, nearest_step(size[1])
    sample = items[:: 1 + len(items) // _SHAPE_SAMPLE]
    shape = statistics.median_low(it.image.size[1] / it.image.size[0] for it in sample)
    return width, nearest_step(width * shape)


def _contents(items: Sequence[ImageItem], kept: KeptIndex) -> list[str]:
    """A key that is equal for identical files. Checksums are partial, so ties are read whole."""
    counts = Counter(item.image.checksum for item in items)
    images = (item.image for item in items)
    return [it.checksum if counts[it.checksum] == 1 else it.content_digest(kept) for it in images]


def _with_common_white(
    items: Sequence[ImageItemT], kept: KeptIndex, notes: Notes
) -> Sequence[ImageItemT]:
    deep = [item.image for item in items if is_deep(item.image.mode)]
    if not deep:
        return items
    white = white_level([image.path for image in deep], kept)
    notes.reading.append(
        f"In {counted(len(deep), 'image')} of more than 8 bits, 0 is black and {white:,} is white."
    )
    return [
        replace(item, image=item.image.with_white(white)) if is_deep(item.image.mode) else item
        for item in items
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
    converted = (it.mode for it in images if it.mode != "RGB" and not is_deep(it.mode))
    modes = Counter(_MODES.get(mode, mode) for mode in converted)
    if modes:
        listed = ", ".join(f"{count:,} {mode}" for mode, count in modes.most_common())
        lines.append(f"Converted to RGB: {listed}.")
    if count := sum(image.orientation > 1 for image in images):
        lines.append(f"Turned upright by EXIF: {counted(count, 'image')}.")
    return lines
