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
        supervisor, gpu = (
            Supervisor(job, self._launcher),
            GpuSampler(job.gpus[0].uuid) if job.gpus else None,
        )
        survey, pace, throughput, progress = None, None, None, Progress(job=job.id, pid=0)
        cpu: list[float] = []
        before: tuple[float, float] | None = None
        while True:
            for report in supervisor.reports(_INTERVAL_S):
                if isinstance(report, JobEnded):
                    return Probed(
                        survey,
                        pace,
                        throughput,
                        report,
                        Trace(_INTERVAL_S, tuple(cpu), tuple(gpu.utilization if gpu else ())),
                    )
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

    def idle_bytes(self) -> int:
        """What every job shares: the pages of torch's import."""
        return 0 if self._job.run else held_bytes([self._launcher.server.pid])

    def last_lines(self) -> str:
        log = self._job.log
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        return "".join(
            f"\n  {line}" for line in _without_library_frames(lines)[-_LOG_LINES - 1 : -1]
        )

    def close(self) -> None:
        self._launcher.close()


def _without_library_frames(lines: list[str]) -> list[str]:
    """Or a traceback's last lines would all be torch's, and none the user's."""
    kept, is_hidden = [], False
    for line in lines:
        if not line.startswith("    "):
            is_hidden = line.startswith('  File "') and "/torch/" in line
        kept += [line] * (not is_hidden)
    return kept
