"""COCO: a JSON file for each split, or one for all."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations import coco
from ...annotations.labels import (
    count_of,
    mentions,
)
from ...annotations.listed import match_images
from ..sources import LabelledSet, sources_of


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = [it for it in sources_of(folder).lone(".json") if coco.is_coco(it)]
    own = [it for it in files if not coco.is_other_kind(it)]
    return (
        own
        or [
            it
            for it in files
            if mentions(it.path, '"bbox"') and not mentions(it.path, '"segments_info"')
        ]
        or None
    )


def _coverage(folder: DataFolder, files: Sequence[DataFile]) -> int:
    return sum(count_of(file.path, '"file_name"') for file in files)


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    if not (read := coco.read_all(files, notes)):
        raise BadInputError(
            f"there are no boxes in {some_of([it.name for it in files])}. COCO's have `images`, "
            "`categories`, and `annotations` with a `bbox`."
        )
    sources = sources_of(folder)
    return LabelledSet(
        sources, match_images(read, sources.finder, folder.options, notes), coco.resized
    )


LAYOUT = Layout(
    "coco",
    "COCO JSON",
    "a JSON file with `images`, `annotations` and `categories`",
    _find,
    _read,
    coverage=_coverage,
)
