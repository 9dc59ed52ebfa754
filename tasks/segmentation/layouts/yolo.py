"""YOLO's segmentation labels: a text file an image, with a class and a polygon on each line."""

from collections.abc import Sequence
from contextlib import suppress

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.finder import pair_labels
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations import yolo
from ...annotations.labels import LabelSource, text_rows
from ..listing import Listing, matched, own_label_files, photographs, sample_of

_EXPECTED = "a text file for each image, with lines of a class's number and a polygon's points"


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = own_label_files(folder, ".txt")
    return files if any(map(_is_yolo, sample_of(files))) else None


def _is_yolo(file: DataFile) -> bool:
    with suppress(BadInputError, ValueError):
        for fields, _ in text_rows(file.path):
            return len(fields) >= 5 and float(fields[0]).is_integer() and float(fields[1]) < 2
    return False


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    images, everything = photographs(folder), folder.tree.files
    paired = pair_labels(matched(files, images), "label file", notes)
    entries = {name: LabelSource(file) for name, file in paired.items()}
    yaml = folder.named.path if folder.named else None
    notes.use(*filter(yolo.is_name_file, everything))
    found = yolo.annotations(
        entries, images, everything, folder.options, yaml, notes, with_outlines=True
    )
    return Listing(images, outlines=found)


LAYOUT = Layout("yolo", "YOLO polygons", _EXPECTED, _find, _read, rank=1)
