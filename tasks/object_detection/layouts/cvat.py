"""CVAT's own XML, exported for images or for video."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations import cvat
from ..sources import LabelledSet, sources_of


def _find(folder: DataFolder) -> list[DataFile] | None:
    return [it for it in sources_of(folder).lone(".xml") if cvat.is_cvat(it)] or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    if not (read := cvat.read_all(files, notes)):
        raise BadInputError(f"{files[0].name} labels no image or frame.")
    sources = sources_of(folder)
    return LabelledSet(
        sources, cvat.match_images(read, sources.finder, folder.options, notes), cvat.resized
    )


LAYOUT = Layout(
    "cvat",
    "CVAT XML",
    "an XML file with an <image> for each image, or a <track> for each object",
    _find,
    _read,
    rank=6,
)
