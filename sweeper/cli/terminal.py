"""Output that can neither stall nor end a sweep, whatever becomes of the terminal."""

import io
import json
import os
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest

from rich.console import Console
from rich.table import Table
from rich.text import Text

from sweeper.base.text import printable

_PIPED_WIDTH = 10_000  # a line in a log is better long than wrapped
_GAP, _NARROWEST_WRAP = 2, 16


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

    def __init__(self, stdout: _Stream, human: _Stream, as_json: bool) -> None:
        self._stdout, self._human, self.as_json = stdout, human, as_json
        self.patience_s: float | None = None  # for a reader that has stalled, at the end
        self.console = Console(
            file=human,  # type: ignore[arg-type]
            width=human.width(),
            markup=False,
            emoji=False,
            highlight=False,
        )

    @property
    def is_live(self) -> bool:
        return self._human.isatty() and not self.console.is_dumb_terminal

    def refit(self) -> bool:
        """Follows a resized window. False if drawing now would only pile up."""
        self.console.width = self._human.width()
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
        self.console.print(Text(printable(text), style))

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Print a table without borders."""
        with self.console.capture() as capture:
            self.console.print(text_table(headings, rows, self.console.width))
        self._human.write("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))


def text_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], width: int = _PIPED_WIDTH
) -> Table:
    """A table whose last column alone wraps, unless the others leave it too little of `width`."""
    *firsts, last = (max(map(len, column)) for column in zip_longest(headings, *rows, fillvalue=""))
    is_tight = sum(firsts) + _GAP * len(firsts) + min(last, _NARROWEST_WRAP) > width
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings, start=1):
        wraps = is_tight or index == len(headings)
        table.add_column(Text(printable(heading)), no_wrap=not wraps, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


@contextmanager
def terminal(as_json: bool) -> Iterator[Terminal]:
    """The `Terminal` of one command. What is still to be written is flushed on leaving."""
    stdout = _Stream(1)
    human = _Stream(2) if as_json else stdout
    original = os.dup(1)
    if as_json:
        os.dup2(2, 1)  # so that a task's `print` cannot spoil the document
    out = Terminal(stdout, human, as_json)
    try:
        yield out
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
        for stream in {stdout, human}:
            stream.finish(out.patience_s)
