"""DOTA and YOLOv5 OBB: a text file an image, with four corners, a class and a flag a line."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.names import words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations.labels import (
    Annotations,
    Labels,
    Resize,
    around,
    number,
    scaled,
    text_rows,
)
from ..sources import LabelledSet, images_labelled, sources_of
from .text_files import DOTA_HEADER, NUMBER, find_text_labels

_VERSION = re.compile(r"(?<![a-z])v([0-9]\.[0-9])", re.IGNORECASE)


def _boxes(path: Path) -> Labels:
    """Reads the upright box around each object. A difficult one is a region to ignore."""
    labels = Labels()
    for fields, where in text_rows(path):
        if DOTA_HEADER.match(fields[0]):
            continue
        if len(fields) < 9:
            raise BadInputError(f"{where}: a DOTA line has eight numbers and then a class.")
        words = fields[8:]
        # DOTA's tool for cutting tiles flags an object that it has cut with 2.
        flag = words.pop() if len(words) > 1 and words[-1] in ("0", "1", "2") else "0"
        labels.add(" ".join(words), around([number(it, where) for it in fields[:8]]), flag != "0")
    return labels


def _resized(path: Path, resizes: Mapping[str, Resize]) -> bytes:
    (resize,), lines = resizes.values(), []
    for fields, where in text_rows(path):
        if not DOTA_HEADER.match(fields[0]):
            fields[:8] = map(str, scaled([number(it, where) for it in fields[:8]], resize))
        elif (metres := fields[0].removeprefix("gsd:")) and NUMBER.fullmatch(metres):  # a pixel
            fields[0] = f"gsd:{number(metres, where) * resize[0][0] / resize[1][0]:.12g}"
        lines.append(" ".join(fields) + "\n")
    return "".join(lines).encode()


def _edition(file: DataFile) -> tuple[bool, str]:
    """Whether a file is of DOTA's second, upright set of boxes, and its version."""
    home = file.name.rpartition("/")[0]
    return "hbb" in words_of(home) or "task2" in home.lower(), max(
        _VERSION.findall(home), default=""
    )


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    """DOTA labels the same images in several editions. The first is the one most cited."""
    sources = sources_of(folder)
    first: dict[str, tuple[bool, str]] = {}
    for file in sorted(files, key=_edition):
        first.setdefault(file.stem, _edition(file))
    chosen = [file for file in files if first[file.stem] == _edition(file)]
    if len(chosen) < len(files):
        homes = sorted({file.name.rpartition("/")[0] for file in chosen})
        notes.reading.append(
            f"Of several editions of the labels, those in {some_of(homes)} are read "
            "(or pass a pattern such as --data-option 'labels=*v1.5/*')."
        )
    return LabelledSet(
        sources, Annotations("dota", sources.paired(chosen, notes), _boxes), _resized
    )


LAYOUT = Layout(
    "dota",
    "DOTA",
    "a text file for each image, with lines such as `10 10 50 10 50 40 10 40 plane 0`",
    partial(find_text_labels, name="dota"),
    _read,
    rank=5,
    coverage=images_labelled,
)
