"""Runs a job in a child process, watches it, and says how it ended. Never imports torch."""

import queue
import signal
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from sweeper.base.record import updated
from sweeper.base.units import format_duration
from sweeper.script.cleanup import CleanupGuard
from sweeper.state.events import EpochFinished, JobEnded, JobTimed, Outcome
from sweeper.system.job_tree import TORCH_WORKER
from sweeper.system.memory import kernel_oom_kills
from sweeper.system.processes import descendants, kill_all
from sweeper.worker.errors import ending_for_exit
from sweeper.worker.gauges import Gauges
from sweeper.worker.job import Activity, ChildExited, ChildStarted, Job, Progress, Report
from sweeper.worker.launcher import Launcher, ServerGoneError
from sweeper.worker.ram import MACHINE_SHORT
from sweeper.worker.stall import StallWatch

_RAM_INTERVAL_S = 0.1
_SURVEY_INTERVAL_S = 0.5
_KILL_PATIENCE_S = 10.0
_SUSPICIOUSLY_IDLE_S = 2.0
_HANG_HINT = "If it only waited, pass a longer --stall-timeout"
_SILENT = ("building", "compiling")  # no steps, so a timeout that is meant for steps does not hold
_PREPARING = ("filling", "compiling", "starting")
_MOST_STACKS = 20
_SUSPENDED_S = 10.0


class Supervisor:
    """Watches from a thread of its own, so that a slow reader of reports delays no check."""

    def __init__(self, job: Job, launcher: Launcher) -> None:
        self._job, self._launcher = with_own_names(job), launcher
        self._reports: queue.SimpleQueue[Report] = queue.SimpleQueue()
        self._gauges = Gauges(self._job, launcher.server.pid)
        self._oom_kills = kernel_oom_kills()
        self._tree: list[psutil.Process] = []
        self._python_pids: set[int] = set()
        self._seen_pids: set[int] = set()
        self._ending: JobEnded | None = None  # the first verdict stands
        self._ending_at = self._started_at = self._ram_read_at = self._surveyed_at = 0.0
        self._awake_at = self._suspended_s = 0.0
        self._activity: Activity | None = None
        self._prepared_at, self._has_seen_epoch = 0.0, False
        self._stall: StallWatch | None = None  # from when the child exists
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
        if self._thread.is_alive():
            self._decide("interrupted", "")
            self._launcher.close()
            self._thread.join()

    def _supervise(self) -> None:
        job, guard = self._job, None
        try:
            if job.run and job.run.command.cleanup:
                guard = CleanupGuard(job.invocation(), job.log)
            self._launcher.start(self._job)
            self._pass_on(ending_for_exit(self._watch(), self._job.id))
        except Exception as error:
            what = "its fork server ended" if isinstance(error, ServerGoneError) else "lost track"
            self._decide("crashed", f"{what}: {error}", may_be_transient=True)
            kill_all(self._tree)
            self._launcher.close()
        if guard:
            guard.finish()
        self._remove_shared_memory()
        self._reports.put(self._final_report())

    def _watch(self) -> int:
        while True:
            messages = list(self._launcher.receive(_RAM_INTERVAL_S))
            self._note_suspension()
            for message in messages:
                now = time.monotonic()
                if isinstance(message, ChildExited):
                    return message.exit_code
                if self._stall is None:
                    self._started_at = now
                    self._stall = StallWatch(self._job.limits.stall_timeout_s, now)
                if isinstance(message, ChildStarted):
                    self._python_pids.add(message.pid)
                else:
                    self._stall.saw_progress(now, was_step=self._activity not in _SILENT)
                    self._pass_on(message)
            if self._stall:
                self._check(self._stall, self._awake_at)

    def _note_suspension(self) -> None:
        """We wake several times a second, unless Ctrl-Z, SIGSTOP or a scheduler stopped us all."""
        before, self._awake_at = self._awake_at, time.monotonic()
        if self._stall is None or (gap_s := self._awake_at - before) < _SUSPENDED_S:
            return
        self._stall.skip(gap_s)
        self._started_at += gap_s
        self._prepared_at += gap_s
        self._suspended_s += gap_s
        self._log(f"Suspended for {format_duration(gap_s)}, so this epoch's time does not count.")

    def _without_suspension(self, report: EpochFinished) -> EpochFinished:
        """The pause fell in whichever part of the epoch is long enough to hold it."""
        epoch, gap_s = report.epoch, self._suspended_s
        times_s = {
            name: getattr(epoch, name) for name in ("train_time_s", "val_time_s", "data_wait_s")
        }
        shortened = {name: time_s - gap_s for name, time_s in times_s.items() if time_s > gap_s}
        if epoch.is_scored:  # a command's unscored epochs arrive late, with the next score
            self._suspended_s = 0.0
        changes = shortened | {"is_steady": False, "split": None}
        return updated(report, epoch=epoch.model_copy(update=changes))

    def _pass_on(self, report: Report) -> None:
        if isinstance(report, JobEnded):
            self._accept(report)
        elif isinstance(report, EpochFinished):
            self._has_seen_epoch = True
            report = self._without_suspension(report) if self._suspended_s else report
            self._reports.put(updated(report, usage=self._gauges.usage()))
        elif isinstance(report, Progress):
            if report.pid not in self._python_pids:
                self._python_pids.add(report.pid)
                self._surveyed_at = 0.0  # a new worker
            if not report.is_from_worker:
                self._note_activity(report.activity)
                self._reports.put(report)
        elif self._suspended_s and isinstance(report, JobTimed):
            if self._job.kind in ("probe", "timing"):
                self._kill("interrupted", "it was suspended while it was being timed")
        else:
            self._reports.put(report)

    def _note_activity(self, activity: Activity | None) -> None:
        """A probe's patience is for its steps, and starts again once it is ready."""
        if self._activity in _PREPARING or activity in _PREPARING:
            self._prepared_at = time.monotonic()
        self._activity = activity

    def _check(self, stall: StallWatch, now: float) -> None:
        if self._ending:
            if now - self._ending_at > _KILL_PATIENCE_S:
                raise ServerGoneError("the trial's processes would not end")
            return
        if now - self._surveyed_at >= _SURVEY_INTERVAL_S:
            self._surveyed_at, self._tree = now, descendants(self._launcher.server)
            self._seen_pids.update(process.pid for process in self._tree)
            stall.saw_cpu_time(self._gauges.cpu_time_s(self._tree), now)
            # Getting ready is not the GPU idling. A command does not say when it is ready.
            if stall.has_started and self._activity in (None, "starting", "together"):
                self._gauges.sample_gpus()
            if cause := self._gauges.check_gpu_memory():
                self._kill("gpu_oom", cause)
                return
        if now - self._ram_read_at >= _RAM_INTERVAL_S:
            self._ram_read_at = now
            if self._job.run:  # its processes do not announce themselves
                self._tree = descendants(self._launcher.server)
            if cause := self._gauges.check_ram(self._tree, now):
                # Within its own limit, it may only have had the wrong neighbour.
                self._kill("host_oom", cause, may_be_transient=cause.endswith(MACHINE_SHORT))
                return
        give_up_s = self._job.give_up_s
        is_stepping, is_starting = self._activity not in _SILENT, self._activity == "starting"
        if stall.has_hung(now, is_stepping, self._knows_pace, is_starting):
            silence = format_duration(stall.silence_s(now))
            self._decide("hung", f"no progress for {silence}; its log has the stacks. {_HANG_HINT}")
            self._dump_stacks()
            kill_all(descendants(self._launcher.server))
        elif (
            give_up_s
            and self._activity not in _PREPARING
            and now - max(self._started_at, self._prepared_at) > give_up_s
            and stall.idle_s(now) < _SUSPICIOUSLY_IDLE_S  # else it may yet prove to be a hang
        ):
            self._decide("too_slow", f"it could not be timed in {format_duration(give_up_s)}")
            self._dump_stacks()  # a busy loop looks the same as a slow step
            kill_all(descendants(self._launcher.server))

    @property
    def _knows_pace(self) -> bool:
        """Even a command with step lines may validate in silence, for nobody knows how long."""
        return self._job.run is None or (self._has_seen_epoch and self._activity != "starting")

    def _kill(self, outcome: Outcome, cause: str, may_be_transient: bool = False) -> None:
        self._decide(outcome, cause, may_be_transient)
        kill_all(descendants(self._launcher.server))

    def _decide(self, outcome: Outcome, cause: str, may_be_transient: bool = False) -> None:
        ending = JobEnded(job=self._job.id, outcome=outcome, cause=cause)
        self._accept(updated(ending, may_be_transient=may_be_transient))

    def _accept(self, ending: JobEnded) -> None:
        if self._ending is not None:
            return
        if ending.reason in ("killed", "worker_died") and kernel_oom_kills() > self._oom_kills:
            cause = "the kernel killed it for want of host RAM"
            ending = JobEnded(job=self._job.id, outcome="host_oom", cause=cause)
        self._ending, self._ending_at = ending, time.monotonic()

    def _dump_stacks(self) -> None:
        """A command's Python prints its stack only as it aborts, and its workers go with it."""
        ours = [it for it in self._tree if it.pid in self._python_pids or it is self._tree[0]]
        for process in self._tree[1:_MOST_STACKS] if self._job.run else ours:
            with suppress(psutil.Error):
                role = " (a loader worker)" * (process.name() == TORCH_WORKER)
                self._log(f"Stack of process {process.pid}{role}:")
                process.send_signal(signal.SIGABRT if self._job.run else signal.SIGUSR1)
            time.sleep(0.1)  # one at a time, as they share the log
        time.sleep(0.2 * bool(self._job.run))  # for the last to be read

    def _remove_shared_memory(self) -> None:
        """torch unlinks each file right after making it, unless it is killed or fails first."""
        for pid in self._python_pids | self._seen_pids:
            for path in Path("/dev/shm").glob(f"torch_{pid}_*"):
                with suppress(OSError):
                    path.unlink()

    def _final_report(self) -> JobEnded:
        assert self._ending is not None
        if self._ending.cause:
            self._log(f"{self._ending.outcome}: {self._ending.cause}")
        busy_s = time.monotonic() - self._started_at if self._stall else 0.0
        return updated(self._ending, usage=self._gauges.usage(), busy_s=busy_s)

    def _log(self, line: str) -> None:
        with suppress(OSError), self._job.log.open("a", encoding="utf-8") as log:
            print(line, file=log)


def with_own_names(job: Job) -> Job:
    """A port and file names that no other run of a command has."""
    if job.run is None:
        return job
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        own = {"port": unused.getsockname()[1], "token": uuid.uuid4().hex[:12]}
    return updated(job, run=job.run.model_copy(update=own))
