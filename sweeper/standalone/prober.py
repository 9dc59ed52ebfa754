"""Runs the jobs of `diagnose` and `scale` in turn, and watches the CPU and GPU meanwhile."""

import time
from dataclasses import dataclass
from typing import Literal

from sweeper.base.record import updated
from sweeper.config.knobs import KnobValues
from sweeper.state.events import JobEnded
from sweeper.state.hardware import Hardware
from sweeper.state.profile import EpochTiming, Profile
from sweeper.state.throughput import Throughput
from sweeper.system.memory import held_bytes
from sweeper.system.nvml import GpuSampler
from sweeper.system.processes import cpu_time_s, descendants
from sweeper.worker.job import Job, Progress, Remark, describe_activity
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor
from sweeper.workload.observer import Observer

_INTERVAL_S = 0.25
_LOG_LINES = 15


@dataclass(frozen=True)
class Trace:
    """Shares from 0 to 1, at even intervals, while loader and model ran together."""

    interval_s: float
    cpu: tuple[float, ...] = ()
    gpu: tuple[float, ...] = ()


@dataclass(frozen=True)
class Probed:
    profile: Profile | None
    pace: EpochTiming | None
    throughput: Throughput | None
    ended: JobEnded
    trace: Trace

    @property
    def failure(self) -> str:
        return f"{self.ended.outcome}: {self.ended.cause}"


class Prober:
    def __init__(self, job: Job, observer: Observer) -> None:
        self._job, self._observer, self._launcher = job, observer, Launcher(job.run is not None)
        self._warm_samples: int | None = None

    def run(
        self,
        kind: Literal["profile", "pace", "throughput", "check"],
        knobs: KnobValues,
        what: str,
        deadline: float | None = None,
        on: Hardware | None = None,
    ) -> Probed:
        """A survey ends with a pace. At `deadline`, on `time.monotonic()`, it is interrupted."""
        if not self._launcher.is_alive:
            self._launcher = Launcher(self._job.run is not None)
        job = updated(self._job, kind=kind, knobs=knobs, warm_samples=self._warm_samples)
        job = job.within(on) if on else job
        supervisor, tracer = Supervisor(job, self._launcher), _Tracer(job, self._launcher)
        profile, pace, throughput, progress = None, None, None, Progress(job=job.id, pid=0)
        while True:
            for report in supervisor.reports(_INTERVAL_S):
                if isinstance(report, JobEnded):
                    return Probed(profile, pace, throughput, report, tracer.trace())
                if isinstance(report, Progress):
                    progress = report
                elif isinstance(report, Profile):
                    profile, self._warm_samples = report, report.warm_samples
                elif isinstance(report, Remark):
                    self._observer.note(report.text)
                elif isinstance(report, EpochTiming):
                    pace = report
                elif isinstance(report, Throughput):
                    throughput = report
            self._observer.working(": ".join(filter(None, [what, describe_activity(progress)])))
            if deadline and time.monotonic() > deadline:
                supervisor.stop()
            if progress.activity == "together":
                tracer.sample()

    def idle_bytes(self) -> int:
        """What every job shares: the pages of torch's import."""
        return 0 if self._job.run else held_bytes([self._launcher.server.pid])

    def complaint(self) -> str | None:
        """What a check found wrong with the user's code."""
        file = self._job.complaint
        return file.read_text("utf-8") if file.exists() else None

    def last_lines(self) -> str:
        log = self._job.log
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        return "".join(
            f"\n  {line}" for line in _without_library_frames(lines)[-_LOG_LINES - 1 : -1]
        )

    def close(self) -> None:
        self._launcher.close()


class _Tracer:
    """How busy a job keeps its cores and its first GPU."""

    def __init__(self, job: Job, launcher: Launcher) -> None:
        self._server, self._cores = launcher.server, len(job.cores)
        self._gpu = GpuSampler(job.gpus[0].uuid) if job.gpus else None
        self._cpu: list[float] = []
        self._before: tuple[float, float] | None = None

    def sample(self) -> None:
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
        return Trace(_INTERVAL_S, tuple(self._cpu), tuple(gpu))


def _without_library_frames(lines: list[str]) -> list[str]:
    """Or a traceback's last lines would all be torch's, and none the user's."""
    kept, is_hidden = [], False
    for line in lines:
        if not line.startswith("    "):
            is_hidden = line.startswith('  File "') and "/torch/" in line
        kept += [line] * (not is_hidden)
    return kept
