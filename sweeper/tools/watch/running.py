"""Starts a command under the hook, takes snapshots of a program, and stops what was started."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sweeper.base.errors import BadInputError
from sweeper.script.hook import Hook
from sweeper.system.processes import die_with_parent
from sweeper.system.procfs import TORCH_WORKER, ProcessTree, has_signal_handler
from sweeper.system.program_sampler import ProgramSampler
from sweeper.system.snapshots import ProgramSnapshot
from sweeper.tools.watch.inside import HookReader
from sweeper.tools.watch.program import Launch
from sweeper.tools.watch.use import Recording, WatchEnding

_INTERVAL_S, _MOST_READINGS, _FEWEST_RAM_READINGS = 0.2, 2000, 30
_REST = 20  # times what a snapshot cost, so that watching takes little from the program
_GRACE_S = 10.0


@dataclass(frozen=True)
class Run:
    """A command that is running. `folder` holds what it and sweeper tell each other."""

    process: subprocess.Popen[bytes]
    tree: ProcessTree
    reader: HookReader
    folder: Path
    started_at: float


@contextmanager
def running(
    launch: Launch, log: IO[bytes] | int | None = None, only_times: bool = False
) -> Iterator[Run]:
    """Runs a command, on our own standard streams if there is no `log`. Stops it on leaving."""
    with tempfile.TemporaryDirectory(prefix="sweeper-") as name:
        hook = Hook(Path(name, "records"), diagnosis={"folder": name, "only_times": only_times})
        started_at, process = time.monotonic(), _start(launch, hook, log)
        tree = ProcessTree(process.pid, owns_session=True)
        try:
            yield Run(process, tree, HookReader(hook), Path(name), started_at)
        finally:
            _stop(tree)
            process.wait()


def record(
    command: str,
    tree: ProcessTree,
    budget_s: float,
    stop: threading.Event,
    is_enough: Callable[[], bool] = bool,
) -> Recording:
    """Takes snapshots until the program ends, the budget is up, or `is_enough`."""
    sampler = ProgramSampler(tree)
    snapshots: list[ProgramSnapshot] = []
    deadline, ram_due_at, rest_s = time.monotonic() + budget_s, 0.0, 0.0
    how: WatchEnding = "budget"
    while (now := time.monotonic()) < deadline and not is_enough():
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


def _start(launch: Launch, hook: Hook, log: IO[bytes] | int | None) -> subprocess.Popen[bytes]:
    arguments = launch.arguments
    try:
        # In a session of its own, Ctrl-C reaches only us, and all that it starts can be found.
        return subprocess.Popen(
            arguments,
            env=hook.environment(launch.environment),
            cwd=launch.folder,
            stdin=subprocess.DEVNULL if log else None,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
    except OSError as error:
        raise BadInputError(
            f"cannot run {error.filename or arguments[0]!r}: {error.strerror}. No shell reads the "
            "command: write it unquoted, as in `-- python train.py` or `-- env NAME=1 ./train.sh`."
        ) from None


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
