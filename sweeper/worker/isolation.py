"""Setting up the process in which a job runs."""

import faulthandler
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from sweeper.system.processes import die_with_parent
from sweeper.worker.job import Job


def isolate(job: Job) -> None:
    """Nothing that matters is left to what the fork server happened to have."""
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
