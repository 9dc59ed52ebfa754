"""Imports torch once, then forks a child for each job: 30 ms instead of 5 s.

Jobs arrive on stdin and messages leave on stdout. `multiprocessing`'s fork server would do,
except that it outlives a killed supervisor and leaves a child's own children behind. This one
never touches CUDA and starts no thread, so forking is safe.
"""

import faulthandler
import gc
import os
import pickle
import select
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sweeper.state.events import JobEnded
from sweeper.system.processes import adopt_orphans, die_with_parent, kill_and_reap_descendants
from sweeper.worker.channel import Channel
from sweeper.worker.errors import JobFailedError, ending_for
from sweeper.worker.job import ChildExited, ChildStarted, Job

_POLL_S = 0.02

RunJob = Callable[[Job, Channel], JobEnded]


def serve(run_job: RunJob) -> None:
    """Runs jobs one at a time, until the supervisor closes stdin or dies."""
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
            _be_child(run_job, job, channel)
        try:
            channel.send(ChildStarted(pid=pid))
            exit_code = _wait(pid)
        finally:
            kill_and_reap_descendants()
        if exit_code is None:
            return
        channel.send(ChildExited(exit_code=exit_code))


def _be_child(run_job: RunJob, job: Job, channel: Channel) -> NoReturn:
    try:
        try:
            _isolate(job)
            ending = run_job(job, channel)
        except JobFailedError as error:
            ending = error.ending
        except BaseException as error:
            ending = ending_for(error, job.id)
            with suppress(OSError):  # the log's disk may be full
                traceback.print_exc()
        channel.send(ending)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # the server's exit handlers are not the child's to run


def _isolate(job: Job) -> None:
    """Sets up the child, so that nothing that matters is left as the server happened to have it."""
    os.setsid()
    die_with_parent()
    os.register_at_fork(after_in_child=die_with_parent)
    os.sched_setaffinity(0, job.cores)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.visible_as for gpu in job.gpus)
    os.environ["TMPDIR"] = tempfile.tempdir = str(job.scratch)
    with suppress(OSError):  # if the kernel must kill something, let it be a trial
        Path("/proc/self/oom_score_adj").write_text("1000")
    log = os.open(job.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)


def _wait(pid: int) -> int | None:
    """The child's exit code, or None if the supervisor went away first."""
    while not select.select([sys.stdin], [], [], _POLL_S)[0]:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    return None


if __name__ == "__main__":
    if "commands" in sys.argv:
        from sweeper.worker.command_child import run_job
    else:
        import timm  # noqa: F401  (with torchvision, the slowest imports of any task)

        from sweeper.worker.child import run_job
    serve(run_job)
    os._exit(0)  # unloading torch takes a second
