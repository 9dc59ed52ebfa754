import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from sweeper.worker import child


def test_late_news_of_a_dead_worker_cannot_interrupt_the_report_of_a_failure(monkeypatch):
    def as_torch_does(*_):
        raise RuntimeError("DataLoader worker (pid 7) is killed by signal: Killed.")

    def fail(*_):
        signal.signal(signal.SIGCHLD, as_torch_does)
        raise EOFError

    monkeypatch.setattr(child, "do_work", fail)
    cores, threads = tuple(os.sched_getaffinity(0)), torch.get_num_threads()
    job = SimpleNamespace(id=0, ranks=1, scratch=Path(), cores=cores, threads=threads, device="cpu")
    before = signal.getsignal(signal.SIGCHLD)
    try:
        with pytest.raises(EOFError):
            child.run_job(job, channel=None)
        signal.raise_signal(signal.SIGCHLD)
    finally:
        signal.signal(signal.SIGCHLD, before)
