"""KITTI: a text file an image, with a class and then at least seven numbers a line."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations.labels import (
    Annotations,
    Labels,
    Resize,
    number,
    scaled,
    text_rows,
)
from ..sources import LabelledSet, images_labelled, sources_of
from .text_files import NUMBER, find_text_labels

_BEFORE_BOX, _NUMBERS = 3, 14  # truncation, occlusion and alpha; in all, without a score


def _boxes(path: Path) -> Labels:
    """Reads one image's boxes."""
    labels = Labels()
    for fields, where in text_rows(path):
        start = _box_start(fields, where)
        left, top, right, bottom = (number(it, where) for it in fields[start : start + 4])
        labels.add(" ".join(fields[: start - _BEFORE_BOX]), (left, top, right, bottom))
    return labels


def _resized(path: Path, resizes: Mapping[str, Resize]) -> bytes:
    (resize,), lines = resizes.values(), []
    for fields, where in text_rows(path):
        start = _box_start(fields, where)
        box = scaled([number(it, where) for it in fields[start : start + 4]], resize)
        lines.append(" ".join([*fields[:start], *map(str, box), *fields[start + 4 :]]) + "\n")
    return "".join(lines).encode()


def _box_start(fields: list[str], where: str) -> int:
    """The index of the box's first field, which varies as a class may have spaces in it."""
    words = next((at for at in range(1, len(fields)) if NUMBER.fullmatch(fields[at])), len(fields))
    count = len(fields) - words
    if count not in (_BEFORE_BOX + 4, _NUMBERS, _NUMBERS + 1):
        raise BadInputError(
            f"{where}: a KITTI line has a class and {_NUMBERS} numbers, and this has {count}."
        )
    if count > _NUMBERS and number(fields[words], where) > 1:
        words += 1  # no truncation, so a class such as `route 66`
    return words + _BEFORE_BOX


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    sources = sources_of(folder)
    # The development kit maps the images to the raw recordings.
    notes.use(*(it for it in sources.everything if it.stem in ("train_mapping", "train_rand")))
    found = Annotations("kitti", sources.paired(files, notes), _boxes)
    return LabelledSet(sources, found, _resized)


LAYOUT = Layout(
    "kitti",
    "KITTI",
    "a text file for each image, with a class and 14 numbers on each line",
    partial(find_text_labels, name="kitti"),
    _read,
    rank=2,
    coverage=images_labelled,
)
