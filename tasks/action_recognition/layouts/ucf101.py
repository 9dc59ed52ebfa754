"""UCF101: class folders, with `trainlist01.txt` and `testlist01.txt` for each of three folds."""

from collections.abc import Sequence

from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ..listing import Listing
from ..text_lists.choice import UCF_LIST, one_a_split, text_lists
from ..text_lists.reading import read_lists


def _find(folder: DataFolder) -> list[DataFile] | None:
    return [file for file in text_lists(folder) if UCF_LIST.fullmatch(file.stem)] or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    # The lists for action detection have the same names, and only 24 of the classes.
    files = [file for file in files if "detection" not in file.name.lower()] or files
    return Listing(LAYOUT.title, read_lists(folder, one_a_split(folder, files, notes), notes))


LAYOUT: Layout[Listing] = Layout(
    "ucf101", "UCF101's lists", "trainlist01.txt and testlist01.txt", _find, _read, rank=1
)
