"""CUB-200-2011 and NABirds: text files that give each image's id a path, a class and a split."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow
from sweeper.data.layouts.tree import DataFile

from ..listing import files_called, listed_items, table_of, text_lines

_FILES = ("images.txt", "image_class_labels.txt", "classes.txt", "train_test_split.txt")
_SPLITS = {"1": "train", "0": "test"}


def _by_id(file: DataFile) -> dict[str, str]:
    return {cells[0]: cells[-1] for _, line in text_lines(file) if (cells := line.split(None, 1))}


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    numbers, names, flags = map(_by_id, files[1:])
    home = files[0].name.removesuffix(_FILES[0])
    rows = []
    for where, line in text_lines(files[0]):
        try:
            image, path = line.split(None, 1)
            cells = {"label": names[numbers[image]], "split": _SPLITS[flags[image]]}
        except (KeyError, ValueError):
            raise BadInputError(
                f"{where}: {files[1].name}, {files[2].name} and {files[3].name} do not give "
                f"{line!r} a class and a split. Download them again."
            ) from None
        rows.append(CsvRow(where, cells | {"path": f"images/{path}"}))
    # The others hold boxes, parts and attributes.
    notes.use(*(it for it in folder.with_suffix(".txt") if it.name.startswith(home)))
    return listed_items(folder, [(files[0], table_of(files[0], rows))], notes)


LAYOUT = Layout("cub", "CUB-200", ", ".join(_FILES), lambda it: files_called(it, *_FILES), _read)
