"""COCO's polygons and run-length encoded masks, as COCO, Roboflow and CVAT write them."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations import coco, listed
from ..listing import Listing, photographs, shared_label_files

_EXPECTED = "a JSON file with `images`, `categories`, and `annotations` that have a `segmentation`"


def _find(folder: DataFolder) -> list[DataFile] | None:
    return list(filter(coco.is_coco, shared_label_files(folder, ".json"))) or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    if not (read := [it for it in coco.read_all(files, notes, with_outlines=True) if it.images]):
        raise BadInputError(f"{files[0].name} lists no images with outlines. It needs {_EXPECTED}.")
    images = photographs(folder)
    found = listed.match_images(read, ImageFinder(images), folder.options, notes)
    return Listing(images, outlines=found)


LAYOUT = Layout("coco", "COCO polygons", _EXPECTED, _find, _read, rank=1)
