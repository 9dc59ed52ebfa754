"""A list with a column of 0 and 1 for each class: Roboflow's `_classes.csv`, and Kaggle's."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow, Table
from sweeper.data.layouts.tree import DataFile

from ..listing import (
    ONE_CLASS,
    has_class_folders,
    images_of,
    listed_items,
    note_unlisted,
    one_list_a_split,
    table_of,
    use_unlabelled_tests,
)
from ..sheets import Sheet, is_submission, sheets_of

_ROBOFLOW = "_classes"
_UNLABELLED = "Unlabeled"  # Roboflow's column for images that have no class
_FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def _columns(sheet: Sheet, folder: DataFolder) -> tuple[dict[str, int], list[int]] | None:
    """Where our own columns are, and those of the classes; None for another kind of list."""
    places = sheet.places(folder.options)
    named = [at for at, heading in enumerate(sheet.headings) if heading]
    if sheet.file.stem == _ROBOFLOW and "path" in places:
        return {"path": places["path"]}, [at for at in named if at != places["path"]]
    if "path" not in places or "label" in places or not sheet.sample:
        return None
    flags = [at for at in named if all(cells[at].lower() in _FLAGS for cells in sheet.sample)]
    own = {name: at for name, at in places.items() if at not in flags}
    is_all = len(flags) + len(own) == len(named)
    return (own, flags) if "path" in own and len(flags) > 1 and is_all else None


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = [it for it in folder.with_suffix(".csv", ".tsv") if not is_submission(it)]
    found = [sheet.file for sheet in sheets_of(files) if _columns(sheet, folder)]
    is_sure = (
        folder.named or "layout" in folder.options or all(it.stem == _ROBOFLOW for it in found)
    )
    return found if found and (is_sure or not has_class_folders(images_of(folder))) else None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    one_list_a_split(folder, files)
    use_unlabelled_tests(folder, notes)
    items = listed_items(folder, [(it.file, _table(it, folder)) for it in sheets_of(files)], notes)
    note_unlisted(folder, items, notes)
    return items


def _table(sheet: Sheet, folder: DataFolder) -> Table:
    columns = _columns(sheet, folder)
    assert columns is not None
    places, flags = columns
    rows, several = [], []
    for number, cells in sheet.lines():
        row = sheet.row(number, cells, places)
        if odd := [at for at in flags if cells[at].lower() not in _FLAGS]:
            raise row.error(f"`{sheet.headings[odd[0]]}` is {cells[odd[0]]!r}. Write 0 or 1.")
        marked = (sheet.headings[at] for at in flags if _FLAGS[cells[at].lower()])
        labels = [label for label in marked if label != _UNLABELLED]
        if len(labels) > 1:
            several.append(f"{cells[places['path']]} on line {number} ({some_of(labels)})")
        rows.append(CsvRow(row.where, row.cells | ({"label": labels[0]} if labels else {})))
    if several:
        raise BadInputError(
            f"{sheet.file.path} gives several labels to {len(several):,} of "
            f"{counted(len(rows), 'image')}, such as {several[0]}, and {ONE_CLASS}. Leave one 1 "
            "in each row, or remove those rows. Multi-label training needs a task of your own."
        )
    return table_of(sheet.file, rows)


LAYOUT = Layout(
    "one_hot",
    "one-hot CSV",
    "a CSV file such as `_classes.csv`, with `filename` and a column of 0 and 1 for each class",
    _find,
    _read,
)
