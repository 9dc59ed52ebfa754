"""A small process that clears up after the driver, even one that was killed.

Ray's agents outlive their driver by a minute. The reaper keeps a list of the processes that
the driver starts, and ends those that remain when the driver lets go of its pipe.
"""

import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from sweeper.system.processes import descendants, kill_all, module_command

_POLL_S = 0.5


@contextmanager
def reaper(scratch: Path) -> Iterator[None]:
    """Whatever this process starts inside the block ends with the block."""
    spared = [process.pid for process in psutil.Process().children()]
    process = subprocess.Popen(
        module_command(__name__, scratch, psutil.Process().pid, *spared),
        stdin=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        yield
    finally:
        process.communicate(b"the driver removes its own scratch folder")


def _watch(scratch: Path, driver_pid: int, spared_pids: set[int]) -> None:
    started: set[psutil.Process] = set()
    roots = [psutil.Process(driver_pid)] if psutil.pid_exists(driver_pid) else []
    spared_pids.add(psutil.Process().pid)
    is_over = False
    while not is_over:
        is_over = bool(select.select([sys.stdin], [], [], _POLL_S)[0])
        everything = {process for root in roots for process in descendants(root)}
        spared = {process for process in everything if process.pid in spared_pids}
        spared |= {process for root in spared for process in descendants(root)}
        started = {it for it in started if it.is_running()} | (everything - spared)
    started |= {process for root in started for process in descendants(root)}
    kill_all(started)
    if not sys.stdin.buffer.read():
        psutil.wait_procs(started, timeout=2)
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _watch(Path(sys.argv[1]), int(sys.argv[2]), set(map(int, sys.argv[3:])))
