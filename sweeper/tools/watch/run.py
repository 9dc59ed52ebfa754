"""Diagnosing any program from outside: one that we start, or one that is running."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.units import format_duration
from sweeper.config.secrets import shown_arguments
from sweeper.script.kept_files import keeping_files
from sweeper.script.outputs import existing_outputs
from sweeper.system.memory import kernel_oom_kills
from sweeper.system.processes import die_with_parent, stop_requests
from sweeper.system.procfs import (
    TORCH_WORKER,
    ProcessTree,
    arguments_of,
    has_signal_handler,
    ids_in,
    read_stat,
)
from sweeper.system.program_sampler import ProgramSampler
from sweeper.system.snapshots import ProgramSnapshot
from sweeper.tools.watch.use import LEAST_STEADY_S, ProgramUse, Recording, WatchEnding, program_use
from sweeper.tools.watch.words import ending
from sweeper.workload.observer import Observer

DEFAULT_BUDGET_S = 120.0
_INTERVAL_S, _MOST_READINGS, _FEWEST_RAM_READINGS = 0.2, 2000, 30
_REST = 20  # times what a snapshot cost, so that watching takes little from the program
_GRACE_S = 10.0


def watch_command(
    arguments: Sequence[str],
    observer: Observer,
    *,
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
    budget_s: float | None = None,
    max_ram_bytes: int | None = None,
) -> ProgramUse:
    """Runs it on our own standard streams, and stops it when the budget is up or at Ctrl-C.

    `environment` is its whole environment; by default, ours.
    """
    budget_s, command = _checked(budget_s), shown_arguments(arguments)
    # A sweep file's command has been checked, and its folder made.
    if folder is None and (output := next(existing_outputs(arguments, Path()), None)):
        raise BadInputError(
            f"{output.option} names {output.path}, which exists, and a run that is cut short "
            "would write over it. Name a new place."
        )
    kills = kernel_oom_kills()
    with stop_requests() as stop, keeping_files(folder or Path.cwd(), observer.note):
        process = _start(arguments, environment, folder)
        tree = ProcessTree(process.pid, owns_session=True)
        try:
            observer.note(
                f"Watching process {process.pid} for {format_duration(budget_s)}, then stopping "
                "it. Ctrl-C gives the verdict sooner."
            )
            watch = _watch(command, tree, budget_s, stop)
        finally:
            _stop(tree)
            exit_code = process.wait()
    watch = replace(watch, was_started=True, max_ram_bytes=max_ram_bytes)
    if watch.ending == "ended":
        was_oom_killed = exit_code != 0 and kernel_oom_kills() > kills
        watch = replace(watch, exit_code=exit_code, was_oom_killed=was_oom_killed)
    return _judged(watch)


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
        watch = _watch(command, ProcessTree(pid, owns_session=False), budget_s, stop)
    return _judged(replace(watch, max_ram_bytes=max_ram_bytes))


def _checked(budget_s: float | None) -> float:
    if budget_s is not None and budget_s < 2 * LEAST_STEADY_S:
        raise BadInputError(f"--budget: watching takes at least {2 * LEAST_STEADY_S:g}s.")
    return budget_s or DEFAULT_BUDGET_S


def _start(
    arguments: Sequence[str], environment: Mapping[str, str] | None, folder: Path | None
) -> subprocess.Popen[bytes]:
    try:
        # In a session of its own, Ctrl-C reaches only us, and all that it starts can be found.
        return subprocess.Popen(
            arguments,
            env=environment,
            cwd=folder,
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
    except OSError as error:
        raise BadInputError(
            f"cannot run {error.filename or arguments[0]!r}: {error.strerror}. No shell reads the "
            "command: write it unquoted, as in `-- python train.py` or `-- env NAME=1 ./train.sh`."
        ) from None


def _watch(command: str, tree: ProcessTree, budget_s: float, stop: threading.Event) -> Recording:
    sampler = ProgramSampler(tree)
    snapshots: list[ProgramSnapshot] = []
    deadline, ram_due_at, rest_s = time.monotonic() + budget_s, 0.0, 0.0
    how: WatchEnding = "budget"
    while (now := time.monotonic()) < deadline:
        with_ram, cpu_before_s = now >= ram_due_at, time.thread_time()
        if (snapshot := sampler.read(with_ram)) is None:
            how = "ended"
            break
        snapshots.append(snapshot)
        earned_s = min(_REST * (time.thread_time() - cpu_before_s), budget_s / _FEWEST_RAM_READINGS)
        if with_ram:
            ram_due_at = now + earned_s
        else:
            rest_s = earned_s
        pause_s = max(_INTERVAL_S, rest_s, budget_s / _MOST_READINGS)
        if stop.wait(min(pause_s, deadline - now)):
            how = "interrupted"
            break
    return Recording(
        command, tuple(snapshots), how, was_started=False, gpu_problem=sampler.gpus.problem
    )


def _stop(tree: ProcessTree) -> None:
    """Only for a tree that we started."""
    for pid, stat in tree.members().items():
        if stat.name == TORCH_WORKER and not has_signal_handler(stat.parent, signal.SIGTERM):
            with suppress(OSError):  # or it would print a traceback on finding its parent gone
                os.kill(pid, signal.SIGSTOP)
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_S
        signalled: set[int] = set()
        while time.monotonic() < deadline:
            live = {
                pid
                for pid, stat in tree.members().items()
                # A trainer that loses its workers crashes, where it might have saved its state.
                if not stat.has_ended and (number == signal.SIGKILL or stat.name != TORCH_WORKER)
            }
            if not live:
                break
            for pid in sorted(live - signalled):
                with suppress(OSError):
                    os.kill(pid, number)
            signalled |= live
            time.sleep(0.05)


def _judged(watch: Recording) -> ProgramUse:
    if use := program_use(watch):
        return use
    if watch.ending == "interrupted":
        raise KeyboardInterrupt
    seen = format_duration(watch.snapshots[-1].time_s if watch.snapshots else 0.0)
    killed = " The kernel killed it for want of host RAM." if watch.was_oom_killed else ""
    if watch.exit_code:
        raise SweeperError(
            f"the command failed with exit code {watch.exit_code} after {seen}.{killed}"
        )
    hint = (
        "Raise --budget."
        if watch.ending == "budget"
        else "It must keep running, in the foreground."
    )
    raise SweeperError(
        f"{seen} gave too little after start-up for a verdict. {ending(watch)}{killed} {hint}"
    )
