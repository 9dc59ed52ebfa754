"""Chooses changes to a command's knobs, and times each in a short run of its own."""

import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

from sweeper.base.errors import SweeperError
from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.secrets import masked
from sweeper.system.cores import usable_cores
from sweeper.tools.watch.inside import Inside
from sweeper.tools.watch.pace import Pace
from sweeper.tools.watch.program import Program
from sweeper.tools.watch.running import Run, running
from sweeper.tools.watch.sources import Sources
from sweeper.tools.watch.use import ProgramUse
from sweeper.tools.watch.verdict import program_bottleneck
from sweeper.workload.observer import Observer

MOST_IDEAS = 3
LEAST_GAIN = 1.15  # two runs of one command differ by this much
_TIMED_S, _TIMED_STEPS, _WARM_UP_STEPS = 5.0, 6, 3
_POLL_S, _STOPPING_S = 0.2, 1.0
_SMALLER, _STRIDE = 0.75, 32  # most networks need a multiple of their stride
_LAST_WORDS_BYTES, _WIDEST_REASON = 4096, 200


@dataclass(frozen=True)
class Attempt:
    """A change, with its time. With neither that nor a failure, the budget did not reach it."""

    knobs: KnobValues
    arguments: str  # as the user would type it
    may_change_accuracy: bool
    epoch_time_s: float | None = None
    speedup: float | None = None
    failure: str | None = None  # to follow "because"


@dataclass(frozen=True)
class Cures:
    """What was tried on a command, and whether a smaller copy of its data would help."""

    attempts: tuple[Attempt, ...] = ()
    sources: Sources | None = None

    @property
    def remedies(self) -> list[Attempt]:
        """The changes that helped by more than the noise, best first."""
        helpful = (it for it in self.attempts if it.speedup and it.speedup >= LEAST_GAIN)
        return sorted(helpful, key=lambda it: it.epoch_time_s or 0.0)

    @property
    def no_help(self) -> list[Attempt]:
        return [it for it in self.attempts if it.speedup and it.speedup < LEAST_GAIN]

    @property
    def not_measured(self) -> list[Attempt]:
        return [it for it in self.attempts if not it.speedup]


NO_CURES = Cures()


def is_well_timed(pace: Pace) -> bool:
    """Whether enough steps have been timed to compare it with another."""
    return pace.timed_s >= _TIMED_S and pace.timed_steps >= _TIMED_STEPS


def attempt_s(startup_s: float, pace: Pace) -> float:
    """About how long it takes to time a change that does not help."""
    step_s = pace.time_s / pace.steps
    timed_s = _WARM_UP_STEPS * step_s + max(_TIMED_S, _TIMED_STEPS * step_s)
    return startup_s + pace.start_s + timed_s + _STOPPING_S


def not_timed(program: Program, changes: Sequence[KnobValues], why: str) -> tuple[Attempt, ...]:
    """The changes that the user asked for, where none can be timed."""
    return tuple(replace(_untimed(program, change), failure=why) for change in changes)


def ideas(program: Program, use: ProgramUse, inside: Inside) -> Iterator[KnobValues]:
    """The changes that the command has a knob for, the likeliest first."""
    view, wanted = inside.training, dict[str, KnobValue]()
    cores = int(use.host.cores) if use.host else len(usable_cores())
    cores = max(1, cores // max(1, len(use.gpus)))  # each rank has workers of its own
    if inside.loads_notably and view.workers < cores:
        wanted["workers"] = cores
    elif inside.is_loader_bound and program_bottleneck(use) in ("waiting_workers", "storage"):
        wanted["workers"] = 2 * view.workers
    if use.gpus and program.amp_on and not inside.is_loader_bound:
        wanted["amp"] = program.amp_on
    size = program.value_of("image_size") or (view.input_size and max(view.input_size))
    if isinstance(size, int) and size >= 2 * _STRIDE:
        wanted["image_size"] = int(_SMALLER * size / _STRIDE) * _STRIDE
    batch_size = program.value_of("batch_size") or view.batch_size
    if isinstance(batch_size, int) and batch_size > 0 and not inside.is_loader_bound:
        wanted["batch_size"] = 2 * batch_size
    for role, value in wanted.items():
        has_effect = role in program.roles and (use.gpus or role not in program.needs_gpu)
        if has_effect and program.value_of(role) != value:
            yield {program.roles[role]: value}


@dataclass(frozen=True)
class Timer:
    """Times changes against the run that was watched. `startup_s` is what that took to begin."""

    program: Program
    use: ProgramUse
    startup_s: float
    stop: threading.Event
    observer: Observer

    def attempts(self, asked: Sequence[KnobValues], deadline: float) -> tuple[Attempt, ...]:
        """The user's changes, then ours, as far as there is time."""
        assert self.use.inside is not None
        pace, attempts = self.use.inside.training.pace, []
        ours = [it for it in ideas(self.program, self.use, self.use.inside) if it not in asked]
        changes = [*asked, *ours[:MOST_IDEAS]]
        for done, change in enumerate(changes):
            attempt, left_s = _untimed(self.program, change), deadline - time.monotonic()
            if self.stop.is_set():
                attempt = replace(attempt, failure="it was interrupted")
            elif left_s > self.startup_s + pace.start_s + 2 * _STOPPING_S:
                self.observer.note(f"Timing it with {attempt.arguments}.")
                # One that hangs must leave time for the others.
                share_s = max(left_s / (len(changes) - done), 2 * attempt_s(self.startup_s, pace))
                attempt = self._timed(attempt, pace, min(share_s, left_s) - _STOPPING_S)
            attempts.append(attempt)
        return tuple(attempts)

    def _timed(self, attempt: Attempt, before: Pace, limit_s: float) -> Attempt:
        deadline = time.monotonic() + limit_s
        try:
            with tempfile.TemporaryFile() as log, self.program.launch(attempt.knobs) as launch:
                with running(launch, log, only_times=True) as run:
                    pace, exit_code = self._follow(run, deadline), run.process.poll()
                if exit_code:
                    last_line = masked(_last_line(log), launch.secrets)[:_WIDEST_REASON]
                    raise SweeperError(f"it exited with code {exit_code} ({last_line})")
        except SweeperError as error:
            return replace(attempt, failure=str(error).rstrip("."))
        if pace is None:
            return replace(attempt, failure=run.reader.obstacle if exit_code == 0 else None)
        return replace(attempt, epoch_time_s=pace.time_s, speedup=before.time_s / pace.time_s)

    def _follow(self, run: Run, deadline: float) -> Pace | None:
        while True:
            is_over = self.stop.wait(_POLL_S) or run.process.poll() is not None
            run.reader.read()
            pace = run.reader.pace()
            if is_over or time.monotonic() > deadline or (pace and is_well_timed(pace)):
                return pace


def _untimed(program: Program, change: KnobValues) -> Attempt:
    return Attempt(change, program.as_arguments(change), program.may_change_accuracy(change))


def _last_line(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, 2) - _LAST_WORDS_BYTES))
    lines = [line.strip() for line in log.read().decode(errors="replace").splitlines()]
    errors = [line for line in lines if "error" in line.lower()]
    return next(filter(None, reversed(errors or lines)), "it printed nothing")
