"""A spec's entries, each with the place where it is written, so that one can be changed alone."""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError

MAX_DEPTH = 32
LINE_END = re.compile(r"\r\n|\r|\n")
CURLY_QUOTES = "\u2018\u2019\u201c\u201d"
# What web pages put in. One character for one, so that offsets still hold.
PASTED = str.maketrans({"\u00a0": " ", "\u200b": " ", "\x1a": " ", "\u2212": "-"})

Value = bool | int | float | str | list[int]


@dataclass(frozen=True)
class SpecEntry:
    """A key with its value or its children, and their offsets in the text."""

    name: str  # an item of a list is named by its index
    name_start: int
    start: int  # of the value
    end: int
    text: str | None = None  # None for a block, a list or an empty value
    children: tuple["SpecEntry", ...] = ()

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, str]]:
        """Every value below, by its dotted key."""
        for child in self.children:
            if child.text is not None:
                yield prefix + child.name, child.text
            yield from child.leaves(f"{prefix}{child.name}.")


class Lines:
    """Finds the line, indentation and line end at an offset in a text."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        self._starts = [0, *(it.end() for it in LINE_END.finditer(text))]
        self.ending = found[0] if (found := LINE_END.search(text)) else "\n"

    def number(self, offset: int) -> int:
        return bisect.bisect_right(self._starts, offset)

    def before(self, offset: int) -> str:
        """What stands on the line before `offset`."""
        return self._text[self._starts[self.number(offset) - 1] : offset]

    def indent(self, offset: int) -> str:
        before = self.before(offset)
        return before[: len(before) - len(before.lstrip(" \t\u00a0"))].replace("\u00a0", " ")

    def end(self, offset: int) -> int:
        return found.start() if (found := LINE_END.search(self._text, offset)) else len(self._text)

    def error(self, offset: int, message: str) -> BadInputError:
        return BadInputError(f"{self._path}, line {self.number(offset)}: {message}")


def bool_text(value: bool, old: str) -> str:
    """`true` or `false`, in the letter case of the text that it replaces."""
    return str(value) if old[:1].isupper() else str(value).lower()
