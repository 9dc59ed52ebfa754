"""Parsing a CSV file as spreadsheets and people save them."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import read_text
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.layouts.names import SPLIT_NAMES
from sweeper.data.layouts.split_flags import Flagged, flag_split, flagged_by, truths_of

COLUMNS_OPTION = DataOption(
    "columns", "A list's own headings, such as path:video,label:action_cls", "mapping"
)
MAX_BYTES = 256 * 2**20
_HEADER_SEARCH_ROWS = 30
_HEAD_BYTES = 4096
_DELIMITERS = ",;\t|"
_BLANKS = " \t\u00a0\u200b\ufeff"

Columns = Mapping[str, Collection[str]]  # our name for a column, and the headings that mean it
# Given our name for a column, the cells of those that could be it, and how many of these (the
# first) have a usual heading: the one that it is, if their cells show that.
Choice = Callable[[str, Sequence[Sequence[str]], int], int | None]
Line = tuple[int, list[str]]  # its number, and its cells


class NoHeaderError(BadInputError):
    """The file is not the kind of list that was looked for."""


@dataclass(frozen=True)
class CsvRow:
    """One row, with the file and line that its errors name."""

    where: str
    cells: dict[str, str]  # by our column names; empty cells are left out
    flagged: Flagged | None = None

    def error(self, message: str) -> BadInputError:
        return BadInputError(f"{self.where}: {message}")


@dataclass(frozen=True)
class Table:
    """A parsed CSV file. `columns` has our names for the columns that were found."""

    path: Path
    delimiter: str
    columns: list[str]
    unused_headings: list[str]
    rows: list[CsvRow]
    headings: dict[str, str]  # of `columns`, in lower case with underscores


def with_named_columns(columns: Columns, options: DataOptions) -> Columns:
    """`columns`, with the headings that the user has named in place of the usual ones."""
    named = {heading_key(name): heading_key(it) for name, it in options.mapping("columns").items()}
    if unknown := next((name for name in named if name not in columns), None):
        raise unknown_name("column", unknown, columns)
    others = {name: [it for it in own if it not in named.values()] for name, own in columns.items()}
    return others | {name: [heading] for name, heading in named.items()}


def first_text(path: Path) -> str:
    """The start of a text file, for a quick look. Empty if it cannot be read."""
    with suppress(OSError):
        if path.is_file():  # a pipe could be read only once
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            return head.decode(json.detect_encoding(head), "replace").replace("\r", "\n")
    return ""


def first_headings(path: Path) -> set[str]:
    """The headings of a CSV file, below any title, in lower case with underscores."""
    for line in first_text(path).split("\n"):
        if len(headings := set(map(heading_key, re.split(f"[{_DELIMITERS}]", line))) - {""}) > 1:
            return headings
    return set()


def read_table(
    path: Path,
    columns: Columns,
    required: Collection[str],
    rarer: Columns | None = None,
    choose: Choice | None = None,
    may_be_blank: bool = False,
    finds_split: bool = False,
) -> Table:
    """Parse the rows below the first line that names every `required` column.

    `rarer` headings count where a column has no usual one, and `choose` decides among several.
    With `may_be_blank`, a file in which a required column is all empty is taken for no list.
    With `finds_split`, a column of `train` and `val` is the split, whatever its heading, and so
    is a flag such as `is_valid`.
    """
    rarer = rarer or {}

    def is_header(cells: list[str]) -> bool:
        headings = set(map(heading_key, cells))
        return all(headings & {*columns[name], *rarer.get(name, ())} for name in required)

    text = read_text(path, MAX_BYTES)
    for delimiter in _DELIMITERS:
        lines = csv_lines(path, text, delimiter)
        try:
            top = itertools.islice(lines, _HEADER_SEARCH_ROWS)
            number, header = next(line for line in top if is_header(line[1]))
        except (StopIteration, BadInputError):
            continue  # quotes look misplaced when the delimiter is the wrong one
        headings = [heading_key(cell) for cell in header]
        body = [line for line in lines if not _is_aside(line[1], headings)]
        places = _find_columns(f"{path}, line {number}", headings, body, columns, rarer, choose)
        if not places.keys() >= {*required}:
            break  # its one rarer heading was named as another column
        if may_be_blank and not all(any(_cells_at(places[name], body)) for name in required):
            break
        if finds_split and "split" not in places:
            free = [at for at in range(len(headings)) if at not in places.values()]
            if len(stating := [at for at in free if _states_splits(at, body)]) == 1:
                places["split"] = stating[0]
        unused = [cell for at, cell in enumerate(header) if cell and at not in places.values()]
        rows = list(_rows(path, body, headings, places, required))
        found = {name: headings[at] for name, at in places.items()}
        table = Table(path, delimiter, list(places), unused, rows, found)
        return with_flags(table, headings, body) if finds_split else table
    wanted = " and ".join(f"`{name}`" for name in required)
    raise NoHeaderError(
        f"{path} has no header line that names the columns {wanted}. Add or rename them."
    )


def with_flags(table: Table, headings: Sequence[str], body: Sequence[Line]) -> Table:
    """A table with what its flags say of each row. `body` has the rows under `headings`.

    A flag that the user has named as the `split` column stands for that column.
    """
    named, wheres = table.headings.get("split"), [row.where for row in table.rows]
    unused = [named] if named else [heading_key(heading) for heading in table.unused_headings]
    flags = {
        heading: truths
        for at, heading in enumerate(headings)
        if heading in unused and flag_split(heading, bool(named))
        if (truths := truths_of(heading, _cells_at(at, body), wheres, bool(named)))
    }
    if not flags:
        return table
    rows = []
    for row, *row_truths in zip(table.rows, *flags.values(), strict=True):
        flagged = flagged_by(dict(zip(flags, row_truths, strict=True)), row.where)
        cells = row.cells | {"split": flagged.splits[0]}
        rows.append(replace(row, cells=cells) if named else replace(row, flagged=flagged))
    left = [heading for heading in table.unused_headings if heading_key(heading) not in flags]
    return replace(table, rows=rows, unused_headings=left)


def csv_lines(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    """The rows that are not empty, without blanks around their cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            cleaned = [cell.strip(_BLANKS) for cell in cells]
            if any(cleaned):
                yield number, cleaned
            number = reader.line_num + 1
    except csv.Error as error:
        raise BadInputError(f"{path}, line {number}: {error}. Is a quote left open?") from None


def heading_key(heading: str) -> str:
    """A key that is equal for spellings of one heading."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _is_aside(cells: list[str], headings: list[str]) -> bool:
    """Whether a line is a comment, or the header again, as in joined files."""
    is_comment = cells[0].startswith("# ") or (cells[0][:1] == "#" and not any(cells[1:]))
    pairs = zip(cells, headings, strict=False)
    return is_comment or all(heading_key(cell) == heading for cell, heading in pairs)


def _cells_at(place: int, body: Sequence[Line]) -> list[str]:
    return [cells[place] if place < len(cells) else "" for _, cells in body]


def _states_splits(place: int, body: Sequence[Line]) -> bool:
    splits = {SPLIT_NAMES.get(cell.lower()) for cell in set(_cells_at(place, body))}
    return None not in splits and "train" in splits and len(splits) > 1


def _find_columns(
    where: str,
    headings: list[str],
    body: Sequence[Line],
    columns: Columns,
    rarer: Columns,
    choose: Choice | None,
) -> dict[str, int]:
    places = {}
    for name, aliases in columns.items():
        usual = [at for at, heading in enumerate(headings) if heading in aliases]
        others = [headings.index(it) for it in rarer.get(name, ()) if it in headings]
        others = [at for at in others if not any(headings[at] in it for it in columns.values())]
        found = [at for at in usual if headings[at] == name] or usual or others[:1]
        if choose and len(possible := list(dict.fromkeys(found + usual + others))) > 1:
            chosen = choose(name, [_cells_at(at, body) for at in possible], len(found))
            found = found if chosen is None else [possible[chosen]]
        if len(found) > 1:
            listed = " and ".join(repr(headings[at]) for at in found)
            raise BadInputError(f"{where}: {listed} could each be `{name}`. Give one that name.")
        if found:
            places[name] = found[0]
    return places


def _rows(
    path: Path,
    lines: Sequence[Line],
    headings: list[str],
    places: dict[str, int],
    required: Collection[str],
) -> Iterator[CsvRow]:
    for number, cells in lines:
        filled = {name: cells[at] for name, at in places.items() if at < len(cells) and cells[at]}
        row = CsvRow(f"{path}, line {number}", filled)
        if any(cells[len(headings) :]):
            raise row.error(
                f"{len(cells)} values under {len(headings)} headings. "
                "Put quotes around a value that holds the separator."
            )
        if any("\n" in cell for cell in row.cells.values()):
            raise row.error("a value runs over several lines. Is a quote left open?")
        if missing := [name for name in required if name not in row.cells]:
            raise row.error(f"the `{missing[0]}` is empty. Fill it in, or remove the row.")
        yield row
