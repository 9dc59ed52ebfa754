"""The numbered lines of a log, and the rows of a results file."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweeper.script.lines import LineSplitter
from sweeper.script.programs.record import LogLine
from sweeper.script.result_file import rows_of

Row = dict[str, Any]

# What is printed while a bar is open follows it on the same line.
_END_OF_A_BAR = re.compile(r"(\[[\d:]+<[^\]\r]*\])(?=[^\s\x1b])")
_SPELLED_OUT = {"#015": "\r", "#010": "\b", "#033": "\x1b"}  # by syslog and CloudWatch
_UNFINISHED = re.compile(r"(?<![\d.])\d?\d%(?=\|| [━─╸])")
_DRAWINGS = 100  # of one bar are enough to time it
_SHORT_LINE = 1000
_OBJECT = re.compile(r'\{\s*".*\}')


def lines_of(path: Path) -> Iterator[LogLine]:
    """Each line, and the drawings of its bar. A log that was redirected in PowerShell is UTF-16."""
    splitter = LineSplitter()
    with path.open(encoding=_encoding(path), errors="replace", newline="\n") as file:
        for number, text in enumerate(file, start=1):
            for spelled, character in _SPELLED_OUT.items():
                text = text.replace(spelled, character)
            text = _END_OF_A_BAR.sub("\\1\r", text.removesuffix("\n"))
            if len(text) > _SHORT_LINE or not text.isprintable():
                lines = splitter.split(f"{_thinned(text)}\n".encode())
                yield from (LogLine(number, line.text) for line in lines)
            elif text := text.rstrip():
                yield LogLine(number, text)


def _thinned(text: str) -> str:
    """Without most of the drawings of a long bar that the next repeats, to the percent."""
    drawings = text.split("\r")
    if (stride := len(drawings) // _DRAWINGS) < 2:
        return text
    percents = [match and match[0] for match in map(_UNFINISHED.search, drawings)] + [None]
    return "\r".join(
        drawing
        for at, drawing in enumerate(drawings)
        if at % stride == 0 or not percents[at] or percents[at] != percents[at + 1]
    )


def table_of(path: Path) -> list[tuple[LogLine, Row]]:
    """The rows of CSV, JSON Lines or the list in a JSON document; none for any other file."""
    if path.suffix.lower() in (".json", ".jsonl"):
        rows = [(line, row) for line in lines_of(path) if (row := row_in(line.text))]
        if len(rows) > 1:
            return rows
        return _listed_rows(path.read_text(encoding=_encoding(path), errors="replace"))
    if path.suffix.lower() not in (".csv", ".tsv"):
        return []
    lines = list(lines_of(path))
    start = next((at for at, line in enumerate(lines) if "epoch" in line.text.lower()), 0)
    headings = lines[start].text if lines else ""
    comma = "." if ";" in headings else ","  # a spreadsheet that parts by semicolons writes 0,5
    return [
        (line, row)
        for line in lines[start + 1 :]
        for row in rows_of(headings.encode(), [line.text.replace(",", comma).encode()])
    ]


def row_in(text: str) -> Row | None:
    """The JSON object that a line holds, after a prefix or none."""
    if match := _OBJECT.search(text):
        with suppress(ValueError, RecursionError):
            return dict(json.JSONDecoder().raw_decode(match[0])[0])
    return None


def _listed_rows(text: str) -> list[tuple[LogLine, Row]]:
    rows, decoder, number, counted = [], json.JSONDecoder(), 1, 0
    opening, between = re.search(r"\[\s*(?=\{)", text), re.compile(r"\s*,\s*(?=\{)")
    while opening:
        try:
            row, end = decoder.raw_decode(text, opening.end())
        except (ValueError, RecursionError):
            break
        number, counted = number + text.count("\n", counted, opening.end()), opening.end()
        rows.append((LogLine(number, json.dumps(row)), row))
        opening = between.match(text, end)
    return rows


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        return json.detect_encoding(file.read(4))
