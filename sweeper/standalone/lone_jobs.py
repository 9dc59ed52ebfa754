"""The one way to run jobs outside a sweep: in turn, under a sweep's supervisor, without Ray."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal, TypeVar

from sweeper.base.files import scratch_folder
from sweeper.base.record import updated
from sweeper.config.config_file import Config
from sweeper.config.knobs import KnobValues
from sweeper.config.options import Limits
from sweeper.standalone.tracer import Trace, Tracer
from sweeper.state.events import Epoch, EpochFinished, JobEnded
from sweeper.state.hardware import Hardware
from sweeper.state.profile import EpochTiming, Profile, Throughput
from sweeper.system.memory import held_bytes
from sweeper.system.slots import ram_share_bytes
from sweeper.worker.job import Job, JobWarning, Progress, Report, describe_activity
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor
from sweeper.workload.cache import cache_access
from sweeper.workload.observer import Observer
from sweeper.workload.runner import JobData, Runner

_INTERVAL_S = 0.25
_LOG_LINES = 15

ReportT = TypeVar("ReportT", Profile, EpochTiming, Throughput)


@dataclass(frozen=True)
class JobResult:
    """All that one job reported."""

    reports: list[Report]
    ended: JobEnded
    trace: Trace

    def measured(self, kind: type[ReportT]) -> ReportT | None:
        """The measurement of this kind, if the job got as far as making it."""
        return next((it for it in reversed(self.reports) if isinstance(it, kind)), None)

    @property
    def curve(self) -> list[Epoch]:
        return [report.epoch for report in self.reports if isinstance(report, EpochFinished)]

    @property
    def failure(self) -> str:
        return f"{self.ended.outcome}: {self.ended.cause}"


def completed(runner: Runner, config: Config, hardware: Hardware, observer: Observer) -> Config:
    """The config with every knob, as it will be trained here. Refuses one that cannot be."""
    runner.check_installed()
    knobs = runner.default_knobs() | config.knobs
    for name, value in knobs.items():
        runner.task.check_value(name, value)
    for note in runner.knob_notes(knobs, hardware.device):
        observer.note(note)
    return updated(config, knobs=runner.canonicalise(knobs, hardware.device))


@contextmanager
def lone_jobs(
    runner: Runner,
    config: Config,
    hardware: Hardware,
    limits: Limits,
    observer: Observer,
    measure_s: float = 0.0,
) -> Iterator["LoneJobs"]:
    """Set up for jobs of a `completed` config. `measure_s` is how long each timing should take."""
    with scratch_folder() as scratch, ExitStack() as held:
        data = runner.whole_data(config.data and config.data.absolute(), scratch)
        job = Job(
            id=0,
            kind="train",
            task=config.task,
            run=runner.command_run(data),
            data_index=data.index,
            cache=cache_access(config.cache, config.data),
            knobs=config.knobs,
            epochs=config.epochs,
            seed=config.seed,
            checkpoint=scratch / "checkpoint.pt",
            measure_s=measure_s,
            device=hardware.device,
            device_name=hardware.device_name,
            cores=hardware.slots[0],
            threads=len(hardware.slots[0]),
            limits=limits,
            ram_share_bytes=ram_share_bytes(slots=1),
            log=scratch / "job.log",
            scratch=scratch,
        )
        yield LoneJobs(runner, data, job.within(hardware), observer, held)


class LoneJobs:
    """Runs variations of `job`, a training that keeps nothing, from one fork server."""

    def __init__(
        self, runner: Runner, data: JobData, job: Job, observer: Observer, held: ExitStack
    ) -> None:
        self.runner, self.data, self.job = runner, data, job
        self._observer, self._held = observer, held
        self._launcher: Launcher | None = None

    def measure(
        self,
        kind: Literal["profile", "pace", "throughput", "check"],
        knobs: KnobValues,
        what: str,
        deadline: float | None = None,
        on: Hardware | None = None,
    ) -> JobResult:
        """Time or check a configuration. At `deadline`, on `time.monotonic()`, it is stopped."""
        job = updated(self.job, kind=kind, knobs=knobs)
        result = self.run(
            job.within(on) if on else job,
            lambda progress, _: ": ".join(filter(None, [what, describe_activity(progress)])),
            lambda: deadline is not None and time.monotonic() > deadline,
        )
        if profile := result.measured(Profile):
            self.job = updated(self.job, warm_samples=profile.warm_samples)
        return result

    def run(
        self, job: Job, describe: Callable[[Progress, int], str], should_stop: Callable[[], bool]
    ) -> JobResult:
        """Run a job to its end. `describe` words its progress, given its epochs so far."""
        launcher = self._live_launcher()
        supervisor, tracer = Supervisor(job, launcher), Tracer(job, launcher, _INTERVAL_S)
        reports: list[Report] = []
        progress, epochs = Progress(job=job.id, pid=0), 0
        while True:
            for report in supervisor.reports(_INTERVAL_S):
                if isinstance(report, JobEnded):
                    return JobResult(reports, report, tracer.trace())
                if isinstance(report, Progress):
                    progress = report
                elif isinstance(report, JobWarning):
                    self._observer.note(report.text)
                else:
                    reports.append(report)
                if isinstance(report, EpochFinished):
                    progress, epochs = Progress(job=job.id, pid=0), epochs + 1
                    self._observer.epoch_trained(report.epoch, job.epochs)
            self._observer.working(describe(progress, epochs))
            if should_stop():
                supervisor.stop()
            if progress.activity == "together":
                tracer.sample()

    def idle_bytes(self) -> int:
        """What every job shares: the pages of torch's import. A command shares none."""
        return 0 if self.job.run else held_bytes([self._live_launcher().server.pid])

    def last_lines(self) -> str:
        """The end of the jobs' log, to follow a message."""
        log = self.job.log
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        return "".join(
            f"\n  {line}" for line in _without_library_frames(lines)[-_LOG_LINES - 1 : -1]
        )

    def _live_launcher(self) -> Launcher:
        if self._launcher is None or not self._launcher.is_alive:
            self._launcher = Launcher(runs_commands=self.job.run is not None)
            self._held.callback(self._launcher.close)
        return self._launcher


def _without_library_frames(lines: list[str]) -> list[str]:
    """Or a traceback's last lines would all be torch's, and none the user's."""
    kept, is_hidden = [], False
    for line in lines:
        if not line.startswith("    "):
            is_hidden = line.startswith('  File "') and "/torch/" in line
        if not is_hidden:
            kept.append(line)
    return kept
