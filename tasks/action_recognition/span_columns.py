"""The columns in which lists give the start and end of a clip."""

import re
from collections.abc import Sequence

from sweeper.data.layouts.table import CsvRow

from .spans import Span, Times

_FRAME_COLUMNS = ("start_frame", "end_frame")
_SECOND_UNITS = ("s", "sec", "secs", "second", "seconds", "time", "time_s", "timestamp")
_TIME = re.compile(r"((?:\d{1,9}:){0,2}(?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?) ?s?")


def _columns(end: str, *words: str) -> dict[str, list[str]]:
    """The headings that may give one end of a span: in frames, in seconds or without a unit."""

    def headings(units: Sequence[str]) -> list[str]:
        pairs = [(word, unit) for word in words for unit in units]
        return [glue.join(it) for pair in pairs for it in (pair, pair[::-1]) for glue in ("_", "")]

    return {
        f"{end}_frame": headings(("frame", "frames")),
        f"{end}_s": headings(_SECOND_UNITS),
        end: list(words),
    }


SPAN_COLUMNS = _columns("start", "start", "begin", "first") | _columns("end", "end", "stop")


def span_of(row: CsvRow, has_decimal_commas: bool) -> Span | None:
    """The span that a row gives in frames, in seconds or in both; None for the whole video."""
    cells = row.cells
    in_seconds = "start_frame" not in cells and "end_frame" not in cells
    bare = [cells[column] for column in ("start", "end") if column in cells]
    has_unit = not bare or any(re.search("[:s]", text) for text in bare)
    if in_seconds and not has_unit:
        raise row.error(
            f"is {bare[0]} a frame or a second? Name the columns `start_frame` and "
            "`end_frame`, or `start_s` and `end_s`."
        )
    texts = [
        cells.get(f"{edge}_s", cells.get(edge) if has_unit else None) for edge in ("start", "end")
    ]
    if not in_seconds and not all(_TIME.fullmatch(text) for text in texts if text):
        texts = [None, None]  # dates or timecodes, which say nothing of the video's clock
    start_s, end_s = (seconds_in(row, it, has_decimal_commas) if it else None for it in texts)
    start, end = start_s, end_s
    if not in_seconds:
        start, end = (frame_in(row, it) if it in cells else None for it in _FRAME_COLUMNS)
    for edge, value in (("start", start), ("end", end)):
        if value is None and (edge in cells or f"{edge}_s" in cells):
            raise row.error("give the start and the end in the same unit, frames or seconds.")
    if end is not None and end <= (start or 0):
        raise row.error(f"the end {end:g} is not after the start {start or 0:g}.")
    times = None
    if not in_seconds and start_s is not None:
        times = Times(start_s, end_s, min(_precision_s(text) for text in texts if text))
    return None if start is None and end is None else Span(start or 0, end, in_seconds, times)


def frame_in(row: CsvRow, column: str) -> float:
    """The frame number in a column."""
    text = row.cells[column]
    # "1.000" could be a thousand.
    if not re.fullmatch(r"[0-9]{1,12}([.,]00?)?", text):
        raise row.error(f"`{column}` must be a whole number in plain digits, not {text!r}.")
    return float(text.replace(",", "."))


def seconds_in(row: CsvRow, text: str, has_decimal_commas: bool = False) -> float:
    """The seconds that a number or a clock time in this row stands for."""
    if not has_decimal_commas and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise row.error(f"{text!r} could be a decimal or thousands. Write it without the comma.")
    if not (match := _TIME.fullmatch(text)):
        raise row.error(f"{text!r} is not a time. Write seconds (12.5) or a clock time (1:02.5).")
    parts = match[1].replace(",", ".").split(":")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))))


def _precision_s(text: str) -> float:
    decimals = re.search(r"[.,](\d*)", text)
    return 0.1 ** len(decimals[1]) if decimals else 1
