"""How busy a lone job keeps its cores and its GPU, over time."""

import time
from dataclasses import dataclass

from sweeper.system.nvml import GpuSampler
from sweeper.system.processes import cpu_time_s, descendants
from sweeper.worker.job import Job
from sweeper.worker.launcher import Launcher


@dataclass(frozen=True)
class Trace:
    """Shares from 0 to 1, at even intervals, while loader and model ran together."""

    interval_s: float
    cpu: tuple[float, ...] = ()
    gpu: tuple[float, ...] = ()


class Tracer:
    """Collects a `Trace` of a job's cores and its first GPU."""

    def __init__(self, job: Job, launcher: Launcher, interval_s: float) -> None:
        self._server, self._cores, self._interval_s = launcher.server, len(job.cores), interval_s
        self._gpu = GpuSampler(job.gpus[0].uuid) if job.gpus else None
        self._cpu: list[float] = []
        self._before: tuple[float, float] | None = None

    def sample(self) -> None:
        """Call this once in every interval."""
        now, used_s = time.monotonic(), cpu_time_s(descendants(self._server))
        if self._before:
            then, used_then_s = self._before
            busy_cores = (used_s - used_then_s) / (now - then)
            self._cpu.append(min(1.0, max(0.0, busy_cores / self._cores)))
            if self._gpu:
                self._gpu.sample()
        self._before = now, used_s

    def trace(self) -> Trace:
        gpu = self._gpu.utilization if self._gpu else ()
        return Trace(self._interval_s, tuple(self._cpu), tuple(gpu))
