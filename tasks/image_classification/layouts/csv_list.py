"""A CSV list with a row for each image, or one such list for each split."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sweeper.base.text import some_of
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.lists import (
    ListedItem,
    check_unlisted_splits,
    find_lists,
    list_rows,
    with_flagged_splits,
    with_folder_splits,
)
from sweeper.data.layouts.names import split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow, NoHeaderError, Table, read_table, with_named_columns
from sweeper.data.layouts.tree import DataFile, data_file

from ..listing import images_of, use_unlabelled_tests
from ..sheets import COLUMNS, refuse_unknown_columns


def _read_table(path: Path, options: DataOptions, finds_split: bool = False) -> Table:
    read = functools.partial(read_table, path, required=("path", "label"), finds_split=finds_split)
    try:
        return read(with_named_columns(COLUMNS, options))
    except NoHeaderError:  # many lists have an `id` beside the path, and some only that
        columns = COLUMNS | {"path": (*COLUMNS["path"], "id")}
        return read(with_named_columns(columns, options))


def is_plain_list(file: DataFile, options: DataOptions) -> bool:
    """Whether this layout takes the file, so that others leave it alone."""
    if "/" in file.name or file.suffix == ".jsonl":
        return False
    try:
        _read_table(file.path, options)
    except NoHeaderError:
        return False
    return True


def _find(folder: DataFolder) -> list[DataFile] | None:
    return find_lists(folder, lambda path: _read_table(path, folder.options))


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    @functools.cache
    def finder() -> ImageFinder:
        return ImageFinder(images_of(folder))

    def located(listed: ListedItem, table: Table, row: CsvRow) -> ListedItem:
        """Finds a row's file, since lists often leave out the folder and the extension."""
        if "images" not in folder.options and os.access(listed.path, os.F_OK):
            return listed
        origin = data_file(table.path)
        found = finder().named(listed.name, origin, listed.split or split_named(origin.stem))
        if len(found) > 1 and not listed.split:  # Kaggle numbers its unlabelled images anew
            found = [it for it in found if it.split != "test"] or found
        if len(found) > 1:
            raise row.error(
                f"{listed.name} could be {some_of([it.name for it in found])}. "
                "Name their folder: --data-option images=FOLDER."
            )
        return replace(listed, path=found[0].path, name=found[0].name) if found else listed

    try:
        tables = [
            _read_table(it.path, folder.options, not folder.request.is_literal) for it in files
        ]
    except NoHeaderError:
        refuse_unknown_columns(folder, images_of(folder))
        raise
    use_unlabelled_tests(folder, notes)
    items = with_flagged_splits(with_folder_splits(folder, list_rows(tables, located, notes)))
    check_unlisted_splits(folder, items, notes)
    return items


LAYOUT = Layout(
    "csv", "CSV list", "a CSV file with the columns `path` and `label`", _find, _read, rank=1
)
