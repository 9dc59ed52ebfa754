"""The child process of a job that runs a user's command."""

import itertools
import math
import resource
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from sweeper.base.record import updated
from sweeper.config.secrets import masked, shown_arguments
from sweeper.script.cleanup import clean_up
from sweeper.script.invocation import Invocation, changed_at
from sweeper.script.metrics import Metrics, UnreadableMetricError
from sweeper.script.run import ScriptRun
from sweeper.script.timing import throughput_of, timing_of
from sweeper.state.events import JobEnded, JobTimed
from sweeper.system.processes import adopt_orphans
from sweeper.worker.channel import Channel, Heartbeat
from sweeper.worker.command_epochs import EpochReporter, no_result
from sweeper.worker.errors import JobFailedError, ending_for_output, shows_failure
from sweeper.worker.job import Job, JobWarning

_PROBE_STEPS = 199  # no epoch is likely to have just so many
_WARN_S = 120.0  # without any result
_DWARFS_IMPORTS_S = 300.0
_SAVED_S = 1.0  # for which a checkpoint must have been left alone


def run_job(job: Job, channel: Channel) -> JobEnded:
    """Runs the job's command to train or to be timed, and sends what it reports."""
    adopt_orphans()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a hang is made to abort, for its stacks
    work = _CommandWork(job, channel)
    try:
        if job.kind in ("train", "retrain"):
            work.train()
        else:
            work.time()
    finally:
        if job.run and job.run.trial_dir is None:
            shutil.rmtree(job.invocation().trial_dir, ignore_errors=True)
    return job.ended("done")


class _CommandWork:
    """Trains or times one job's command."""

    # Of the latest attempt, as `_begin` sets them.
    _invocation: Invocation
    _script: ScriptRun

    def __init__(self, job: Job, channel: Channel) -> None:
        assert job.run is not None
        self._job, self._run, self._channel = job, job.run, channel
        self._command, self._beat = job.run.command, Heartbeat(job.id, channel)
        self._may_warn = True

    def train(self, may_resume: bool = True) -> None:
        job, command, invocation = self._job, self._command, self._job.invocation()
        is_resumed = may_resume and command.can_pause and invocation.latest_checkpoint() is not None
        done = job.epochs_recorded if is_resumed else 0
        script = self._begin(invocation, done, keeps_folder=is_resumed)
        reporter = EpochReporter(job, self._channel, script, done)
        if self._execute(command.arguments, lambda: self._must_be_stopped(reporter)):
            self._close_last(job.stop_epoch)
        if is_resumed and not script.epochs:
            print("It went on from a checkpoint whose result was lost, so it starts again.")
            return self.train(may_resume=False)
        if not reporter.has_diverged:
            reporter.evaluation = self._evaluate() if command.evaluate else None
            trained = max((epoch.number for epoch in script.epochs), default=done)
            if trained < job.stop_epoch and shows_failure(script.tail):
                raise JobFailedError(ending_for_output(0, job.id, script.tail, "the command"))
        reporter.report_rest()
        if reporter.reported >= job.stop_epoch:
            return None
        # It validates only now and then, and a segment without a score tells the search nothing.
        further = min(2 * job.stop_epoch, job.epochs)
        self._job = updated(job, last_epoch=further, epochs_recorded=reporter.reported)
        return self.train()

    def _must_be_stopped(self, reporter: EpochReporter) -> bool:
        """Whether it has trained enough, and will not end here by itself."""
        reporter.report_closed()
        job, script, used = self._job, self._script, self._command.placeholders
        if reporter.has_diverged:
            return True
        if not script.epochs or "stop_epoch" in used:
            return False
        latest = script.epochs[-1]
        # Without their numbers, two lines an epoch would be taken for two epochs.
        if latest.number > job.epochs and "epochs" not in used and script.epoch_log.is_numbered:
            return True
        closed = latest.number if latest.is_closed else latest.number - 1
        is_due = job.stop_epoch <= (closed if self._command.evaluate else reporter.reported)
        return is_due and latest.number < job.epochs and self._has_saved()

    def _has_saved(self) -> bool:
        """Whether the latest epoch's checkpoint is whole, be it saved before its line or after."""
        checkpoint, times = self._invocation.latest_checkpoint(), self._script.times()
        if checkpoint is None or not times:
            return False
        middle_at = self._script.epoch_log.closed[-1].ended_at - times[-1].seconds / 2
        return _SAVED_S < time.time() - changed_at(checkpoint) < time.monotonic() - middle_at

    def time(self, may_limit_steps: bool = True) -> None:
        job, invocation = self._job, self._job.invocation()
        if job.kind == "probe" and self._run.has_steps and may_limit_steps:
            invocation = replace(invocation, max_steps=_PROBE_STEPS)
        script = self._begin(invocation, done=0, keeps_folder=False)
        if self._execute(self._command.arguments, self._is_timed):
            self._close_last(job.epochs)
        if invocation.max_steps == script.step_log.steps == _PROBE_STEPS:  # it shortened its epoch
            return self.time(may_limit_steps=False)
        if (timing := timing_of(script)) is None:
            raise no_result(job, script, "result")
        # Found out now if it has run to its end, and not after a whole training more.
        has_ended = any(it.is_closed and it.number >= job.epochs for it in script.epochs[-1:])
        if has_ended and self._lacks_metric():
            raise no_result(job, script, "metric")
        if job.kind == "throughput":
            return self._channel.send(throughput_of(script, timing, job.knobs))
        return self._channel.send(JobTimed(job=job.id, timing=timing, device_name=job.device_name))

    def _is_timed(self) -> bool:
        """Whether it has run for long enough to give its epoch time."""
        job, script = self._job, self._script
        times, estimate = script.times(), script.step_log.estimate()
        if any(epoch_time.is_steady for epoch_time in times):
            return True
        began_at = script.step_log.first_at or script.started_at
        is_late = time.monotonic() - began_at > job.measure_s
        if estimate:
            return is_late or (job.kind == "probe" and estimate.is_converged)
        if not (is_late and times and job.kind == "timing") or job.is_whole_pass:
            return False
        # Without steps, only a second epoch shows the steady state. The first will do if its time
        # is free of the imports, or dwarfs them, or there is no time for another.
        longest_s = min(_DWARFS_IMPORTS_S, 0.4 * (job.give_up_s or math.inf))
        return "epoch_time_s" in script.epochs[0].values or times[0].seconds > longest_s

    def _begin(self, invocation: Invocation, done: int, keeps_folder: bool) -> ScriptRun:
        folder = invocation.trial_dir
        if folder.exists() and not keeps_folder:  # a program may resume whatever it finds there
            names = (folder.with_name(f"{folder.name}-attempt-{it}") for it in itertools.count(1))
            folder.rename(next(path for path in names if not path.exists()))
        invocation.make_folder()
        self._invocation = invocation
        self._script = ScriptRun(invocation, done, sys.stdout, self._on_output)
        self._beat.announce("starting")
        if self._command.setup:
            self._execute(self._command.setup, on_metrics=lambda _: None, who="its setup")
        return self._script

    def _on_output(self) -> None:
        script = self._script
        # Until its first step or epoch, nobody knows how long a silence is normal.
        if script.step_log.first_at or any(epoch.is_closed for epoch in script.epochs[:1]):
            self._beat.announce(None)
        self._beat(script.step_log.share)
        if self._may_warn and (warning := self._early_warning()):
            self._may_warn = False
            text = f"{warning} Expected {script.expectation()}."
            self._channel.send(JobWarning(job=self._job.id, text=text))

    def _early_warning(self) -> str | None:
        """A sign of a wrong pattern, which would otherwise show only after a whole training."""
        script = self._script
        if not (script.epochs or script.step_log.first_at):
            is_due = script.reader.has_near_miss or time.monotonic() - script.started_at > _WARN_S
            return "The command has given no result so far." if is_due else None
        if script.epoch_log.has_rival_metrics:
            return "Several lines give one epoch a metric, and the first counts."
        if len(script.epochs) > 2 and self._lacks_metric():
            return "The command has given no metric so far, which is fine if it validates later."
        return None

    def _lacks_metric(self) -> bool:
        is_expected = self._command.goal != "none" and not self._command.evaluate
        return is_expected and not any("metric" in epoch.values for epoch in self._script.epochs)

    def _execute(
        self,
        arguments: Sequence[str],
        has_enough: Callable[[], bool] = lambda: False,
        on_metrics: Callable[[Metrics], None] | None = None,
        who: str = "the command",
    ) -> bool:
        """Runs the setup, the training or the evaluation. True if it ended by itself."""
        job, invocation = self._job, self._invocation
        if invocation.cid_file.exists():  # of the step before
            print(clean_up(invocation))
        filled = invocation.filled(arguments)
        shown = masked(shown_arguments(filled), invocation.secret_values)
        print(f"--- {job.kind} on {job.place}: {shown}", flush=True)
        try:
            exit_code = self._script.run(arguments, has_enough, on_metrics)
        except UnreadableMetricError as error:
            raise JobFailedError(job.ended("crashed", str(error))) from None
        except (FileNotFoundError, PermissionError) as error:
            cause = f"cannot run {filled[0]}: {error.strerror}"
            raise JobFailedError(job.ended("crashed", cause)) from None
        if exit_code:
            raise JobFailedError(ending_for_output(exit_code, job.id, self._script.tail, who))
        return exit_code is not None

    def _close_last(self, last: int) -> None:
        log, command = self._script.epoch_log, self._command
        # A run that reports once, and is asked for one epoch, needs to name none.
        if not log.epochs and last == 1 and (command.evaluate or command.goal == "none"):
            log.add(Metrics({"epoch": 1}, "line"), time.monotonic())
        log.close(time.monotonic())

    def _evaluate(self) -> Metrics:
        found: list[Metrics] = []
        self._beat.announce("starting")
        self._execute(self._command.evaluate, on_metrics=found.append, who="its evaluation")
        if scored := [metrics for metrics in found if "metric" in metrics.values]:
            return scored[-1]
        raise no_result(self._job, self._script, "metric when evaluated")
