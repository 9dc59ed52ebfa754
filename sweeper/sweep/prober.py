"""Runs a diagnosis's jobs one after another, and watches the CPU and GPU while they do."""

import time
from dataclasses import dataclass
from typing import Literal

from sweeper.core.events import JobEnded
from sweeper.core.knobs import KnobValues
from sweeper.core.survey import Pace, Survey
from sweeper.diagnosis.findings import Trace
from sweeper.monitor.nvml import GpuSampler
from sweeper.monitor.processes import cpu_time_s, descendants
from sweeper.sweep.observer import Observer
from sweeper.trial.job import Job, Progress, describe_activity
from sweeper.trial.launcher import Launcher
from sweeper.trial.supervisor import Supervisor

_INTERVAL_S = 0.25


@dataclass(frozen=True)
class Probed:
    survey: Survey | None
    pace: Pace | None
    ended: JobEnded
    trace: Trace

    @property
    def failure(self) -> str:
        return f"{self.ended.outcome}: {self.ended.cause}"


class Prober:
    def __init__(self, job: Job, observer: Observer) -> None:
        self._job, self._observer, self._launcher = job, observer, Launcher()
        self._warm_samples: int | None = None

    def run(
        self,
        kind: Literal["survey", "pace"],
        knobs: KnobValues,
        what: str,
        deadline: float | None = None,
    ) -> Probed:
        """A survey ends with a pace. At `deadline`, on `time.monotonic()`, it is interrupted."""
        if not self._launcher.is_alive:
            self._launcher = Launcher()
        job = self._job.model_copy(
            update={"kind": kind, "knobs": knobs, "warm_samples": self._warm_samples}
        )
        supervisor, gpu = (
            Supervisor(job, self._launcher),
            GpuSampler(job.gpu.uuid) if job.gpu else None,
        )
        survey, pace, progress = None, None, Progress(job=job.id, pid=0)
        cpu: list[float] = []
        before: tuple[float, float] | None = None
        while True:
            for report in supervisor.reports(_INTERVAL_S):
                if isinstance(report, JobEnded):
                    return Probed(
                        survey,
                        pace,
                        report,
                        Trace(_INTERVAL_S, tuple(cpu), tuple(gpu.utilization if gpu else ())),
                    )
                if isinstance(report, Progress):
                    progress = report
                elif isinstance(report, Survey):
                    survey, self._warm_samples = report, report.warm_samples
                elif isinstance(report, Pace):
                    pace = report
            self._observer.working(": ".join(filter(None, [what, describe_activity(progress)])))
            if deadline and time.monotonic() > deadline:
                supervisor.stop()
            if progress.activity == "together":
                now = time.monotonic(), cpu_time_s(descendants(self._launcher.server))
                if before:
                    cpu.append(
                        min(
                            1.0,
                            max(0.0, (now[1] - before[1]) / (now[0] - before[0]) / len(job.cores)),
                        )
                    )
                    if gpu:
                        gpu.sample()
                before = now

    def close(self) -> None:
        self._launcher.close()
