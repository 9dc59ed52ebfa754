"""Runs the jobs of `diagnose` and `scale` in turn, and watches the CPU and GPU meanwhile."""

import time
from dataclasses import dataclass
from typing import Literal

from sweeper.core.events import JobEnded
from sweeper.core.hardware import Hardware
from sweeper.core.knobs import KnobValues
from sweeper.core.survey import Pace, Survey
from sweeper.core.throughput import Throughput
from sweeper.diagnosis.findings import Trace
from sweeper.monitor.memory import held_bytes
from sweeper.monitor.nvml import GpuSampler
from sweeper.monitor.processes import cpu_time_s, descendants
from sweeper.sweep.observer import Observer
from sweeper.trial.job import Job, Progress, Remark, describe_activity
from sweeper.trial.launcher import Launcher
from sweeper.trial.supervisor import Supervisor

_INTERVAL_S = 0.25
_LOG_LINES = 15


@dataclass(frozen=True)
class Probed:
    survey: Survey | None
    pace: Pace | None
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
        kind: Literal["survey", "pace", "throughput", "check"],
        knobs: KnobValues,
        what: str,
        deadline: float | None = None,
        on: Hardware | None = None,
    ) -> Probed:
        """A survey ends with a pace. At `deadline`, on `time.monotonic()`, it is interrupted."""
        if not self._launcher.is_alive:
            self._launcher = Launcher(self._job.run is not None)
        job = self._job.model_copy(
            update={"kind": kind, "knobs": knobs, "warm_samples": self._warm_samples}
        )
        job = job.within(on) if on else job
        supervisor, tracer = Supervisor(job, self._launcher), _Tracer(job, self._launcher)
        survey, pace, throughput, progress = None, None, None, Progress(job=job.id, pid=0)
        while True:
            for report in supervisor.reports(_INTERVAL_S):
                if isinstance(report, JobEnded):
                    return Probed(survey, pace, throughput, report, tracer.trace())
                if isinstance(report, Progress):
                    progress = report
                elif isinstance(report, Survey):
                    survey, self._warm_samples = report, report.warm_samples
                elif isinstance(report, Remark):
                    self._observer.note(report.text)
                elif isinstance(report, Pace):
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
