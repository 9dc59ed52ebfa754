"""A CSV list with a row for each box: TensorFlow's, or RetinaNet's, which has no header."""

import csv
import io
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.data.layouts.names import split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import MAX_BYTES, Columns, csv_lines, first_text, with_named_columns
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.images import is_image

from ...annotations.labels import (
    Labels,
    Resize,
    in_whole_pixels,
    number,
    plain,
    scaled,
    stated_size,
)
from ...annotations.listed import ListedImages, match_images
from ..sources import LabelledSet, sources_of
from .text_files import NUMBER

_COLUMNS = {
    "path": ("path", "filename", "file", "image_path", "image_name", "image", "image_id"),
    "label": ("class", "class_name", "label", "category"),
    "xmin": ("xmin", "x1", "left"),
    "ymin": ("ymin", "y1", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "box_width": ("box_width", "bbox_width"),
    "box_height": ("box_height", "bbox_height"),
    "width": ("image_width", "width"),
    "height": ("image_height", "height"),
    "split": ("split", "subset"),
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_EXTENTS = ("xmin", "ymin", "box_width", "box_height")
_RETINANET = {name: at for at, name in enumerate(("path", *_CORNERS, "label"))}
_HEAD_ROWS = 30


@dataclass(frozen=True)
class _Form:
    """How a list is written: where each column is, and its header unless it has none."""

    delimiter: str
    places: dict[str, int]
    header: list[str] | None

    @property
    def box(self) -> tuple[str, ...]:
        return _CORNERS if {*_CORNERS} <= self.places.keys() else _EXTENTS


def _form_of(path: Path, columns: Columns) -> _Form | None:
    """Judged by the first lines alone."""
    lines = list(itertools.islice(filter(str.strip, first_text(path).split("\n")), _HEAD_ROWS))
    with suppress(BadInputError):
        for delimiter in ",;\t|":
            for _, cells in csv_lines(path, "\n".join(lines), delimiter):
                form = _Form(delimiter, _places(cells, columns), cells)
                if {"path", "label", *form.box} <= form.places.keys():
                    return form
                if _is_retinanet(cells):
                    # Below a header that is not understood, the numbers may mean anything.
                    starts = is_image(lines[0].split(delimiter)[0].strip('" '))
                    return _Form(delimiter, _RETINANET, None) if starts else None
    return None


def _is_retinanet(cells: list[str]) -> bool:
    has_six = len(cells) >= 6 and not any(cells[6:])
    return has_six and is_image(cells[0]) and all(map(NUMBER.fullmatch, cells[1:5]))


def _places(cells: list[str], columns: Columns) -> dict[str, int]:
    headings = [plain(cell) for cell in cells]
    found = {
        name: [headings.index(it) for it in map(plain, aliases) if it in headings]
        for name, aliases in columns.items()
    }
    return {name: places[0] for name, places in found.items() if places}


def _rows(path: Path, form: _Form) -> Iterator[tuple[list[str], str]]:
    """The rows below the header, at their full width, each with its place for messages."""
    width, is_below = len(form.header or _RETINANET), form.header is None
    for line, cells in csv_lines(path, read_text(path, MAX_BYTES), form.delimiter):
        where = f"{path.name}, line {line}"
        if cells == form.header:  # which joined files repeat
            is_below = True
        elif is_below and not cells[0].startswith("# "):
            if any(cells[width:]) or any("\n" in cell for cell in cells):
                raise BadInputError(f"{where}: this is not {width} values. Check its quotes.")
            yield cells + [""] * (width - len(cells)), where


def _listed(file: DataFile, form: _Form) -> list[ListedImages]:
    """A row with neither box nor class stands for an image without objects."""
    subsets: dict[str, dict[str, Labels]] = defaultdict(dict)
    for cells, where in _rows(file.path, form):
        row = {name: cells[at] for name, at in form.places.items()}
        box, subset = [row[name] for name in form.box], row.get("split", "")
        if not row["path"] or (any(box) and not row["label"]):
            raise BadInputError(f"{where}: the `{'label' if row['path'] else 'path'}` is empty.")
        if subset and not split_named(subset):
            raise BadInputError(f"{where}: {subset!r} is not train, val or test.")
        size = stated_size(row.get("width"), row.get("height"))
        labels = subsets[subset].setdefault(row["path"], Labels(size))
        if size != labels.size:
            raise BadInputError(
                f"{where}: {row['path']} has another width or height than before. If those are "
                "the box's: --data-option columns=box_width:width,box_height:height."
            )
        if row["label"] or any(box):
            left, top, right, bottom = (number(it, where) for it in box)
            if form.box == _EXTENTS:
                right, bottom = left + max(right, 0), top + max(bottom, 0)
            labels.add(row["label"], (left, top, right, bottom))
    return [ListedImages("csv", file, [], [*it.items()], name) for name, it in subsets.items()]


def _resized(forms: Mapping[str, _Form], path: Path, resizes: Mapping[str, Resize]) -> bytes:
    form, text = forms[str(path)], io.StringIO()
    writer = csv.writer(text, delimiter=form.delimiter, lineterminator="\n")
    if form.header:
        writer.writerow(form.header)
    for cells, where in _rows(path, form):
        if resize := resizes.get(cells[form.places["path"]]):
            new: dict[str, float] = dict(zip(("width", "height"), resize[1], strict=True))
            if all(box := [cells[form.places[name]] for name in form.box]):
                moved = scaled([number(it, where) for it in box], resize)
                if form.box == _CORNERS and all(it.isdecimal() for it in box):
                    moved = [*in_whole_pixels(moved, resize[1])]
                new |= zip(form.box, moved, strict=True)
            for name in new.keys() & form.places.keys():
                cells[form.places[name]] = str(new[name])
        writer.writerow(cells)
    return text.getvalue().encode()


def _forms(folder: DataFolder, files: Sequence[DataFile]) -> dict[DataFile, _Form]:
    columns = with_named_columns(_COLUMNS, folder.options)
    return {file: form for file in files if (form := _form_of(file.path, columns))}


def _find(folder: DataFolder) -> list[DataFile] | None:
    lists = sources_of(folder).lone(".csv", ".tsv")
    # Kaggle's sample submission has made-up boxes for its test set.
    return [*_forms(folder, [it for it in lists if "submission" not in it.stem.lower()])] or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    sources, forms = sources_of(folder), _forms(folder, files)
    if not (read := [subset for file, form in forms.items() for subset in _listed(file, form)]):
        raise BadInputError(f"{files[0].name} lists no images.")
    found = match_images(read, sources.finder, folder.options, notes)
    rewrite = partial(_resized, {str(file.path): form for file, form in forms.items()})
    return LabelledSet(sources, found, rewrite)


LAYOUT = Layout(
    "csv",
    "CSV list",
    "a CSV file with the columns `path`, `label`, `xmin`, `ymin`, `xmax` and `ymax`",
    _find,
    _read,
    rank=7,
)
