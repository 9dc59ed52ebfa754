"""Oxford-IIIT Pets: trainval.txt and test.txt, with the breed at the start of each image's name."""

import re
from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow
from sweeper.data.layouts.tree import DataFile

from ..listing import files_called, listed_items, table_of, text_lines

_LINE = re.compile(r"((\S+)_[0-9]+)\s+[0-9]+\s+[12]\s+[0-9]+")  # image, class, species, breed


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = files_called(folder, "trainval.txt", "test.txt")
    first = next(text_lines(files[0]), None) if files else None
    return files if first and _LINE.fullmatch(first[1]) else None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    lists = []
    for file, split in zip(files, ("train", "test"), strict=True):
        rows = []
        for where, line in text_lines(file):
            if not (match := _LINE.fullmatch(line)):
                raise BadInputError(f"{where}: expected a name and three numbers, not {line!r}.")
            cells = {"path": f"images/{match[1]}.jpg", "label": match[2], "split": split}
            rows.append(CsvRow(where, cells))
        lists.append((file, table_of(file, rows)))
    notes.use(*files_called(folder, "list.txt") or ())
    # An image's trimap has its stem, and must not stand in for one that is missing.
    items = listed_items(folder, lists, notes)
    return [item for item in items if item.path.parent.name != "trimaps"]


LAYOUT = Layout(
    "oxford_pets", "Oxford Pets", "images/, annotations/trainval.txt and test.txt", _find, _read
)
