"""Reads class folders or a CSV list into checked images, split into training and validation.

A layout is a function like `_from_folders` that returns a `Listed` for each image. To add one, have
`read_images` choose it; opening, checking and splitting are the same for all.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.index import DataIndex, DataRequest, natural_key
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.image_groups import GROUP_OPTION
from sweeper.data.layouts.image_set import ImageItem, index_images, open_all
from sweeper.data.layouts.lists import LIST_COLUMNS, ListedItem, from_lists_or_folders, list_rows
from sweeper.data.layouts.names import GivenSplit, common_start, label_key, split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.split_lists import LIST_OPTIONS, listed_splits
from sweeper.data.layouts.splits import assign_splits
from sweeper.data.layouts.table import CsvRow, NoHeaderError, Table, read_table
from sweeper.data.layouts.tree import PATH_OPTIONS, DataFile, FileTree
from sweeper.data.media.image_file import open_image

from ..classes import note_nested_folders, require_two_classes

_IMAGE_PATH_OPTIONS = [it for it in PATH_OPTIONS if it.name.endswith("images")]
DATA_OPTIONS = (*_IMAGE_PATH_OPTIONS, *LIST_OPTIONS, GROUP_OPTION)
_COLUMNS = {
    **LIST_COLUMNS,
    "path": (
        *LIST_COLUMNS["path"],
        *("image", "image_path", "image_file", "image_name", "image_id", "img", "img_path"),
    ),
    "label": (*LIST_COLUMNS["label"], "labels", "target", "choice"),
    "group": (*LIST_COLUMNS["group"], "patient", "patient_id"),
}
_NO_CLASS = ("images", "imgs", "img")
_EXPECTED = "<class>/<image>.jpg, or a CSV list with the columns `path` and `label`"


def read_images(request: DataRequest) -> DataIndex[ImageItem]:
    """Indexes the images at `request.path`, in whichever layout they are."""
    notes = Notes("image")
    layout, rows = from_lists_or_folders(
        request.path,
        _read_table,
        lambda tables: ("CSV list", _from_lists(request, tables, notes)),
        lambda: ("class folders", _from_folders(request, notes)),
        notes,
    )
    if not rows:
        raise BadInputError(f"{request.path} lists no images.")
    listed = {it.name: it for it in rows}
    splits = assign_splits({it.name: it.split for it in rows}, notes)
    images = open_all(
        lambda name: open_image(listed[name].path, request.kept),
        list(splits),
        request.on_progress,
        notes,
    )
    items = [ImageItem(name, listed[name].label, it.checksum, it) for name, it in images.items()]
    classes = sorted({item.label for item in items}, key=natural_key)
    require_two_classes(classes, request.path)
    groups = {it.name: it.group for it in rows if it.group}
    return index_images(request, layout, items, splits, classes, notes, groups)


def _read_table(path: Path) -> Table:
    try:
        return read_table(path, _COLUMNS, required=("path", "label"))
    except NoHeaderError:  # many lists have an `id` beside the path, and some only that
        return read_table(path, _COLUMNS | {"path": (*_COLUMNS["path"], "id")}, ("path", "label"))


def _from_lists(request: DataRequest, tables: Sequence[Table], notes: Notes) -> list[ListedItem]:
    @functools.cache
    def finder() -> ImageFinder:
        tree = FileTree(replace(request, path=tables[0].path.parent))
        images = tree.given("images", request.options) or tree.files
        return ImageFinder([it for it in images if it.is_image])

    def located(listed: ListedItem, table: Table, row: CsvRow) -> ListedItem:
        """Finds a row's file, since lists often leave out the folder and the extension."""
        if "images" not in request.options and os.access(listed.path, os.F_OK):
            return listed
        path = table.path
        origin = DataFile(str(path), path.name, (), path.stem, path.suffix, None)
        found = finder().named(listed.name, origin, listed.split or split_named(path.stem))
        if len(found) > 1:
            raise row.error(
                f"{listed.name} could be {some_of([it.name for it in found])}. "
                "Name their folder: --data-option images=FOLDER."
            )
        return replace(listed, path=found[0].path, name=found[0].name) if found else listed

    return list_rows(tables, located, notes)


def _from_folders(request: DataRequest, notes: Notes) -> list[ListedItem]:
    tree = FileTree(request, has_class_folders=True)
    files = tree.given("images", request.options) or tree.files
    images = [it for it in files if it.is_image]
    if not images:
        raise BadInputError(f"{request.path} holds no images. Expected {_EXPECTED}.")
    below = _class_folders(images)
    for file in files:
        if not file.is_image and below.get(file.split, {}).get(file.folders):
            notes.case("stray file", "ignored", file.name)
    splits = listed_splits(tree, images, request.options, "Main", notes)
    rows, deeper = [], []
    has_training_folder = any(it.split == "train" for it in images)
    for image in images:
        if has_training_folder and not (image.split or splits[image.name]):
            notes.leave_out(image.name, "in no split")
        elif folders := below[image.split].get(image.folders):
            rows.append(ListedItem(image.path, image.name, folders[0], split=splits[image.name]))
            if len(folders) > 1:
                deeper.append(rows[-1])
        else:
            notes.leave_out(image.name, "in no class folder")
    if not rows:
        raise BadInputError(
            f"the images in {request.path} are not in class folders. Expected {_EXPECTED}."
        )
    note_nested_folders(deeper, notes)
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(row.label for row in rows):
        if (first := spellings.setdefault(label_key(label), label)) != label:
            raise BadInputError(
                f"the class folders {first!r} and {label!r} differ only in spelling. Rename one."
            )
    return rows


def _class_folders(
    images: list[DataFile],
) -> dict[GivenSplit | None, dict[tuple[str, ...], tuple[str, ...]]]:
    """For each split, each folder's path from its class on: without wrappers or `images`."""
    by_split: dict[GivenSplit | None, set[tuple[str, ...]]] = defaultdict(set)
    for image in images:
        by_split[image.split].add(image.folders)
    found = {}
    for split, paths in by_split.items():
        named = {path: tuple(it for it in path if it.lower() not in _NO_CLASS) for path in paths}
        # A picture beside the class folders, such as a preview, must not hide their wrapper.
        parents = {it[:end] for it in named.values() for end in range(len(it))}
        inner = [it for it in named.values() if it not in parents]
        start = min(common_start(inner), max(0, *(len(it) - 1 for it in inner)))
        found[split] = {path: it[start:] for path, it in named.items()}
    return found
