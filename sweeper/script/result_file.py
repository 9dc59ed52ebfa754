"""Following a JSON, JSON Lines or CSV file while a program writes it."""

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any


class ResultFile:
    """Follows the files that match a pattern. It gives each row once, and none from before."""

    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder, self._pattern = folder, pattern
        self._followed: dict[Path, _Followed] = {}
        self.columns: dict[str, None] = {}
        for _ in self.new_rows(is_last=True):
            pass

    @property
    def exists(self) -> bool:
        return bool(self._followed)

    def new_rows(self, is_last: bool = False) -> Iterator[dict[str, Any]]:
        """The rows written since the last call. With `is_last`, also one without its line feed."""
        for path in sorted(self._folder.glob(self._pattern)):
            with suppress(OSError):
                for row in self._followed.setdefault(path, _Followed(path)).new_rows(is_last):
                    self.columns |= dict.fromkeys(row)
                    yield row


class _Followed:
    """How far one file has been read."""

    def __init__(self, path: Path) -> None:
        self._path, self._first_line = path, b""
        self._offset = self._lines_given = 0
        self._document, self._rows_given = b"", dict[tuple[str, int], str]()

    def new_rows(self, is_last: bool) -> Iterator[dict[str, Any]]:
        if self._path.suffix.lower() == ".json" and not self._has_json_lines():
            return self._changed_rows()
        return self._added_rows(is_last)

    def _has_json_lines(self) -> bool:
        """Whether its first line is one plain row, or has others after it."""
        with self._path.open("rb") as file, suppress(ValueError, RecursionError):
            first = json.loads(file.readline().strip() or file.readline())
            return bool(file.read(64).strip()) or [*_parts_of(first).values()] == [first]
        return self._offset > 0

    def _changed_rows(self) -> Iterator[dict[str, Any]]:
        """A document is written anew each time, and is no JSON until it is whole."""
        if (content := self._path.read_bytes()) == self._document:
            return
        self._document = content
        with suppress(ValueError, RecursionError):
            for place, row in _parts_of(json.loads(content)).items():
                if self._rows_given.get(place) != repr(row):  # as NaN equals nothing
                    self._rows_given[place] = repr(row)
                    yield row

    def _added_rows(self, is_last: bool) -> Iterator[dict[str, Any]]:
        with self._path.open("rb") as file:
            first_line, skipped = file.readline(), 0
            if not first_line.endswith(b"\n") and not is_last:
                return  # it is being written, perhaps anew
            if first_line != self._first_line or self._path.stat().st_size < self._offset:
                # A logger that gains a column writes all rows again; anything else is a new file.
                is_wider = len(first_line) > len(self._first_line) and not _is_json(first_line)
                self._lines_given = skipped = self._lines_given if is_wider else 0
                self._offset, self._first_line = 0, first_line
            file.seek(self._offset)
            lines = file.readlines()
        if lines and not lines[-1].endswith(b"\n") and not is_last:
            lines.pop()
        if len(lines) < skipped:
            self._first_line = b""  # the rest is still to come
            return
        is_at_start, self._offset = not self._offset, self._offset + sum(map(len, lines))
        self._lines_given += len(lines) - skipped
        headings = 1 if is_at_start and not _is_json(first_line) else 0
        yield from rows_of(first_line, lines[skipped or headings :])


def read_rows(path: Path) -> list[dict[str, Any]]:
    """All the rows of a finished file."""
    return list(_Followed(path).new_rows(is_last=True))


def _parts_of(document: Any) -> dict[tuple[str, int], dict[str, Any]]:
    """The rows of a JSON document: its lists of rows, its lists of numbers, and then the rest."""
    entries = document if isinstance(document, dict) else {"": document}
    lists = {name: it for name, it in entries.items() if isinstance(it, list)}
    columns = {name: it for name, it in lists.items() if it and isinstance(it[0], int | float)}
    rows = {
        (name, at): row
        for name, items in lists.items()
        for at, row in enumerate(items)
        if isinstance(row, dict)
    }
    for at, cells in enumerate(zip_longest(*columns.values())):
        rows["columns", at] = dict(zip(columns, cells, strict=True))
    rest = {name: it for name, it in entries.items() if name not in lists}
    return rows | {("", -1): rest}


def rows_of(first_line: bytes, lines: list[bytes]) -> Iterator[dict[str, Any]]:
    """Parses lines as JSON objects or as CSV rows, whichever the file's first line shows."""
    texts = [line.decode("utf-8-sig", "replace").strip() for line in (first_line, *lines)]
    if _is_json(first_line):
        for text in texts[1:]:
            with suppress(ValueError):  # such as half a line of a run that was killed
                if isinstance(row := json.loads(text), dict):
                    yield row
        return
    delimiter = max(",;\t", key=texts[0].count)
    with suppress(csv.Error):
        table = csv.reader(texts, delimiter=delimiter)
        headings, *rows = ([cell.strip() for cell in row] for row in table)
        yield from (dict(zip(headings, row, strict=False)) for row in rows if row != headings)


def _is_json(line: bytes) -> bool:
    return line.lstrip(b"\xef\xbb\xbf \t").startswith(b"{")
