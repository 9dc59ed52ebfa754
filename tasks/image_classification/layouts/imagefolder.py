"""Hugging Face's imagefolder: a `metadata.csv` or `.jsonl`, or any list, in each split's folder."""

from collections.abc import Sequence

from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import heading_key
from sweeper.data.layouts.tree import DataFile

from ..listing import (
    has_class_folders,
    images_of,
    listed_items,
    note_unlisted,
    use_unlabelled_tests,
)
from ..sheets import Sheet, is_submission, sheets_of
from .csv_list import is_plain_list


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = [it for it in folder.with_suffix(".csv", ".tsv", ".jsonl") if not is_submission(it)]
    own = [it for it in files if it.stem == "metadata"]
    is_plain = len(own) == 1 and is_plain_list(own[0], folder.options)
    if is_plain and (folder.named or len({it.split for it in images_of(folder)}) < 2):
        return None
    sheets = [
        it for it in sheets_of(own or (it for it in files if it.split)) if _has_labels(it, folder)
    ]
    is_hugging_faces = bool(own) and all("file_name" in it.headings for it in sheets)
    is_sure = is_plain or is_hugging_faces or "columns" in folder.options
    if not sheets or (not is_sure and has_class_folders(images_of(folder))):
        return None
    found = [sheet.file for sheet in sheets]
    # A list of the held-out images alone leaves the training images to another layout.
    return found if any(it.split in (None, "train") for it in found) else None


def _has_labels(sheet: Sheet, folder: DataFolder) -> bool:
    has_boxes = "xmin" in map(heading_key, sheet.headings)
    return {"path", "label"} <= sheet.places(folder.options).keys() and not has_boxes


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    use_unlabelled_tests(folder, notes)
    lists = [(it.file, it.table(it.places(folder.options))) for it in sheets_of(files)]
    items = listed_items(folder, lists, notes)
    note_unlisted(folder, items, notes)
    return items


LAYOUT = Layout(
    "imagefolder",
    "Hugging Face imagefolder",
    "a metadata.csv or metadata.jsonl with `file_name` and `label` in each split's folder",
    _find,
    _read,
)
