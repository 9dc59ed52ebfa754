"""Lists of images whose columns are told by their content, or by the names that a site uses."""

import itertools
import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text, some_of
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.lists import LIST_COLUMNS
from sweeper.data.layouts.names import stem_of
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.table import (
    MAX_BYTES,
    CsvRow,
    Line,
    Table,
    csv_lines,
    heading_key,
    with_flags,
)
from sweeper.data.layouts.tree import DataFile

COLUMNS = {
    **LIST_COLUMNS,
    "path": (
        *LIST_COLUMNS["path"],
        *("image", "image_path", "image_file", "image_name", "image_id", "img", "img_path"),
    ),
    "label": (*LIST_COLUMNS["label"], "labels", "target", "choice"),
    "group": (*LIST_COLUMNS["group"], "patient", "patient_id"),
}
# Looked for only where the usual headings are lacking, and in this order.
_RARER = {
    "path": ("imageid", "image_names", "img_name", "img_id", "id_code", "fname", "id", "name"),
    "label": (
        *("breed", "species", "diagnosis", "dx", "label_name", "class_id", "classid"),
        *("category_id", "label_id"),
    ),
    "group": ("lesion_id",),
}
_SAMPLE_ROWS = 200
_TITLE_ROWS = 30


@dataclass(frozen=True)
class Sheet:
    """A CSV or JSON Lines file, with its first rows in `sample`."""

    file: DataFile
    headings: list[str]
    sample: list[list[str]]

    def lines(self) -> Iterator[Line]:
        """Every row, with a cell for each heading."""
        for number, cells in itertools.islice(_lines(self.file.path), 1, None):
            if any(cells[len(self.headings) :]):
                raise BadInputError(
                    f"{self.where(number)}: {len(cells)} values under {len(self.headings)} "
                    "headings. Put quotes around a value that holds the separator."
                )
            if cells != self.headings:  # joined files repeat their header
                yield number, _padded(cells, len(self.headings))

    def where(self, line: int) -> str:
        return f"{self.file.path}, line {line}"

    def places(self, options: DataOptions) -> dict[str, int]:
        """Where each of our columns is: as the user names it, or else by a known heading."""
        keys = [heading_key(it) for it in self.headings]
        named = {name: heading_key(it) for name, it in options.mapping("columns").items()}
        places = {name: keys.index(key) for name, key in named.items() if key in keys}
        for name, usual in COLUMNS.items():
            known = (keys.index(it) for it in (*usual, *_RARER.get(name, ())) if it in keys)
            free = [at for at in known if at not in places.values()]
            if free and name not in named:
                places[name] = free[0]
        return places

    def table(self, places: dict[str, int]) -> Table:
        """The rows by our names for the columns at `places`."""
        body = list(self.lines())
        rows = [self.row(number, cells, places) for number, cells in body]
        unused = [it for at, it in enumerate(self.headings) if it and at not in places.values()]
        headings = {name: heading_key(self.headings[at]) for name, at in places.items()}
        table = Table(self.file.path, ",", list(places), unused, rows, headings)
        return with_flags(table, [heading_key(it) for it in self.headings], body)

    def row(self, line: int, cells: list[str], places: dict[str, int]) -> CsvRow:
        return CsvRow(
            self.where(line), {name: cells[at] for name, at in places.items() if cells[at]}
        )


def sheets_of(files: Iterable[DataFile], is_strict: bool = False) -> list[Sheet]:
    """Those of the files that are tables. A faulty one is an error only if `is_strict`."""
    sheets = []
    for file in files:
        try:
            top = [cells for _, cells in itertools.islice(_lines(file.path), _SAMPLE_ROWS)]
        except BadInputError:
            if is_strict:
                raise
            continue
        if top:
            sheets.append(Sheet(file, top[0], [_padded(it, len(top[0])) for it in top[1:]]))
    return sheets


def is_submission(file: DataFile) -> bool:
    """Kaggle's sample submission has made-up labels for its test set."""
    return "submission" in file.stem.lower()


def refuse_unknown_columns(folder: DataFolder, images: Sequence[DataFile]) -> None:
    """If a list names the images, stop with its headings and the option that would read it."""
    names = {it.stem for it in images if it.split != "test"}
    files = folder.with_suffix(".csv", ".tsv", ".jsonl")
    for sheet in sheets_of((it for it in files if not is_submission(it)), is_strict=True):
        columns = [set(column) for column in zip(*sheet.sample, strict=True)]
        hits = [sum(stem_of(cell) in names for cell in column) for column in columns]
        if len(columns) < 2 or max(hits) < 2:
            continue
        path = hits.index(max(hits))
        if stem_of(sheet.headings[path]) in names:
            raise BadInputError(
                f"{sheet.file.path} has no header line. Add one that calls the column of the "
                "images `path`, and that of their classes `label`."
            )
        others = [it for at, it in enumerate(sheet.headings) if at != path and len(columns[at]) > 1]
        label = heading_key(others[0]) if len(others) == 1 else "HEADING"
        option = shlex.quote(f"columns=path:{heading_key(sheet.headings[path])},label:{label}")
        raise BadInputError(
            f"{sheet.file.path} lists the images under the headings {some_of(sheet.headings, 12)}. "
            f"Say which is the image and which its class: --data-option {option}."
        )


def _padded(cells: list[str], count: int) -> list[str]:
    return cells[:count] + [""] * (count - len(cells))


def _lines(path: Path) -> Iterator[Line]:
    """The header, and then the rows."""
    text = read_text(path, MAX_BYTES)
    return _json_lines(path, text) if path.suffix.lower() == ".jsonl" else _csv_lines(path, text)


def _csv_lines(path: Path, text: str) -> Iterator[Line]:
    top = text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]
    delimiter = max("\t;,|", key=lambda it: sum(it in line for line in top))
    rows = (line for line in csv_lines(path, text, delimiter) if not line[1][0].startswith("# "))
    first = list(itertools.islice(rows, _TITLE_ROWS))
    # A title above the header fills one cell.
    start = next((at for at, it in enumerate(first) if sum(map(bool, it[1])) > 1), 0)
    yield from itertools.chain(first[start:], rows)


def _json_lines(path: Path, text: str) -> Iterator[Line]:
    def parsed(number: int, line: str) -> tuple[int, dict[str, object]]:
        with suppress(ValueError):
            if isinstance(record := json.loads(line), dict):
                return number, record
        raise BadInputError(f"{path}, line {number}: it is not one JSON object.")

    records = (parsed(at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip())
    first = list(itertools.islice(records, _SAMPLE_ROWS))
    keys = list(dict.fromkeys(key for _, record in first for key in record))
    yield 0, keys
    for number, record in itertools.chain(first, records):
        yield number, [_json_cell(record.get(key)) for key in keys]


def _json_cell(value: object) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    return "" if value is None else str(value).strip()
