"""One run of a program, read from its output and its result file as it goes."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from sweeper.base.text import printable, some_of
from sweeper.script.cleanup import clean_up
from sweeper.script.epochs import EpochLog
from sweeper.script.invocation import Invocation
from sweeper.script.lines import Line, Transcript
from sweeper.script.metrics import Metrics, MetricsReader
from sweeper.script.pace import EpochTime, StepLog, epoch_times
from sweeper.script.process import Program
from sweeper.script.result_file import ResultFile

_POLL_S, _FILE_INTERVAL_S, _CHECK_INTERVAL_S = 0.05, 0.05, 0.02
_FIRST_EPOCH_FILE = ".sweeper-first-epoch"  # a resumed run no longer shows how it counts


class Watcher:
    def __init__(
        self, invocation: Invocation, done: int, log: TextIO, on_life: Callable[[], None]
    ) -> None:
        """`done` epochs were trained before. `on_life` is called at any output."""
        command, self._invocation, self._on_life = invocation.command, invocation, on_life
        self._reader = MetricsReader(command.results, command.metric_name)
        self._done, self._log, self._numbering = done, log, invocation.trial_dir / _FIRST_EPOCH_FILE
        self.log = EpochLog(command.results, command.goal != "none", done, _read(self._numbering))
        self.steps, self.tail = StepLog(), list[str]()
        self.started_at = time.monotonic()
        pattern = command.results.file
        self._file = ResultFile(invocation.trial_dir, pattern) if pattern else None

    def run(
        self,
        arguments: Sequence[str],
        has_enough: Callable[[], bool] = lambda: False,
        on_figures: Callable[[Metrics], None] | None = None,
    ) -> int | None:
        """The exit code, or None if it was ended for having shown enough.

        What it reports is taken for its training, unless it goes to `on_figures`.
        """
        invocation, take = self._invocation, on_figures or self._take
        transcript = Transcript(self._log, invocation.secret_values)
        self.started_at = self.started_at if on_figures else time.monotonic()
        program = Program(
            invocation.filled(arguments), invocation.command.folder, invocation.environment()
        )
        file_read_at = checked_at = 0.0
        try:
            while program.exit_code is None:
                lines, now = program.read(_POLL_S), time.monotonic()
                found = [
                    it for line in lines or () for it in self._read_line(transcript, line, now)
                ]
                is_over = program.exit_code is not None
                if self._file and (is_over or now - file_read_at > _FILE_INTERVAL_S):
                    rows, file_read_at = self._file.new_rows(is_over), now
                    found += filter(None, map(self._reader.of_row, rows))
                for figures in found:
                    take(figures)
                if lines is not None or found:
                    self._on_life()
                if not is_over and now - checked_at > _CHECK_INTERVAL_S:
                    transcript.flush()
                    if has_enough():
                        return None
                    checked_at = now
            return program.exit_code
        finally:
            if not program.end() and invocation.command.cleanup:
                print(clean_up(invocation), file=self._log)
            transcript.close()
            self.tail = list(transcript.tail)

    def times(self) -> list[EpochTime]:
        """Of the epochs that are closed."""
        return epoch_times(
            [it for it in self.log.epochs if it.is_closed], self.started_at, self._done
        )

    def expectation(self) -> str:
        """Where results were looked for."""
        results = self._invocation.command.results
        places = [f"a line that matches {pattern}" for pattern in results.patterns]
        if self._file:
            keys = [key for names in results.keys.values() for key in names] or ["epoch", "metric"]
            has = f"has {some_of([*self._file.columns], 12) or 'no rows'}"
            found = has if self._file.exists else "was not written"
            places.append(f"{', '.join(keys)} in {results.file} (which {found})")
        usual = (
            'a line like sweeper: {"epoch": 1, "metric": 0.71}, as there are no results.patterns'
        )
        hint = "; one differs only in upper and lower case" if self.has_near_miss else ""
        return printable((" and ".join(places) or usual) + hint)[:400]

    @property
    def has_near_miss(self) -> bool:
        return self._reader.has_near_miss

    def _read_line(self, transcript: Transcript, line: Line, now: float) -> Iterator[Metrics]:
        transcript.add(line, now)
        return self._reader.of_line(line)

    def _take(self, figures: Metrics) -> None:
        now, first_epoch = time.monotonic(), self.log.first_epoch
        self.log.add(figures, now)
        if figures.source == "line" or not self.log.awaits_first_epoch:
            self.steps.add(figures, now)
        if self.log.first_epoch != first_epoch:
            self._numbering.write_text(str(self.log.first_epoch))


def _read(path: Path) -> int | None:
    try:
        return int(path.read_text())
    except (OSError, ValueError):
        return None
