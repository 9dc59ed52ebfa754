"""Stanford Dogs: class folders, with the split in two MATLAB files."""

from collections.abc import Sequence
from dataclasses import replace

from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow
from sweeper.data.layouts.tree import DataFile

from ..listing import files_called, listed_items, table_of
from ..matlab import read_variable

_FILES = ("train_list.mat", "test_list.mat")


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    lists = []
    for file in files:
        rows = (
            CsvRow(f"{file.path}, {path}", {"path": path, "label": path.partition("/")[0]})
            for path in map(str, read_variable(file, "file_list"))
        )
        lists.append((file, table_of(file, rows)))
    notes.use(*folder.with_suffix(".mat"))  # the list of all, and the authors' features
    # Names such as n02085620_7 would pass for frames of one sequence.
    return [replace(item, group=item.name) for item in listed_items(folder, lists, notes)]


LAYOUT = Layout(
    "stanford_dogs",
    "Stanford Dogs",
    "Images/, train_list.mat and test_list.mat",
    lambda it: files_called(it, *_FILES),
    _read,
)
