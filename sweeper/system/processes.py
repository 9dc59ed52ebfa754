"""Ending processes that we started, and only those."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def module_command(module: str, *arguments: object) -> list[str]:
    """Runs one of our modules. `-P` keeps a user's `random.py` or `sweeper/` off the path."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Keep descendants whose parent has died in our tree, where we can find them."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """psutil checks each start time, so a process id that was reused is left alone."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_and_reap_descendants() -> None:
    """For a process that has called `adopt_orphans`."""
    with suppress(ChildProcessError):
        while True:
            kill_all(descendants(psutil.Process()))
            os.wait()


def cpu_time_s(processes: Iterable[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
