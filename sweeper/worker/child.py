"""The child process of a job of sweeper's own loop. For several ranks, it forks one for each."""

import os
import signal
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import torch

from sweeper.base.record import updated
from sweeper.state.events import JobEnded
from sweeper.system.cores import share_out
from sweeper.training.process_group import (
    ALONE,
    FIRST_EXCHANGE_S,
    ProcessGroup,
    is_about_another_rank,
)
from sweeper.worker.channel import Channel
from sweeper.worker.errors import ending_for, ending_for_exit, pin_thread_cause
from sweeper.worker.job import Job
from sweeper.worker.work import do_work

_LARGEST_CONTEXT_BYTES = 2**30
_WITNESS_DELAY_S = 5.0  # in which the rank that failed first is found, and the rest are ended


def run_job(job: Job, channel: Channel) -> JobEnded:
    """Does a job in this process, or in ranks that are forked before CUDA starts.

    It returns as soon as one rank fails. The others die with this process.
    """
    rendezvous, ranks = job.scratch / f"ranks-{job.id}-{os.getpid()}", dict[int, int]()
    if job.ranks == 1:
        _run_rank(job, channel, 0, rendezvous)
        return job.ended("done")
    rendezvous.unlink(missing_ok=True)
    try:
        for rank in range(job.ranks):
            ranks[os.fork() or _be_rank(job, channel, rank, rendezvous)] = rank
        print("Ranks, by process:", ranks)
        while ranks:
            pid, status = os.wait()
            rank = ranks.pop(pid)
            if exit_code := os.waitstatus_to_exitcode(status):
                return ending_for_exit(exit_code, job.id, f"rank {rank}")
        return job.ended("done")
    finally:
        for pid in ranks:
            os.kill(pid, signal.SIGKILL)
        rendezvous.unlink(missing_ok=True)


def _be_rank(job: Job, channel: Channel, rank: int, rendezvous: Path) -> NoReturn:
    """A rank reports its own error, since the supervisor keeps the first ending that it gets."""
    try:
        _run_rank(job, channel, rank, rendezvous)
        os._exit(0)
    except BaseException as error:
        if is_about_another_rank(error):
            time.sleep(_WITNESS_DELAY_S)
        ending = ending_for(error, job.id)
        with suppress(OSError):  # the log's disk may be full
            traceback.print_exc()
        channel.send(updated(ending, cause=f"{ending.cause} (rank {rank})"))
    finally:
        os._exit(1)


def _run_rank(job: Job, channel: Channel, rank: int, rendezvous: Path) -> None:
    os.sched_setaffinity(0, share_out(job.cores, job.ranks)[rank])
    torch.set_num_threads(job.threads)
    if job.device == "cuda":
        torch.cuda.set_device(rank)
        _limit_gpu_memory(job.limits.max_vram_bytes)
    group = _join(job, rank, rendezvous) if job.ranks > 1 else ALONE
    try:
        with pin_thread_cause():
            do_work(job, channel, group)
    finally:
        # torch's handler raises when it hears of a dead worker, which could be while we report it.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    group.wait()  # a rank that left early would look dead to the others


def _join(job: Job, rank: int, rendezvous: Path) -> ProcessGroup:
    group = ProcessGroup.join(rank, job.ranks, job.device, rendezvous)
    if job.device == "cuda":
        # Short of --stall-timeout, at which the supervisor would end it without naming the cure.
        deadline_s = max(FIRST_EXCHANGE_S, 0.75 * (job.limits.stall_timeout_s or 0))
        group.check_peers(torch.device("cuda", rank), deadline_s)
    return group


def _limit_gpu_memory(limit_bytes: int | None) -> None:
    if limit_bytes:
        # torch caps only its allocator, so leave room for the CUDA context.
        free, total = torch.cuda.mem_get_info()
        allowed = limit_bytes - min(total - free, _LARGEST_CONTEXT_BYTES)
        torch.cuda.set_per_process_memory_fraction(min(1.0, max(0.0, allowed / total)))
