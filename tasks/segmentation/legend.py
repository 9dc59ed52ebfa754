"""Reads the file that names a data set's classes, as labelling tools and public sets write it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text, some_of
from sweeper.config.knobs import parse_integer
from sweeper.data.layouts.names import read_names
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.table import MAX_BYTES, CsvRow, NoHeaderError, read_table
from sweeper.data.layouts.tree import DataFile

from . import json_legend

_STEMS = (
    *("labelmap", "label_map", "label_colors", "label_colours", "colormap", "class_dict"),
    *("class_dict_seg", "classes", "_classes", "class_names", "labels", "codes"),
)
_JSON_STEMS = (*_STEMS, "id2label", "label2id", "legend")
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
    unscored: set[str] = field(default_factory=set)  # the classes that it says not to score
    shared_colours: set[int] = field(default_factory=set)  # that several classes have
    prefers_numbers: bool = False  # to colours, in a mask with a palette


def legend_of(folder: DataFolder, notes: Notes, own: DataFile | None = None) -> Legend | None:
    """The legend that the options name, else the layout's `own`, else one with a usual name."""
    options, files = folder.options, folder.tree.files
    usual = [it for it in files if _is_named_as_legend(it)]
    if (written := options.text("legend")) or "names" in options or own:
        notes.use(*usual)
    if written == "none" or ("names" in options and not written):
        return None
    if file := folder.tree.matching("legend", written)[0] if written else own:
        notes.use(file)
        if legend := read_legend(file):
            return legend
        needs = "A table needs `name`, and `value` or `r`, `g` and `b`"
        if file.suffix == ".json":
            needs = 'Write it as {"0": "road", "1": "car"}'
        raise BadInputError(f"{file.path} names no classes. {needs}.")
    if folder.request.is_literal:
        usual = [file for file in usual if file.suffix != ".json"]
    found = {it: legend for it in usual if (legend := read_legend(it))}
    notes.use(*found)
    # A text file's is used where a JSON file says the same.
    ordered = sorted(found, key=lambda it: it.suffix == ".json")
    for file in ordered[1:]:
        one, other = found[ordered[0]], found[file]
        if file.suffix == ".json" and folder.request.is_stored:
            continue
        is_in_colour = file.suffix != ".json" or (one.colours and other.colours)
        if one.numbers != other.numbers or (is_in_colour and one.colours != other.colours):
            raise BadInputError(
                f"{some_of([it.name for it in found])} name the classes differently. "
                "Name the right one: --data-option legend=FILE."
            )
    return found[ordered[0]] if found else None


def _is_named_as_legend(file: DataFile) -> bool:
    if file.suffix != ".json":
        return file.suffix in (".txt", ".csv") and file.stem.lower() in _STEMS
    if (stem := file.stem.lower()).startswith("config"):
        return json_legend.is_vistas_config(file.path)
    is_usual = stem in _JSON_STEMS or stem.endswith("id2label")
    return is_usual and file.path.is_file() and file.path.stat().st_size < json_legend.MAX_BYTES


def read_legend(file: DataFile) -> Legend | None:
    """Reads a JSON, CSV or text legend; None for a file that is about something else."""
    read_rows = {".csv": _table_rows, ".json": json_legend.json_rows}.get(file.suffix, _text_rows)
    rows, is_json = read_rows(file.path), file.suffix == ".json"
    if not rows:
        return None
    is_numbered = is_json and ("value" in rows[0].cells or json_legend.is_vistas_config(file.path))
    legend = Legend(file.name, {}, {}, prefers_numbers=is_numbered)
    for at, row in enumerate(rows):
        if is_json and row.cells.get("value") == "-1":  # Cityscapes' licence plates, in no mask
            continue
        name = row.cells["name"]
        number = _integer(row, "value", 2**16 - 1) if "value" in row.cells else at
        entries = [(legend.numbers, number)]
        if {*"rgb"} & {*row.cells}:
            colour = int.from_bytes(bytes(_integer(row, band, 255) for band in "rgb"))
            if is_numbered and colour in legend.colours:
                legend.shared_colours.add(colour)
            else:
                entries.append((legend.colours, colour))
        for names, key in entries:
            if names.setdefault(key, name) != name:
                raise row.error(f"{names[key]} already has this value. Give each class its own.")
        if "unscored" in row.cells:
            legend.unscored.add(name)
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
