"""Reads the file that names a data set's classes, as labelling tools and public sets write it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text, some_of
from sweeper.config.knobs import parse_integer
from sweeper.data.layouts.names import read_names
from sweeper.data.layouts.table import MAX_BYTES, CsvRow, NoHeaderError, read_table
from sweeper.data.layouts.tree import DataFile

_STEMS = (
    *("labelmap", "label_map", "label_colors", "label_colours", "colormap", "class_dict"),
    *("class_dict_seg", "classes", "_classes", "class_names", "labels", "codes"),
)
_COLUMNS = {
    "name": ("name", "class", "class_name", "class_names", "label", "label_name"),
    "value": ("value", "pixel_value", "id", "index", "class_id", "label_id"),
    **{colour[0]: (colour[0], colour) for colour in ("red", "green", "blue")},
}
_COLOUR = r"(?P<r>\d+)[ ,\t]+(?P<g>\d+)[ ,\t]+(?P<b>\d+)"
_LINES = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(?P<name>[^:]+): ?{_COLOUR}(:.*)?",  # CVAT
        rf"{_COLOUR}[ ,\t]+(?P<name>.+)",  # CamVid
        rf"(?P<name>.+?)[ ,\t]+{_COLOUR}",
        r"(?P<value>\d+)[ ,:\t]+(?P<name>\D.*)",
        r"(?P<name>\D.*?) ?[,:\t] ?(?P<value>\d+)",
    )
)


@dataclass(frozen=True)
class Legend:
    """Class names by mask value and by colour (0xRRGGBB), and where they come from."""

    origin: str
    numbers: dict[int, str]  # a list of colours numbers its classes too, by line
    colours: dict[int, str]


def find_legend(files: Sequence[DataFile]) -> Legend | None:
    """The legend among files with the usual names. Refuses several that disagree."""
    candidates = [it for it in files if it.stem.lower() in _STEMS and it.suffix in (".txt", ".csv")]
    found = [legend for it in candidates if (legend := read_legend(it))]
    if any((it.numbers, it.colours) != (found[0].numbers, found[0].colours) for it in found):
        raise BadInputError(
            f"{some_of([it.origin for it in found])} name the classes differently. "
            "Name the right one: --data-option legend=FILE."
        )
    return found[0] if found else None


def read_legend(file: DataFile) -> Legend | None:
    """Reads a CSV or text legend; None for a table that is about something else."""
    rows = _table_rows(file.path) if file.suffix == ".csv" else _text_rows(file.path)
    if not rows:
        return None
    legend = Legend(file.name, {}, {})
    for at, row in enumerate(rows):
        number = _integer(row, "value", 2**16 - 1) if "value" in row.cells else at
        entries = [(legend.numbers, number)]
        if {*"rgb"} & {*row.cells}:
            colour = int.from_bytes(bytes(_integer(row, band, 255) for band in "rgb"))
            entries.append((legend.colours, colour))
        for names, key in entries:
            if names.setdefault(key, row.cells["name"]) != row.cells["name"]:
                raise row.error(f"{names[key]} already has this value. Give each class its own.")
    return legend


def _table_rows(path: Path) -> list[CsvRow]:
    for required in (("name", "r", "g", "b"), ("name", "value")):
        with suppress(NoHeaderError):
            return read_table(path, _COLUMNS, required).rows
    return []


def _text_rows(path: Path) -> list[CsvRow]:
    lines = enumerate(map(str.strip, read_text(path, MAX_BYTES).split("\n")), start=1)
    written = {f"{path}, line {at}": it for at, it in lines if it and not it.startswith("#")}
    for pattern in _LINES:
        matches = {where: pattern.fullmatch(line) for where, line in written.items()}
        if sum(map(bool, matches.values())) > len(matches) / 2:
            if odd := [where for where, match in matches.items() if not match]:
                raise BadInputError(f"{odd[0]}: this line is not written as the others are.")
            return [
                CsvRow(where, {key: it.strip() for key, it in match.groupdict().items()})
                for where, match in matches.items()
                if match
            ]
    names = [it for it in read_names(path) if it != "__ignore__"]  # LabelMe's, for -1
    return [CsvRow(str(path), {"name": name}) for name in names]


def _integer(row: CsvRow, column: str, most: int) -> int:
    try:
        return parse_integer(row.cells.get(column, "").removesuffix(",0"), f"`{column}`", 0, most)
    except BadInputError as error:
        raise row.error(str(error)) from None
