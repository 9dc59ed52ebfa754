"""CVAT's own XML, with its polygons, ellipses and painted masks."""

from collections.abc import Sequence

from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations import cvat
from ..listing import Listing, photographs, shared_label_files


def _find(folder: DataFolder) -> list[DataFile] | None:
    return list(filter(cvat.is_cvat, shared_label_files(folder, ".xml"))) or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    images, read = photographs(folder), cvat.read_all(files, notes, with_outlines=True)
    found = cvat.match_images(read, ImageFinder(images), folder.options, notes)
    return Listing(images, outlines=found, is_stacked=True)


LAYOUT = Layout("cvat", "CVAT polygons", "CVAT's annotations.xml", _find, _read, rank=1)
