"""Reads a folder of images and masks into checked pairs, split into training and validation.

To support a new layout, extend the step that it trips: `finding.py` pairs images with masks,
`masks.py` decodes a mask, `legend.py` reads class names, and `meaning.py` maps values to classes.
"""

import math
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_size
from sweeper.config.data_options import DataOption
from sweeper.data.index import DataIndex, DataRequest
from sweeper.data.kept_index import KeptIndex
from sweeper.data.layouts.class_choice import CLASS_OPTIONS, NAMES_OPTION
from sweeper.data.layouts.finder import leave_out_unlabelled
from sweeper.data.layouts.image_groups import GROUP_OPTION
from sweeper.data.layouts.image_set import ImageItem, index_images, open_all, rarest
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.split_lists import LIST_OPTIONS, listed_splits
from sweeper.data.layouts.splits import assign_splits
from sweeper.data.layouts.tree import PATH_OPTIONS, DataFile, FileTree
from sweeper.data.media.image_file import ImageFile, open_image
from sweeper.data.media.source import UnreadableError

from ..classes import SPEC_CLASSES
from .finding import find_pairs
from .legend import Legend, find_legend, read_legend
from .masks import VOID, MaskFile, MaskHistogram, read_histogram
from .meaning import MaskClasses, interpret
from .orientation import are_masked_as_stored, has_same_shape, is_ambiguous

DATA_OPTIONS = (
    DataOption("void", "Values, colours or classes that mark unlabelled pixels, or `none`", "list"),
    *PATH_OPTIONS,
    *LIST_OPTIONS,
    NAMES_OPTION,
    DataOption("legend", "The file that names the classes' values or colours"),
    *CLASS_OPTIONS,
    SPEC_CLASSES,
    DataOption("threshold", "Read masks as two classes: below this level, and from it"),
    GROUP_OPTION,
)
_SAME_SHARE = 0.1  # of an image, that resizing may move between classes

_Pair = tuple[ImageFile, MaskHistogram]


@dataclass(frozen=True)
class MaskedImage(ImageItem):
    """An image with its mask."""

    mask: MaskFile
    pixels: tuple[tuple[int, int], ...]  # (class number, count) for each class that it has

    def class_counts(self, classes: Sequence[str]) -> Mapping[str, int]:
        return {classes[number]: count for number, count in self.pixels}

    def label_file(self) -> Path:
        return self.mask.path

    def is_labelled_as(self, copy: Self) -> bool:
        """Compares class shares by size, since a copy that lacks a tiny class numbers them anew."""
        own, other = (
            sorted((count / math.prod(item.mask.size) for _, count in item.pixels), reverse=True)
            for item in (self, copy)
        )
        return all(abs(one - two) <= _SAME_SHARE for one, two in zip(own, other, strict=False))


def read_masks(request: DataRequest) -> DataIndex[MaskedImage]:
    """Indexes the images and masks at `request.path`."""
    if request.path.is_file():
        raise BadInputError(
            f"{request.path} is a file. Pass the folder that holds images and masks."
        )
    notes, options, tree = Notes("image"), request.options, FileTree(request)
    images, masks = find_pairs(tree, options, notes)
    images = [
        replace(image, split=masks[image.name].split)
        if not image.split and image.name in masks
        else image
        for image in images
    ]
    splits = listed_splits(tree, images, options, "Segmentation", notes)
    unmasked = [replace(it, split=splits[it.name]) for it in images if it.name not in masks]
    leave_out_unlabelled(unmasked, masks, "mask", notes)
    used = {it.name: it for it in images if it.name in masks}
    used_splits = assign_splits({name: splits[name] for name in used}, notes)
    opened = open_all(
        lambda name: _open(used[name], masks[name], request.kept),
        list(used_splits),
        request.on_progress,
        notes,
    )
    first = next(iter(opened))
    notes.reading.append(f"Images and masks are paired as {first} and {masks[first].name} are.")
    if alphas := sum(histogram.channel == "alpha" for _, histogram in opened.values()):
        notes.reading.append(f"Masks that are read from their alpha channel: {alphas:,}.")
    histograms = [histogram for _, histogram in opened.values()]
    meaning = interpret(histograms, _legend(request, tree), request, notes)
    files = [(image, mask.file) for image, mask in opened.values()]
    as_stored = are_masked_as_stored(files, request.kept)
    items = [_item(name, pair, meaning, as_stored, notes) for name, pair in opened.items()]
    labels = rarest([list(it.class_counts(meaning.classes)) for it in items])
    items = [replace(item, label=label) for item, label in zip(items, labels, strict=True)]
    layout = f"images with {meaning.kind} masks"
    # Not by class: a resized copy may lose a few pixels of one, and must get the same split.
    data = index_images(
        request, layout, items, used_splits, meaning.classes, notes, is_stratified=False
    )
    return replace(data, counted="pixels")


def _legend(request: DataRequest, tree: FileTree) -> Legend | None:
    if written := request.options.text("legend"):
        if legend := read_legend(file := tree.matching("legend", written)[0]):
            return legend
        raise BadInputError(
            f"{file.path} names no classes. A table needs `name`, and `value` or `r`, `g` and `b`."
        )
    return None if "names" in request.options else find_legend(tree.files)


def _open(image_file: DataFile, mask_file: DataFile, kept: KeptIndex) -> _Pair:
    image = open_image(image_file.path, kept)
    try:
        histogram = read_histogram(mask_file.path, kept)
    except UnreadableError as error:
        raise UnreadableError(f"{mask_file.name}: {error}") from None
    if not any(has_same_shape(it, histogram.file) for it in (image, image.as_stored())):
        sizes = format_size(image.size), format_size(histogram.file.size)
        raise UnreadableError(f"it is {sizes[0]}, and {mask_file.name} is {sizes[1]}")
    return image, histogram


def _item(
    name: str, pair: _Pair, meaning: MaskClasses, as_stored: bool, notes: Notes
) -> MaskedImage:
    """Builds one pair. `as_stored` decides an EXIF orientation that the shapes leave open."""
    image, read = pair
    if not has_same_shape(image, read.file) or (as_stored and is_ambiguous(image, read.file)):
        notes.case("image", "masked without its EXIF rotation, and so read without it", name)
        image = image.as_stored()
    if image.size != read.file.size:
        notes.case("image", "with a mask of another size, which is scaled to it", name)
    numbers = dict(sorted(meaning.numbers_in(read).items()))
    pixels = Counter[int]()
    for value, number in numbers.items():
        pixels[number] += read.counts[value]
    pixels.pop(VOID, None)
    if not pixels:
        notes.case("image", "whose mask is all void", name)
    digest = f"{zlib.crc32(ascii(numbers).encode()):08x}"  # other classes make it another mask
    facts = vars(replace(read.file, stamp=f"{read.file.stamp} {digest}"))
    mask = MaskFile(
        **facts, channel=read.channel, values=tuple(numbers), classes=bytes(numbers.values())
    )
    checksum = f"{image.checksum}:{mask.checksum}:{digest}"
    return MaskedImage(name, "", checksum, image, mask, tuple(sorted(pixels.items())))
