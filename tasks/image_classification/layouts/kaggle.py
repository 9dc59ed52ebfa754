"""A competition's list under its own headings, beside folders of training and test images."""

from collections.abc import Sequence

from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.names import stem_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import Table, heading_key
from sweeper.data.layouts.tree import DataFile

from ..listing import (
    ONE_CLASS,
    has_class_folders,
    images_of,
    listed_items,
    note_unlisted,
    one_list_a_split,
    use_unlabelled_tests,
)
from ..sheets import Sheet, is_submission, sheets_of
from .csv_list import is_plain_list

_NO_CLASS = frozenset(("predictionstring", "encodedpixels", "rle", "rle_mask", "xmin", "bbox"))
_MOST_CLASSES_WITH_DECIMALS = 10


def _lists(folder: DataFolder, files: Sequence[DataFile]) -> list[tuple[Sheet, dict[str, int]]]:
    """The files with a column of images and one of classes, and where those are."""
    submissions = sheets_of(
        it for it in folder.tree.files if it.suffix == ".csv" and is_submission(it)
    )
    # What is to be submitted shows which column names the image, and which is to be predicted.
    asked = [list(map(heading_key, it.headings)) for it in submissions if len(it.headings) == 2]
    found = []
    for sheet in sheets_of(files):
        keys, places = list(map(heading_key, sheet.headings)), sheet.places(folder.options)
        if "columns" not in folder.options:
            pairs = [it for it in asked if set(it) <= set(keys)]
            if pair := next(iter(pairs), keys if keys == ["image", "id"] else None):
                places |= {"path": keys.index(pair[0]), "label": keys.index(pair[1])}
            if not _NO_CLASS.isdisjoint(keys) or _is_measured(sheet, places):
                continue
        if {"path", "label"} <= places.keys():
            found.append((sheet, places))
    return found


def _is_measured(sheet: Sheet, places: dict[str, int]) -> bool:
    """Whether the target is a quantity, and so no class."""
    values = {cells[places["label"]] for cells in sheet.sample} if "label" in places else set()
    decimals = [it for it in values if "." in it and it.strip("-").replace(".", "", 1).isdecimal()]
    return len(decimals) > _MOST_CLASSES_WITH_DECIMALS


def _find(folder: DataFolder) -> list[DataFile] | None:
    tables = folder.with_suffix(".csv", ".tsv", ".jsonl")
    files = [it for it in tables if not (it.split or is_submission(it) or it.stem == "metadata")]
    if not files or any(is_plain_list(file, folder.options) for file in files):
        return None
    images = images_of(folder)
    is_chosen = folder.named or "columns" in folder.options or "layout" in folder.options
    if not is_chosen and has_class_folders(images):
        return None
    stems = {image.stem for image in images}
    return [
        sheet.file
        for sheet, places in _lists(folder, files)
        if any(stem_of(cells[places["path"]]) in stems for _, cells in sheet.lines())
    ] or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    one_list_a_split(folder, files)
    use_unlabelled_tests(folder, notes)
    lists = []
    for sheet, places in _lists(folder, files):
        lists.append((sheet.file, table := sheet.table(places)))
        path, label = (sheet.headings[places[it]] for it in ("path", "label"))
        notes.reading.append(
            f"In {sheet.file.name}, `{path}` is the image and `{label}` its class."
        )
        if "columns" not in folder.options:
            _refuse_tags(table, label)
    items = listed_items(folder, lists, notes)
    note_unlisted(folder, items, notes)
    return items


def _refuse_tags(table: Table, heading: str) -> None:
    """Several labels are written with spaces between them, in changing company."""
    labels = {row.cells["label"]: row for row in reversed(table.rows) if "label" in row.cells}
    for label, row in labels.items():
        words = label.split()
        if len(words) > 1 and (
            heading == "tags" or all(it in labels or it.isdecimal() for it in words)
        ):
            raise row.error(
                f"{label!r} is several labels, and {ONE_CLASS}. To make a class of each "
                f"combination: --data-option columns=label:{heading_key(heading)}."
            )


LAYOUT = Layout(
    "kaggle",
    "Kaggle list",
    "a CSV file with headings such as `id` and `breed`, or those of sample_submission.csv",
    _find,
    _read,
)
