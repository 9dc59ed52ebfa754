"""Splits a program's terminal output into lines, and keeps a log of bounded size."""

import codecs
import re
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TextIO

from sweeper.config.secrets import masked

_LONGEST_LINE = 8192
_BREAK = re.compile(r"(\r*\n|\r|\x08+)")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|.)")
_FULL = re.compile(r"\b100%|(?<![\d.])(\d+)/\1(?![\d.])(?=.{0,3}[\[━])")
_HEAD_CHARACTERS, _TAIL_LINES = 8 * 2**20, 500
_REDRAW_INTERVAL_S = 30.0


@dataclass(frozen=True)
class OutputLine:
    """A line of output, without escape sequences."""

    text: str
    is_redrawn: bool = False  # as a progress bar is, whose metrics may still be the last epoch's
    ends_bar: bool = False  # a line feed follows its last state


class LineSplitter:
    """Cuts chunks of bytes into lines, at line feeds and wherever a progress bar is redrawn."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished, self._follows_return = "", False

    def split(self, chunk: bytes) -> Iterator[OutputLine]:
        """The lines that this chunk completes. An empty chunk ends the output."""
        text = self._unfinished + self._decoder.decode(chunk, final=not chunk)
        whole = text.rstrip("\r") if chunk else text + "\n"  # a line feed may follow a return
        *parts, rest = _BREAK.split(whole)
        self._unfinished = _shortened(rest) + text[len(whole) :][-1:]
        for part, ending in zip(parts[::2], parts[1::2], strict=True):
            is_return = not ending.endswith("\n")
            if clean := _ESCAPE.sub("", _shortened(part)).rstrip():
                # A bar within another goes down a line and up again at each redraw.
                ends_bar = self._follows_return and not (is_return or part.endswith("\x1b[A"))
                yield OutputLine(clean, is_return or self._follows_return, ends_bar)
            self._follows_return = is_return


class Transcript:
    """Writes output to a log: the start and end of a flood, and each finished bar."""

    def __init__(self, log: TextIO, secrets: Collection[str] = ()) -> None:
        self._log, self._secrets, self._room = log, secrets, _HEAD_CHARACTERS
        self._drawn_at, self._bar, self._left_out = float("-inf"), "", 0
        self.tail = deque[str](maxlen=_TAIL_LINES)

    def add(self, line: OutputLine, now: float) -> None:
        if (full := _FULL.search(self._bar)) and not line.text.startswith(self._bar[: full.end()]):
            self._write_bar()  # a finished bar, which the next is drawn over
        if line.is_redrawn and now - self._drawn_at < _REDRAW_INTERVAL_S and not line.ends_bar:
            self._bar = line.text
            return
        if line.is_redrawn:
            self._drawn_at, self._bar = now, ""
        self._write_bar()
        self._write(line.text)

    def flush(self) -> None:
        self._log.flush()

    def close(self) -> None:
        self._write_bar()
        if self._left_out:
            kept = list(self.tail)[-self._left_out :]
            self._log.write(f"[{self._left_out - len(kept):,} lines are left out]\n")
            self._log.writelines(f"{text}\n" for text in kept)
        self.flush()

    def _write_bar(self) -> None:
        if self._bar:
            self._write(self._bar)
            self._bar = ""

    def _write(self, text: str) -> None:
        text = masked(text, self._secrets)
        self.tail.append(text)
        if self._room > 0:
            self._room -= self._log.write(f"{text}\n")
        else:
            self._left_out += 1


def _shortened(text: str) -> str:
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[: half - 1]}…{text[-half:]}"
