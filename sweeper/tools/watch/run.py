"""Diagnosing any program: one that we start, and see inside if we can, or one that is running."""

import os
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.units import format_duration
from sweeper.config.knobs import KnobValues
from sweeper.config.secrets import shown_arguments
from sweeper.script.kept_files import keeping_files, trying_out
from sweeper.system.memory import kernel_oom_kills
from sweeper.system.processes import stop_requests
from sweeper.system.procfs import TORCH_WORKER, ProcessTree, arguments_of, ids_in, read_stat
from sweeper.tools.watch import floor, remedies
from sweeper.tools.watch.inside import Inside
from sweeper.tools.watch.program import Launch, Program
from sweeper.tools.watch.remedies import Cures
from sweeper.tools.watch.running import Run, record, running
from sweeper.tools.watch.sources import checked, sources_of
from sweeper.tools.watch.use import LEAST_STEADY_S, ProgramUse, Recording, program_use
from sweeper.tools.watch.words import ending
from sweeper.workload.observer import Observer

DEFAULT_BUDGET_S = 120.0
_LEAST_WATCHED = 0.35  # of the budget
_DRY_RUN_S = 8.0
_FAILED_START_S = 30.0


def watch_command(
    program: Program,
    observer: Observer,
    *,
    tries: Sequence[str] = (),
    budget_s: float | None = None,
    max_ram_bytes: int | None = None,
) -> tuple[ProgramUse, Cures]:
    """Watches a run of it, and in what is left of the budget times its floor and its remedies."""
    budget_s, asked = _checked(budget_s), [program.change_from(text) for text in tries]
    with stop_requests() as stop, keeping_files(program.folder, observer.note), ExitStack() as held:
        watcher = _Watcher(program, asked, budget_s, stop, observer)
        with program.launch() as launch:
            use = watcher.first_run(launch, max_ram_bytes)
        if (inside := use.inside) is None or use.recording.exit_code:
            return use, Cures(remedies.not_timed(program, asked, "its own run could not be timed"))
        if use.recording.ending == "ended":
            # What a finished run has saved is now the user's too. Further runs are cut short.
            held.enter_context(trying_out(program.folder, observer.note)).cut_since = 0.0
            use = replace(use, inside=(inside := watcher.with_floor_of_new_run(inside)))
        sources = sources_of(inside, launch.arguments, program.folder)
        deadline = watcher.deadline - (_DRY_RUN_S if sources and sources.prepare else 0.0)
        timer = remedies.Timer(program, use, watcher.startup_s, stop, observer)
        attempts = timer.attempts(asked, deadline)
        if sources and sources.prepare and not stop.is_set():
            sources = checked(sources, watcher.deadline - time.monotonic())
        if stop.is_set():
            use = replace(use, recording=replace(use.recording, ending="interrupted"))
        return use, Cures(attempts, sources)


class _Watcher:
    """Runs the command as it is, and leaves time for what is to follow."""

    def __init__(
        self,
        program: Program,
        asked: Sequence[KnobValues],
        budget_s: float,
        stop: threading.Event,
        observer: Observer,
    ) -> None:
        self._program, self._stop, self._observer = program, stop, observer
        self._changes = len(asked) + min(len(program.roles), remedies.MOST_IDEAS)
        self._budget_s, self.deadline = budget_s, time.monotonic() + budget_s
        self.startup_s = 0.0  # until its first batch is asked for

    def first_run(self, launch: Launch, max_ram_bytes: int | None) -> ProgramUse:
        """Watches it on our own standard streams. If it lasts, a replay ends it."""
        kills = kernel_oom_kills()
        with running(launch) as run:
            self._observer.note(
                f"Watching process {run.process.pid} for up to {format_duration(self._budget_s)}, "
                "then stopping it. Ctrl-C gives the verdict sooner."
            )
            command, left_s = shown_arguments(launch.arguments), self.deadline - time.monotonic()
            watch = record(command, run.tree, left_s, self._stop, lambda: self._has_enough(run))
            run.reader.read()
            inside, obstacle = run.reader.inside(), run.reader.obstacle
            if inside:
                self.startup_s = _startup_s(run)
                if watch.ending == "ended":
                    inside = replace(inside, no_floor="it ended with an error")
                else:
                    inside = self._with_floor(run, inside)
                    if inside.no_floor and run.process.poll() == 0:
                        watch = replace(watch, ending="ended")
        watch = replace(watch, was_started=True, max_ram_bytes=max_ram_bytes)
        if watch.ending == "ended":
            exit_code = run.process.returncode
            was_oom_killed = exit_code != 0 and kernel_oom_kills() > kills
            watch = replace(watch, exit_code=exit_code, was_oom_killed=was_oom_killed)
        is_early = (
            not run.reader.hook.training and time.monotonic() - run.started_at < _FAILED_START_S
        )
        if (watch.exit_code or 0) > 0 and is_early and not watch.was_oom_killed:
            raise _failure(watch)  # its imports would pass for a leak
        return _judged(watch, inside, obstacle)

    def with_floor_of_new_run(self, inside: Inside) -> Inside:
        """For a command that has ended by itself."""
        with (
            self._program.launch({}) as launch,
            running(launch, subprocess.DEVNULL, only_times=True) as run,
        ):
            return self._with_floor(run, inside, is_new=True)

    def _with_floor(self, run: Run, inside: Inside, is_new: bool = False) -> Inside:
        if not self._stop.is_set() and time.monotonic() < self.deadline:
            self._observer.note(
                f"{'Starting it again, to time' if is_new else 'Now timing'} its steps on one "
                "replayed batch. Meanwhile it can print nothing and write no file."
            )
        try:
            floor_s = floor.measure(run, inside, self.deadline, self._stop, is_new)
        except floor.NoFloorError as error:
            return replace(inside, no_floor=str(error))
        return replace(inside, floor_s=floor_s, no_floor=None)

    def _has_enough(self, run: Run) -> bool:
        run.reader.read()
        left_s = self.deadline - time.monotonic()
        if left_s > (1 - _LEAST_WATCHED) * self._budget_s or not (inside := run.reader.inside()):
            return False
        if not remedies.is_well_timed(inside.training.pace):
            return left_s <= floor.replay_s(inside)
        changes_s = self._changes * remedies.attempt_s(_startup_s(run), inside.training.pace)
        dry_run_s = _DRY_RUN_S if inside.training.files and inside.loads_notably else 0.0
        return left_s <= floor.wait_s(inside) + floor.replay_s(inside) + changes_s + dry_run_s


def _startup_s(run: Run) -> float:
    return run.reader.hook.training[0].started_at - run.started_at


def watch_process(
    pid: int, observer: Observer, *, budget_s: float | None = None, max_ram_bytes: int | None = None
) -> ProgramUse:
    """Watches it and its descendants, none of which is ever signalled."""
    budget_s = _checked(budget_s)
    stat = read_stat(pid) if pid in ids_in("") and pid != os.getpid() else None
    if stat is None or stat.has_ended:
        raise BadInputError(
            f"--pid {pid}: no such process is running here. `ps -ef` lists them; inside a "
            "container they have other numbers than on the host."
        )
    command = shown_arguments(arguments_of(pid))
    if stat.name == TORCH_WORKER:
        raise BadInputError(f"--pid {pid} is a loader's worker. Pass its parent, {stat.parent}.")
    with stop_requests() as stop:
        observer.note(
            f"Watching process {pid} ({stat.name}) for {format_duration(budget_s)}. Ctrl-C gives "
            "the verdict sooner, and leaves it running."
        )
        watch = record(command, ProcessTree(pid, owns_session=False), budget_s, stop)
    return _judged(replace(watch, max_ram_bytes=max_ram_bytes))


def _checked(budget_s: float | None) -> float:
    if budget_s is not None and budget_s < 2 * LEAST_STEADY_S:
        raise BadInputError(f"--budget: watching takes at least {2 * LEAST_STEADY_S:g}s.")
    return budget_s or DEFAULT_BUDGET_S


def _judged(
    watch: Recording, inside: Inside | None = None, obstacle: str | None = None
) -> ProgramUse:
    if use := program_use(watch):
        return replace(use, inside=inside, obstacle=obstacle)
    if inside and not watch.exit_code:
        return ProgramUse(watch, 0.0, (), None, None, is_private=False, inside=inside)
    if watch.ending == "interrupted":
        raise KeyboardInterrupt
    raise _failure(watch)


def _failure(watch: Recording) -> SweeperError:
    seen = format_duration(watch.snapshots[-1].time_s if watch.snapshots else 0.0)
    killed = " The kernel killed it for want of host RAM." if watch.was_oom_killed else ""
    if watch.exit_code:
        return SweeperError(
            f"the command failed with exit code {watch.exit_code} after {seen}.{killed}"
        )
    hint = (
        "Raise --budget."
        if watch.ending == "budget"
        else "It must keep running, in the foreground."
    )
    return SweeperError(
        f"{seen} gave too little after start-up for a verdict. {ending(watch)}{killed} {hint}"
    )
