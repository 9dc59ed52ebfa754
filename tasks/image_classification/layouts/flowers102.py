"""Oxford's 102 Flowers: numbered images, with their classes and splits in two MATLAB files."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow
from sweeper.data.layouts.tree import DataFile

from ..listing import files_called, has_class_folders, images_of, listed_items, table_of
from ..matlab import read_variable

_SPLITS = {"trnid": "train", "valid": "val", "tstid": "test"}


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = files_called(folder, "imagelabels.mat", "setid.mat")
    is_sorted = (
        files
        and "layout" not in folder.options
        and has_class_folders(
            image for image in images_of(folder) if image.stem.startswith("image_")
        )
    )
    return None if is_sorted else files


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    labels, rows = read_variable(files[0], "labels"), []
    for variable, split in _SPLITS.items():
        for number in map(int, read_variable(files[1], variable)):
            if not 0 < number <= len(labels):
                raise BadInputError(f"{files[0].path} has no class for image {number}.")
            cells = {"path": f"image_{number:05}.jpg", "label": str(labels[number - 1])}
            rows.append(CsvRow(f"{files[1].path}, image {number}", cells | {"split": split}))
    return listed_items(folder, [(files[1], table_of(files[1], rows))], notes)


LAYOUT = Layout("flowers102", "Flowers-102", "jpg/, imagelabels.mat and setid.mat", _find, _read)
