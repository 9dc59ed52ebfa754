"""Parsing a line into a video's name and what follows it."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.data.layouts.names import SPLIT_NAMES
from sweeper.data.layouts.table import MAX_BYTES
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.video import VIDEO_SUFFIXES

_FILE = rf".+?(?:{'|'.join(map(re.escape, sorted(VIDEO_SUFFIXES)))})"
_NUMBER = r"(-?[0-9]{1,9})(?:\.0+)?"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_NUMBER}[\s,;]+(?P<numbers>{_NUMBER})[\s,;]+(?P<path>{_FILE})",  # ARID's
        rf"(?P<path>{_FILE})(?P<numbers>(?:[\s,;]+{_NUMBER})*)",
        rf"(?P<path>{_FILE})[\s,;]+(?P<label>.+)",
        r"(?P<path>[^\t,;]+)[\t,;]\s*(?P<label>[^\W\d][^\t,;]*)",
        rf"(?P<path>.+?)(?P<numbers>(?:[\s,;]+{_NUMBER}){{0,99}})",
    )
]
_HEAD_BYTES, _LONGEST_LINE = 2**20, 1000


class Line(NamedTuple):
    """One line. After the path come `numbers`, a class's name as `label`, or nothing."""

    where: str
    path: str
    numbers: tuple[int, ...]
    label: str | None

    def error(self, message: str) -> BadInputError:
        return BadInputError(f"{self.where}: {message}")

    @property
    def has_more_columns(self) -> bool:
        """Whether the label is really several values, which only a header could explain."""
        label = self.label or ""
        words = label.lower().split()
        has_number = any(re.fullmatch("[0-9.:]+", word) for word in words)
        return has_number or bool(re.search("[\t,;]", label)) or label.lower() in SPLIT_NAMES


def read_lines(file: DataFile) -> list[Line]:
    """All of a list's lines, but for comments and empty ones."""
    return _parse(read_text(file.path, MAX_BYTES), file)


def first_lines(file: DataFile) -> list[Line]:
    """The start of any file, read as a list."""
    with suppress(OSError), file.path.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
        return _parse(head.decode(json.detect_encoding(head), "replace"), file)
    return []


def _parse(text: str, file: DataFile) -> list[Line]:
    lines = []
    for number, written in enumerate(text.splitlines(), 1):
        line = written[:_LONGEST_LINE].replace('"', "").strip(" \t,;\ufeff\u00a0\x1a")
        # Some of HMDB51's videos start with #.
        if line and not line.startswith(("# ", "##", "```")):
            parts = next(filter(None, (form.fullmatch(line) for form in _FORMS))).groupdict()
            numbers = tuple(map(int, re.findall(_NUMBER, parts.get("numbers", ""))))
            path = parts["path"].strip().replace("\\", "/")
            lines.append(Line(f"{file.path}, line {number}", path, numbers, parts.get("label")))
    return lines
