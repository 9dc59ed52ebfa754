"""Imports torch once, then forks a child for each job: 30 ms instead of 5 s.

Jobs arrive on stdin and messages leave on stdout. `multiprocessing`'s fork server would do,
except that it outlives a killed supervisor and leaves a child's own children behind. This one
never touches CUDA and starts no thread, so forking is safe.
"""

import gc
import os
import pickle
import select
import sys
import traceback
from collections.abc import Callable
from functools import partial

from sweeper.system.processes import adopt_orphans, kill_and_reap_descendants
from sweeper.worker.channel import Channel
from sweeper.worker.job import ChildExited, ChildStarted, Job

_POLL_S = 0.02


def serve(runs_commands: bool) -> None:
    run_child: Callable[[Job, Channel], None]
    if runs_commands:
        from sweeper.worker.command_child import run_command as run_child
    else:
        import timm  # noqa: F401  (with torchvision, the slowest imports of any task)

        from sweeper.worker.child import run_child

    channel = Channel(os.dup(1))
    os.dup2(2, 1)
    adopt_orphans()
    gc.freeze()  # or each child's first collection would copy all that was imported
    while True:
        try:
            job: Job = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        pid = os.fork()
        if pid == 0:
            _become_child(partial(run_child, job, channel))
        try:
            channel.send(ChildStarted(pid=pid))
            exit_code = _wait(pid)
        finally:
            kill_and_reap_descendants()
        if exit_code is None:
            return
        channel.send(ChildExited(exit_code=exit_code))


def _become_child(work: Callable[[], None]) -> None:
    exit_code = 1
    try:
        work()
        exit_code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)  # the server's exit handlers are not the child's to run


def _wait(pid: int) -> int | None:
    """The child's exit code, or None if the supervisor went away first."""
    while not select.select([sys.stdin], [], [], _POLL_S)[0]:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    return None


if __name__ == "__main__":
    serve(runs_commands="commands" in sys.argv)
    os._exit(0)  # unloading torch takes a second
