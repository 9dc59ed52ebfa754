"""Output that can neither stall nor end a sweep, whatever becomes of the terminal."""

import io
import json
import os
import queue
import re
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sweeper.base.text import printable

_PIPED_WIDTH = 10_000  # a line in a log is better long than wrapped
SUMMARY_WIDTH = 100
GAP, _NARROWEST_WRAP = 2, 16
_WORD = re.compile(r" *(?:`[^`]*`|[^ ])+")  # a command in backticks counts as one
_LEAD = re.compile(r" *(?:[-!] |\[[^]]{6,8}\] )?")  # an indent, a bullet or a time stamp


class _Stream(io.TextIOBase):
    """Writes from a thread, to a descriptor of its own, since 1 and 2 are lent to Ray's log."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = os.dup(descriptor)
        self._is_terminal = os.isatty(descriptor)
        self._pending: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_pending, daemon=True)
        self._writer.start()

    def write(self, text: str) -> int:
        self._pending.put(text)
        return len(text)

    def isatty(self) -> bool:
        return self._is_terminal

    @property
    def is_keeping_up(self) -> bool:
        return self._pending.qsize() < 100

    def width(self) -> int:
        with suppress(OSError):
            return os.get_terminal_size(self._descriptor).columns or 100
        return _PIPED_WIDTH

    def finish(self, patience_s: float | None) -> None:
        self._pending.put(None)
        self._writer.join(patience_s)

    def _write_pending(self) -> None:
        while (text := self._pending.get()) is not None:
            data = text.encode(sys.stdout.encoding or "utf-8", errors="replace")
            with suppress(OSError):  # a closed pipe, or a dropped SSH connection
                while data:
                    data = data[os.write(self._descriptor, data) :]
        os.close(self._descriptor)


class Terminal:
    """Where a command prints. With `--json`, stdout gets the document alone, and text stderr."""

    def __init__(
        self, stdout: _Stream, human: _Stream, as_json: bool, max_width: int = _PIPED_WIDTH
    ) -> None:
        self._stdout, self._human, self.as_json = stdout, human, as_json
        self._max_width = max_width
        self.patience_s: float | None = None  # for a reader that has stalled, at the end
        self.console = Console(
            file=human,  # type: ignore[arg-type]
            width=min(human.width(), max_width),
            markup=False,
            emoji=False,
            highlight=False,
        )

    @property
    def width(self) -> int:
        return self.console.width

    @property
    def is_live(self) -> bool:
        return self._human.isatty() and not self.console.is_dumb_terminal

    def refit(self) -> bool:
        """Follows a resized window. False if drawing now would only pile up."""
        self.console.width = min(self._human.width(), self._max_width)
        return self._human.is_keeping_up

    def json(self, document: object) -> None:
        """Print the command's JSON document, if one was asked for."""
        if self.as_json:
            self._stdout.write(json.dumps(document, indent=2) + "\n")

    def line(self, text: str = "", style: str = "") -> None:
        """Print a line unwrapped, so that it can be copied."""
        self.console.print(Text(printable(text), style), soft_wrap=True)

    def prose(self, text: str, style: str = "") -> None:
        """Print text wrapped between words, so not anything to be copied."""
        for paragraph in printable(text).expandtabs().split("\n"):
            self.line("\n".join(wrapped(paragraph, self.width)), style)

    def labelled(self, to_copy: Mapping[str, str], style: str = "") -> None:
        """Print commands or paths whole: beside their labels or, if one is too long, below them."""
        indent = max(map(len, to_copy), default=0) + 1
        is_beside = all(indent + 1 + cell_len(it) <= self.width for it in to_copy.values())
        for label, text in to_copy.items():
            self.line(
                f"{label + ':':<{indent}} {text}" if is_beside else f"{label}:\n  {text}", style
            )

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Print a table without borders."""
        with self.console.capture() as capture:
            self.console.print(text_table(headings, rows, self.console.width))
        self._human.write("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))


def wrapped(text: str, width: int) -> list[str]:
    """A paragraph's lines, with those after the first set in as far as its bullet reaches."""
    if cell_len(text) <= width:
        return [text]
    lead = _LEAD.match(text)[0]  # type: ignore[index]
    room, lines = max(1, width - len(lead)), [""]
    for word in _WORD.findall(text[len(lead) :]):
        if cell_len(lines[-1] + word) <= room:
            lines[-1] += word
        else:
            lines += chop_cells(word.lstrip(), room)
    first, *others = [line for line in lines if line] or [""]
    return [lead + first, *(" " * len(lead) + line for line in others)]


def text_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], width: int = _PIPED_WIDTH
) -> Table:
    """A table whose last column alone wraps, unless the others leave it too little of `width`."""
    *firsts, last = (max(map(len, column)) for column in zip_longest(headings, *rows, fillvalue=""))
    is_tight = sum(firsts) + GAP * len(firsts) + min(last, _NARROWEST_WRAP) > width
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings, start=1):
        wraps = is_tight or index == len(headings)
        table.add_column(Text(printable(heading)), no_wrap=not wraps, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


@contextmanager
def terminal(as_json: bool, max_width: int = _PIPED_WIDTH) -> Iterator[Terminal]:
    """The `Terminal` of one command. What is still to be written is flushed on leaving."""
    stdout = _Stream(1)
    human = _Stream(2) if as_json else stdout
    original = os.dup(1)
    if as_json:
        os.dup2(2, 1)  # so that a task's `print` cannot spoil the document
    out = Terminal(stdout, human, as_json, max_width)
    try:
        yield out
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
        for stream in {stdout, human}:
            stream.finish(out.patience_s)


def summary_terminal(as_json: bool) -> AbstractContextManager[Terminal]:
    """The `terminal` of a command that tells of a sweep, which fits 100 columns even in a log."""
    return terminal(as_json, SUMMARY_WIDTH)
