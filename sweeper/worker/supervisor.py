"""Runs a job in a child process, watches it, and says how it ended. Never imports torch."""

import queue
import socket
import threading
import time
import uuid
from contextlib import suppress

from sweeper.base.record import updated
from sweeper.base.units import format_duration
from sweeper.state.events import EpochFinished, JobEnded, JobTimed
from sweeper.system.memory import kernel_oom_kills
from sweeper.system.processes import descendants, kill_all
from sweeper.worker.errors import PEER_TO_PEER_CURE, ending_for_exit
from sweeper.worker.job import Activity, ChildExited, ChildStarted, Job, Progress, Report
from sweeper.worker.launcher import Launcher, ServerGoneError
from sweeper.worker.monitor import monitor_for
from sweeper.worker.stall import HangDetector

_RAM_INTERVAL_S = 0.1
_SAMPLE_INTERVAL_S = 0.5  # for processes, CPU time and GPUs
_KILL_PATIENCE_S = 10.0
_SUSPICIOUSLY_IDLE_S = 2.0
_SUSPENDED_S = 10.0
_HANG_HINT = "If it only waited, pass a longer --stall-timeout"
_SILENT = ("building", "compiling")  # no steps, so a timeout that is meant for steps does not hold
_PREPARING = ("filling", "compiling", "starting")


class Supervisor:
    """Starts one job, passes on its reports, and kills it if it hangs or breaks a limit.

    It works in a thread of its own, so that a slow reader of reports delays no check.
    """

    def __init__(self, job: Job, launcher: Launcher) -> None:
        self._job, self._launcher = with_own_names(job), launcher
        self._reports: queue.SimpleQueue[Report] = queue.SimpleQueue()
        self._monitor = monitor_for(self._job, launcher.server)
        self._oom_kills = kernel_oom_kills()
        self._ending: JobEnded | None = None
        self._ending_at = self._started_at = self._ram_read_at = self._sampled_at = 0.0
        self._awake_at = self._suspended_s = 0.0
        self._activity: Activity | None = None
        self._prepared_at, self._has_seen_epoch = 0.0, False
        self._hangs: HangDetector | None = None  # from when the child exists
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def reports(self, timeout_s: float) -> list[Report]:
        """Waits up to `timeout_s` for a result. The last report of a job is its JobEnded."""
        deadline = time.monotonic() + timeout_s
        reports: list[Report] = []
        with suppress(queue.Empty):
            while not reports or isinstance(reports[-1], Progress):
                reports.append(self._reports.get(timeout=max(0, deadline - time.monotonic())))
        return reports

    def stop(self) -> None:
        """Ends the job as interrupted, and its launcher with it."""
        if self._thread.is_alive():
            self._decide(self._job.ended("interrupted"))
            self._launcher.close()
            self._thread.join()

    def _supervise(self) -> None:
        job = self._job
        try:
            self._monitor.prepare()
            self._launcher.start(job)
            self._decide(ending_for_exit(self._wait_for_exit(), job.id))
        except Exception as error:
            what = "its fork server ended" if isinstance(error, ServerGoneError) else "lost track"
            self._decide(job.ended("crashed", f"{what}: {error}", transient=True))
            kill_all(self._monitor.tree)
            self._launcher.close()
        self._monitor.clean_up()
        assert self._ending is not None
        if self._ending.cause:
            job.write_log(f"{self._ending.outcome}: {self._ending.cause}")
        busy_s = time.monotonic() - self._started_at if self._hangs else 0.0
        self._reports.put(updated(self._ending, usage=self._monitor.usage(), busy_s=busy_s))

    def _wait_for_exit(self) -> int:
        while True:
            messages = self._launcher.receive(_RAM_INTERVAL_S)
            self._note_suspension()
            for message in messages:
                now = time.monotonic()
                if isinstance(message, ChildExited):
                    return message.exit_code
                if self._hangs is None:
                    self._started_at = now
                    self._hangs = HangDetector(self._job.limits.stall_timeout_s, now)
                if isinstance(message, ChildStarted):
                    self._monitor.reporting_pids.add(message.pid)
                else:
                    self._hangs.saw_progress(now, was_step=self._activity not in _SILENT)
                    self._pass_on(message)
            if self._hangs:
                self._check(self._hangs, self._awake_at)

    def _note_suspension(self) -> None:
        """We wake several times a second, unless Ctrl-Z, SIGSTOP or a scheduler stopped us all."""
        before, self._awake_at = self._awake_at, time.monotonic()
        if self._hangs is None or (gap_s := self._awake_at - before) < _SUSPENDED_S:
            return
        self._hangs.skip(gap_s)
        self._started_at += gap_s
        self._prepared_at += gap_s
        self._suspended_s += gap_s
        gap = format_duration(gap_s)
        self._job.write_log(f"Suspended for {gap}, so this epoch's time does not count.")

    def _without_suspension(self, report: EpochFinished) -> EpochFinished:
        """The pause fell in whichever part of the epoch is long enough to hold it."""
        epoch, gap_s = report.epoch, self._suspended_s
        times_s = epoch.model_dump(include={"train_time_s", "val_time_s", "data_wait_s"})
        shortened = {name: time_s - gap_s for name, time_s in times_s.items() if time_s > gap_s}
        if epoch.is_scored:  # a command's unscored epochs arrive late, with the next score
            self._suspended_s = 0.0
        return updated(report, epoch=updated(epoch, is_steady=False, split=None, **shortened))

    def _pass_on(self, report: Report) -> None:
        if isinstance(report, JobEnded):
            self._decide(report)
        elif isinstance(report, EpochFinished):
            self._has_seen_epoch = True
            report = self._without_suspension(report) if self._suspended_s else report
            self._reports.put(updated(report, usage=self._monitor.usage()))
        elif isinstance(report, Progress):
            if report.pid not in self._monitor.reporting_pids:
                self._monitor.reporting_pids.add(report.pid)
                self._sampled_at = 0.0  # a new worker
            if not report.is_from_worker:
                self._note_activity(report.activity)
                self._reports.put(report)
        elif self._suspended_s and isinstance(report, JobTimed):
            if self._job.kind in ("probe", "timing"):
                cause = "it was suspended while it was being timed"
                self._kill(self._job.ended("interrupted", cause))
        else:
            self._reports.put(report)

    def _note_activity(self, activity: Activity | None) -> None:
        """A probe's patience is for its steps, and starts again once it is ready."""
        if self._activity in _PREPARING or activity in _PREPARING:
            self._prepared_at = time.monotonic()
        self._activity = activity

    def _check(self, hangs: HangDetector, now: float) -> None:
        if self._ending:
            if now - self._ending_at > _KILL_PATIENCE_S:
                raise ServerGoneError("the trial's processes would not end")
        elif ending := self._check_limits(hangs, now):
            self._kill(ending)
        elif ending := self._check_progress(hangs, now):
            self._decide(ending)
            self._monitor.dump_stacks()  # also if too slow: a busy loop looks like a slow step
            self._kill(ending)

    def _check_limits(self, hangs: HangDetector, now: float) -> JobEnded | None:
        monitor = self._monitor
        if now - self._sampled_at >= _SAMPLE_INTERVAL_S:
            self._sampled_at = now
            monitor.find_processes()
            hangs.saw_cpu_time(monitor.cpu_time_s(), now)
            # Getting ready is not the GPU idling. A command does not say when it is ready.
            if hangs.has_started and self._activity in (None, "starting", "together"):
                for gpu in monitor.gpus:
                    gpu.sample()
            if ending := monitor.check_gpu_memory():
                return ending
        if now - self._ram_read_at < _RAM_INTERVAL_S:
            return None
        self._ram_read_at = now
        return monitor.check_ram(now)

    def _check_progress(self, hangs: HangDetector, now: float) -> JobEnded | None:
        job, is_starting = self._job, self._activity == "starting"
        knows_pace = self._monitor.reports_every_step or (self._has_seen_epoch and not is_starting)
        if hangs.has_hung(now, self._activity not in _SILENT, knows_pace, is_starting):
            cause = f"no progress for {format_duration(hangs.silence_s(now))}"
            hint = _HANG_HINT
            if job.run and len(job.gpus) > 1 and not self._has_seen_epoch:  # our loop checks this
                hint += f". Or its GPUs cannot reach each other. {PEER_TO_PEER_CURE}"
            return job.ended("hung", f"{cause}; its log has the stacks. {hint}")
        if (
            job.give_up_s
            and self._activity not in _PREPARING
            and now - max(self._started_at, self._prepared_at) > job.give_up_s
            and hangs.idle_s(now) < _SUSPICIOUSLY_IDLE_S  # else it may yet prove to be a hang
        ):
            cause = f"it could not be timed in {format_duration(job.give_up_s)}"
            return job.ended("too_slow", cause)
        return None

    def _kill(self, ending: JobEnded) -> None:
        self._decide(ending)
        kill_all(descendants(self._launcher.server))

    def _decide(self, ending: JobEnded) -> None:
        """Records how the job ends. The first ending stands."""
        if self._ending is not None:
            return
        if ending.reason in ("killed", "worker_died") and kernel_oom_kills() > self._oom_kills:
            ending = self._job.ended("host_oom", "the kernel killed it for want of host RAM")
        self._ending_at, self._ending = time.monotonic(), ending


def with_own_names(job: Job) -> Job:
    """Gives a command's job a port and file names that no other run has."""
    if job.run is None:
        return job
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    return updated(job, run=updated(job.run, port=port, token=uuid.uuid4().hex[:12]))
