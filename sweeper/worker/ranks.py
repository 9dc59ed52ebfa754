"""A job of several ranks: its process forks them before CUDA starts, and only waits."""

import os
import signal
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from sweeper.base.record import updated
from sweeper.state.events import JobEnded
from sweeper.training.process_group import is_about_another_rank
from sweeper.worker.channel import Channel
from sweeper.worker.errors import ending_for, ending_for_exit
from sweeper.worker.job import Job

_WITNESS_DELAY_S = 5.0  # in which the rank that failed first is found, and the rest are ended


def meeting_file(job: Job, parent_pid: int) -> Path:
    return job.scratch / f"ranks-{job.id}-{parent_pid}"


def run_ranks(job: Job, channel: Channel, work: Callable[[int], object]) -> JobEnded:
    """Returns as soon as one rank fails. The others die with this process."""
    meeting, ranks = meeting_file(job, os.getpid()), dict[int, int]()
    meeting.unlink(missing_ok=True)
    try:
        for rank in range(job.ranks):
            ranks[os.fork() or _be_rank(job, channel, work, rank)] = rank
        print("Ranks, by process:", ranks)
        while ranks:
            pid, status = os.wait()
            rank = ranks.pop(pid)
            if exit_code := os.waitstatus_to_exitcode(status):
                return ending_for_exit(exit_code, job.id, f"rank {rank}")
        return JobEnded(job=job.id, outcome="done")
    finally:
        for pid in ranks:
            os.kill(pid, signal.SIGKILL)
        meeting.unlink(missing_ok=True)


def _be_rank(job: Job, channel: Channel, work: Callable[[int], object], rank: int) -> NoReturn:
    """A rank reports its own error, since the supervisor keeps the first verdict that it gets."""
    try:
        work(rank)
        os._exit(0)
    except BaseException as error:
        if is_about_another_rank(error):
            time.sleep(_WITNESS_DELAY_S)
        ending = ending_for(error, job.id)
        traceback.print_exc()
        channel.send(updated(ending, cause=f"{ending.cause} (rank {rank})"))
    finally:
        os._exit(1)
