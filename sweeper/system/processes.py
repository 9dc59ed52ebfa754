"""Starting our own modules as processes, ending only those, and taking signals as stop requests."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def module_command(module: str, *arguments: object) -> list[str]:
    """The command for one of our modules. `-P` keeps a user's `random.py` off the path."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def die_with_parent() -> None:
    """Has the kernel kill this process when its parent dies."""
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Keep descendants whose parent has died in our tree, where we can find them."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def descendants(process: psutil.Process) -> list[psutil.Process]:
    """All that a process has started; none if it has gone."""
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """Kills these. psutil checks each start time, so an id that was reused is left alone."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_and_reap_descendants() -> None:
    """Ends all that this process has started. It must have called `adopt_orphans`."""
    with suppress(ChildProcessError):
        while True:
            kill_all(descendants(psutil.Process()))
            os.wait()


def cpu_time_s(processes: Iterable[psutil.Process]) -> float:
    """The CPU time of these processes, with that of the children that they have reaped."""
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Gives an event that Ctrl-C and SIGTERM set. A dropped terminal (SIGHUP) is ignored."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return
    before = {
        number: signal.signal(number, lambda *_: requested.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    before[signal.SIGHUP] = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
