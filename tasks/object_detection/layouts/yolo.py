"""YOLO: a text file an image, with boxes, polygons, poses or Ultralytics' oriented boxes."""

from collections.abc import Sequence
from functools import partial

from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations import yolo
from ..sources import LabelledSet, images_labelled, sources_of
from .text_files import find_text_labels


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    sources = sources_of(folder)
    entries = sources.paired(files, notes)
    found = yolo.annotations(
        entries, sources.images, sources.everything, folder.options, sources.yaml, notes
    )
    return LabelledSet(sources, found, rewrite=None)


LAYOUT = Layout(
    "yolo",
    "YOLO text",
    "a text file for each image, with lines such as `0 0.5 0.5 0.2 0.1`",
    partial(find_text_labels, name="yolo"),
    _read,
    rank=3,
    coverage=images_labelled,
)
