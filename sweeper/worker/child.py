"""The process in which a job of sweeper's own loop runs."""

import os
import traceback
from functools import partial

import torch

from sweeper.state.events import JobEnded
from sweeper.system.cores import share_out
from sweeper.training.process_group import ALONE, ProcessGroup
from sweeper.worker.channel import Channel
from sweeper.worker.errors import ending_for
from sweeper.worker.isolation import isolate
from sweeper.worker.job import Job
from sweeper.worker.ranks import meeting_file, run_ranks
from sweeper.worker.work import carry_out

_LARGEST_CONTEXT_BYTES = 2**30


def run_child(job: Job, channel: Channel) -> None:
    try:
        isolate(job)
        work = partial(_run_rank, job, channel)
        ending = work(0) if job.ranks == 1 else run_ranks(job, channel, work)
    except BaseException as error:
        ending = ending_for(error, job.id)
        traceback.print_exc()
    channel.send(ending)


def _run_rank(job: Job, channel: Channel, rank: int) -> JobEnded:
    os.sched_setaffinity(0, share_out(job.cores, job.ranks)[rank])
    torch.set_num_threads(job.threads)
    if job.device == "cuda":
        torch.cuda.set_device(rank)
        _limit_gpu_memory(job.limits.max_vram_bytes)
    process_group = ALONE
    if job.ranks > 1:
        process_group = ProcessGroup.join(
            rank, job.ranks, job.device, meeting_file(job, os.getppid())
        )
    carry_out(job, channel, process_group)
    process_group.wait()  # a rank that left early would look dead to the others
    return JobEnded(job=job.id, outcome="done")


def _limit_gpu_memory(limit_bytes: int | None) -> None:
    if limit_bytes:
        # torch caps only its allocator, so leave room for the CUDA context.
        free, total = torch.cuda.mem_get_info()
        allowed = limit_bytes - min(total - free, _LARGEST_CONTEXT_BYTES)
        torch.cuda.set_per_process_memory_fraction(min(1.0, max(0.0, allowed / total)))
