"""Runs a user's program, and reads its output and its result file as it goes."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TextIO

from sweeper.base.text import printable, some_of
from sweeper.script.cleanup import clean_up
from sweeper.script.durations import EpochTime, StepLog, epoch_times
from sweeper.script.epochs import EpochLog
from sweeper.script.hook import Hook
from sweeper.script.inside import InsideView
from sweeper.script.invocation import Invocation
from sweeper.script.lines import Transcript
from sweeper.script.metrics import Metrics, MetricsReader
from sweeper.script.process import TerminalProcess
from sweeper.script.result_file import ResultFile

_POLL_S, _FILE_INTERVAL_S, _CHECK_INTERVAL_S = 0.05, 0.05, 0.02
_FIRST_EPOCH_FILE = ".sweeper-first-epoch"  # a resumed run no longer shows how it counts


class ScriptRun:
    """One run of a command, and the epochs and steps that it has reported so far."""

    def __init__(
        self,
        invocation: Invocation,
        done: int,
        log: TextIO,
        on_output: Callable[[], None],
        hook: Hook | None = None,
    ) -> None:
        """`done` epochs were trained before. `on_output` is called at any output or batch."""
        command, self._invocation, self._on_output = invocation.command, invocation, on_output
        self.reader = MetricsReader(command.results, command.metric_name)
        self._done, self._log, self._numbering = done, log, invocation.trial_dir / _FIRST_EPOCH_FILE
        first_epoch = None
        with suppress(OSError, ValueError):
            first_epoch = int(self._numbering.read_text())
        self.epoch_log = EpochLog(command.results, command.goal != "none", done, first_epoch)
        self.epochs = self.epoch_log.epochs  # the same list, which grows as the program runs
        self.printed_steps, self.tail = StepLog(), list[str]()
        self._view = InsideView(hook) if hook else None
        self._own_fields: set[str] = set()  # that `sweeper:` lines have given
        self.has_ended = False  # its training, by itself
        self.started_at = time.monotonic()
        pattern = command.results.file
        self._file = ResultFile(invocation.trial_dir, pattern) if pattern else None

    @property
    def obstacle(self) -> str | None:
        """Why the start-up hook sees nothing of use, if it was asked to look."""
        return self._view.hook.obstacle if self._view else None

    @property
    def inside(self) -> InsideView | None:
        """What the start-up hook sees, once it has found the training."""
        return None if self.obstacle else self._view

    @property
    def step_log(self) -> StepLog:
        """The surest steps: those of `sweeper:` lines, then the hook's, then a pattern's."""
        inside = None if "step" in self._own_fields else self.inside
        return inside.step_log if inside else self.printed_steps

    def run(
        self,
        arguments: Sequence[str],
        has_enough: Callable[[], bool] = lambda: False,
        on_metrics: Callable[[Metrics], None] | None = None,
    ) -> int | None:
        """Returns the exit code, or None if it was ended because `has_enough()`.

        What it reports is taken for its training, unless it goes to `on_metrics`.
        """
        invocation, take = self._invocation, on_metrics or self._take
        transcript = Transcript(self._log, invocation.secret_values)
        self.started_at = self.started_at if on_metrics else time.monotonic()
        view, environment = None if on_metrics else self._view, invocation.environment()
        environment = view.hook.environment(environment) if view else environment
        folder = invocation.command.folder
        program = TerminalProcess(invocation.filled(arguments), folder, environment)
        file_read_at = checked_at = 0.0
        try:
            while program.exit_code is None:
                lines, now = program.read(_POLL_S), time.monotonic()
                found: list[Metrics] = []
                for line in lines or ():
                    transcript.add(line, now)
                    found += self.reader.of_line(line)
                is_over = program.exit_code is not None
                if self._file and (is_over or now - file_read_at > _FILE_INTERVAL_S):
                    rows, file_read_at = self._file.new_rows(is_over), now
                    found += filter(None, map(self.reader.of_row, rows))
                for metrics in found:
                    take(metrics)
                # After the lines, so that the pass behind each epoch's line is known.
                has_batches = view is not None and view.update()
                if lines is not None or found or has_batches:
                    self._on_output()
                if not is_over and now - checked_at > _CHECK_INTERVAL_S:
                    transcript.flush()
                    if has_enough():
                        return None
                    checked_at = now
            self.has_ended |= on_metrics is None
            return program.exit_code
        finally:
            if not program.end() and invocation.command.cleanup:
                print(clean_up(invocation), file=self._log)
            transcript.close()
            self.tail = list(transcript.tail)

    def times(self) -> list[EpochTime]:
        """The duration of each closed epoch, by the hook where it has seen the epoch's pass."""
        closed, times = self.epoch_log.closed, self.outside_times()
        if not closed or (inside := self.inside) is None:
            return times
        first = min(self._done, closed[0].number - 1) + 1
        for at, (epoch, outside) in enumerate(zip(closed, times, strict=True)):
            is_own = "epoch_time_s" in self._own_fields and "epoch_time_s" in epoch.values
            own_s = outside.seconds if is_own else None
            seen = inside.epoch_time(epoch.number - first, epoch.ended_at, own_s)
            times[at] = seen or replace(outside, is_steady=outside.is_steady and not inside.epochs)
        return times

    def outside_times(self) -> list[EpochTime]:
        """The duration of each closed epoch, as the program reports it or its lines show."""
        return epoch_times(self.epoch_log.closed, self.started_at, self._done)

    def expectation(self) -> str:
        """Where results are looked for, in words for an error message."""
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
        hint = "; one differs only in upper and lower case" if self.reader.has_near_miss else ""
        return printable((" and ".join(places) or usual) + hint)[:400]

    def _take(self, metrics: Metrics) -> None:
        now, first_epoch = time.monotonic(), self.epoch_log.first_epoch
        self.epoch_log.add(metrics, now)
        if metrics.source == "line" or not self.epoch_log.awaits_first_epoch:
            self.printed_steps.add(metrics, now)
        if metrics.source == "line":
            self._own_fields |= metrics.values.keys()
        if self.epoch_log.first_epoch != first_epoch:
            self._numbering.write_text(str(self.epoch_log.first_epoch))
