"""A running program whose output is read as it comes."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
import tty
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from sweeper.script.lines import LineSplitter, OutputLine
from sweeper.system.processes import descendants, kill_all

_COLUMNS = 400  # so that no progress bar cuts its metrics off
_QUIET_S, _LAST_WORDS_S = 0.1, 2.0


class TerminalProcess:
    """A program on a pseudo-terminal, since almost any holds its lines back from a pipe."""

    def __init__(self, arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._output, terminal = pty.openpty()
        tty.setraw(terminal)
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 50, _COLUMNS, 0, 0))
        try:
            self._process = subprocess.Popen(
                arguments,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=terminal,
                stderr=terminal,
                process_group=0,  # for a script that signals its own group
            )
        finally:
            os.close(terminal)
        self._splitter, self._exited_at = LineSplitter(), 0.0
        self.exit_code: int | None = None  # set once all its output has been given

    def read(self, timeout_s: float) -> list[OutputLine] | None:
        """The lines that arrive within `timeout_s`; None if it has written nothing."""
        chunk = self._next_chunk(_QUIET_S if self._exited_at else timeout_s)
        lines = list(self._splitter.split(chunk)) if chunk else []
        if self._exited_at and (not chunk or time.monotonic() - self._exited_at > _LAST_WORDS_S):
            # Whatever it has left running may hold the terminal open for good.
            self.end()
            return [*lines, *self._splitter.split(b"")]
        if not self._exited_at and self._process.poll() is not None:
            self._exited_at = time.monotonic()
        return lines if chunk else None

    def end(self) -> bool:
        """Kills it and all that it started. False if it lives on, as what `sudo` starts does."""
        if self.exit_code is None:
            kill_all(descendants(psutil.Process()))
            os.close(self._output)
            try:
                self.exit_code = self._process.wait(_LAST_WORDS_S)
            except subprocess.TimeoutExpired:
                return False
        return True

    def _next_chunk(self, timeout_s: float) -> bytes:
        if not select.select([self._output], [], [], timeout_s)[0]:
            return b""
        try:
            return os.read(self._output, 2**16)
        except OSError:  # the terminal's other end is closed
            time.sleep(0.01)
            return b""
