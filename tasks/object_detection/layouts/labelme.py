"""LabelMe: a JSON file an image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations import labelme
from ...annotations.labels import (
    Annotations,
    Resize,
    mentions,
)
from ..sources import LabelledSet, find_per_image, images_labelled, sources_of


def _find(folder: DataFolder) -> list[DataFile] | None:
    return find_per_image(folder, ".json", lambda path: mentions(path, '"shapes"'))


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    sources = sources_of(folder)
    found = Annotations("labelme", sources.paired(files, notes), labelme.read)
    return LabelledSet(sources, found, _resized)


def _resized(path: Path, resizes: Mapping[str, Resize]) -> bytes:
    return labelme.resized(path, *resizes.values())


LAYOUT = Layout(
    "labelme",
    "LabelMe JSON",
    "a JSON file with `shapes` for each image, under the image's stem",
    _find,
    _read,
    rank=4,
    coverage=images_labelled,
)
