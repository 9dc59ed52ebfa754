"""The CSV layout: a row for each clip, which may be a span of a longer video."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.lists import LIST_COLUMNS, ListedItem, find_lists, list_rows
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow, Table, read_table, with_named_columns
from sweeper.data.layouts.tree import DataFile

from ..listing import ListedClip, Listing
from ..spans import Span

_SECOND_UNITS = ("s", "sec", "secs", "second", "seconds", "time", "time_s", "timestamp")


def _span_columns(end: str, *words: str) -> dict[str, list[str]]:
    """The headings that may give one end of a span: in frames, in seconds or without a unit."""

    def headings(units: Sequence[str]) -> list[str]:
        pairs = [(word, unit) for word in words for unit in units]
        return [glue.join(it) for pair in pairs for it in (pair, pair[::-1]) for glue in ("_", "")]

    return {
        f"{end}_frame": headings(("frame", "frames")),
        f"{end}_s": headings(_SECOND_UNITS),
        end: list(words),
    }


_COLUMNS = {
    **LIST_COLUMNS,
    "path": (
        *LIST_COLUMNS["path"],
        *("video", "video_path", "video_file", "video_name", "clip", "clip_path"),
    ),
    "label": (*LIST_COLUMNS["label"], "action", "activity"),
    "group": (*LIST_COLUMNS["group"], "actor"),
    **_span_columns("start", "start", "begin", "first"),
    **_span_columns("end", "end", "stop"),
}


def _read_table(path: Path, options: DataOptions) -> Table:
    """Reads one CSV list. Refuses one that gives only the start, or only the end, of its clips."""
    table = read_table(path, with_named_columns(_COLUMNS, options), required=("path", "label"))
    ends = {column.partition("_")[0] for column in table.columns} & {"start", "end"}
    if len(ends) == 1:
        # Else a column such as `duration` is ignored, and each clip runs on into other actions.
        (lacking,) = {"start", "end"} - ends
        headings = some_of(table.unused_headings, 6)
        unused = f" Not understood: {headings}." if table.unused_headings else ""
        raise BadInputError(
            f"{path} gives the {ends.pop()} of each clip but not its {lacking}. "
            f"Add `{lacking}_frame` or `{lacking}_s`.{unused}"
        )
    return table


def _find(folder: DataFolder) -> list[DataFile] | None:
    return find_lists(folder, lambda path: _read_table(path, folder.options))


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    tables = [_read_table(file.path, folder.options) for file in files]
    clips = list_rows(tables, _with_span, notes)
    if any(clip.span for clip in clips):
        notes.reading.append("Spans count from 0; the start is included and the end is not.")
    return Listing("CSV list", clips)


def _with_span(listed: ListedItem, table: Table, row: CsvRow) -> ListedClip:
    span = _span(row, has_decimal_commas=table.delimiter != ",")
    return replace(ListedClip(**vars(listed)), name=f"{listed.name}{span or ''}", span=span)


def _span(row: CsvRow, has_decimal_commas: bool) -> Span | None:
    cells = row.cells
    in_seconds = "start_frame" not in cells and "end_frame" not in cells
    if not in_seconds:
        start, end = _frame(row, "start_frame"), _frame(row, "end_frame")
    else:
        bare = [cells[column] for column in ("start", "end") if column in cells]
        if bare and not any(re.search("[:s]", text) for text in bare):
            raise row.error(
                f"is {bare[0]} a frame or a second? Name the columns `start_frame` and "
                "`end_frame`, or `start_s` and `end_s`."
            )
        start, end = (
            _seconds(row, cells.get(f"{edge}_s", cells.get(edge)), has_decimal_commas)
            for edge in ("start", "end")
        )
    for edge, value in (("start", start), ("end", end)):
        if value is None and (edge in cells or f"{edge}_s" in cells):
            raise row.error("give the start and the end in the same unit, frames or seconds.")
    if end is not None and end <= (start or 0):
        raise row.error(f"the end {end:g} is not after the start {start or 0:g}.")
    return None if start is None and end is None else Span(start or 0, end, in_seconds)


def _frame(row: CsvRow, column: str) -> float | None:
    if (text := row.cells.get(column)) is None:
        return None
    # "1.000" could be a thousand.
    if not re.fullmatch(r"[0-9]{1,12}([.,]00?)?", text):
        raise row.error(f"`{column}` must be a whole number in plain digits, not {text!r}.")
    return float(text.replace(",", "."))


def _seconds(row: CsvRow, text: str | None, has_decimal_commas: bool) -> float | None:
    if text is None:
        return None
    if not has_decimal_commas and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise row.error(f"{text!r} could be a decimal or thousands. Write it without the comma.")
    number = r"(?:\d{1,9}:){0,2}(?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?"
    if not (match := re.fullmatch(rf"({number}) ?s?", text)):
        raise row.error(f"{text!r} is not a time. Write seconds (12.5) or a clock time (1:02.5).")
    parts = match[1].replace(",", ".").split(":")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))))


LAYOUT = Layout(
    "csv", "CSV list", "a CSV file with the columns `path` and `label`", _find, _read, rank=5
)
