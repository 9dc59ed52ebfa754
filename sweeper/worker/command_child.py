"""The process that runs a user's command as a job."""

import itertools
import math
import resource
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sweeper.config.secrets import masked, shown_arguments
from sweeper.script.cleanup import clean_up
from sweeper.script.invocation import Invocation, changed_at
from sweeper.script.metrics import Metrics, UnreadableMetricError
from sweeper.script.timing import throughput_of, timing_of
from sweeper.script.watcher import Watcher
from sweeper.state.events import JobEnded, JobTimed
from sweeper.system.processes import adopt_orphans
from sweeper.worker.channel import Channel, Heartbeat
from sweeper.worker.command_epochs import EpochReporter, failure, no_result
from sweeper.worker.errors import JobFailedError, ending_for, ending_for_output, shows_failure
from sweeper.worker.isolation import isolate
from sweeper.worker.job import Job, Remark

_PROBE_STEPS = 199  # no epoch is likely to have just so many
_REMARK_S = 120.0
_DWARFS_IMPORTS_S = 300.0
_SAVED_S = 1.0  # for which a checkpoint must have been left alone


def run_command(job: Job, channel: Channel) -> None:
    ending = JobEnded(job=job.id, outcome="done")
    try:
        isolate(job)
        adopt_orphans()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a hang is made to abort, for its stacks
        work = _CommandWork(job, channel)
        if job.kind in ("train", "retrain"):
            work.train()
        else:
            work.time()
    except JobFailedError as error:
        ending = error.ending
    except BaseException as error:
        ending = ending_for(error, job.id)
        traceback.print_exc()
    finally:
        if job.run and job.run.trial_dir is None:
            shutil.rmtree(job.invocation().trial_dir, ignore_errors=True)
    channel.send(ending)


class _CommandWork:
    def __init__(self, job: Job, channel: Channel) -> None:
        assert job.run is not None
        self._job, self._run, self._channel = job, job.run, channel
        self._command, self._beat = job.run.command, Heartbeat(job.id, channel)
        self._may_remark = True

    def train(self, may_resume: bool = True) -> None:
        job, command, invocation = self._job, self._command, self._job.invocation()
        is_resumed = may_resume and command.can_pause and invocation.latest_checkpoint() is not None
        done = job.epochs_recorded if is_resumed else 0
        watcher = self._begin(invocation, done, keeps_folder=is_resumed)
        reporter = EpochReporter(job, self._channel, watcher, done)
        if self._execute(watcher, command.arguments, partial(self._has_trained, watcher, reporter)):
            self._close_last(watcher, job.last_epoch or job.epochs)
        if is_resumed and not watcher.log.epochs:
            print("It went on from a checkpoint whose result was lost, so it starts again.")
            return self.train(may_resume=False)
        if command.evaluate and not reporter.has_diverged:
            self._evaluate(watcher, reporter)
        trained = max((epoch.number for epoch in watcher.log.epochs), default=done)
        if (
            not reporter.has_diverged
            and trained < (job.last_epoch or job.epochs)
            and shows_failure(watcher.tail)
        ):
            raise JobFailedError(ending_for_output(0, job.id, watcher.tail, "the command"))
        reporter.report_rest()
        if reporter.reported >= (last := job.last_epoch or job.epochs):
            return None
        # It validates only now and then, and a stint without a score would tell the race nothing.
        further = {"last_epoch": min(2 * last, job.epochs), "epochs_recorded": reporter.reported}
        self._job = job.model_copy(update=further)
        return self.train()

    def _has_trained(self, watcher: Watcher, reporter: EpochReporter) -> bool:
        """Whether to end it, as it will not end here by itself."""
        reporter.report_closed()
        job, epochs, used = self._job, watcher.log.epochs, self._command.placeholders
        last = job.last_epoch or job.epochs
        if reporter.has_diverged:
            return True
        if not epochs or "stop_epoch" in used:
            return False
        # Without their numbers, two lines an epoch would be taken for two epochs.
        if epochs[-1].number > job.epochs and "epochs" not in used and watcher.log.is_numbered:
            return True
        closed = epochs[-1].number - (not epochs[-1].is_closed)
        is_due = last <= (closed if self._command.evaluate else reporter.reported)
        return is_due and epochs[-1].number < job.epochs and _has_saved(self._invocation, watcher)

    def time(self, may_limit_steps: bool = True) -> None:
        job, invocation = self._job, self._job.invocation()
        if job.kind == "probe" and self._run.has_steps and may_limit_steps:
            invocation = replace(invocation, max_steps=_PROBE_STEPS)
        watcher = self._begin(invocation, done=0, keeps_folder=False)

        def has_enough() -> bool:
            times, pace = watcher.times(), watcher.steps.pace()
            if any(it.is_steady for it in times):
                return True
            if job.kind == "probe" and pace and pace.is_settled:
                return True
            began_at = watcher.steps.first_at or watcher.started_at
            is_late = time.monotonic() - began_at > job.measure_s
            # Without steps, only a second epoch shows the steady state.
            may_stop = job.kind == "timing" and not job.is_whole_pass
            return is_late and (
                pace is not None or (may_stop and _first_epoch_will_do(job, watcher))
            )

        if self._execute(watcher, self._command.arguments, has_enough):
            self._close_last(watcher, job.epochs)
        if invocation.max_steps == watcher.steps.steps == _PROBE_STEPS:  # it shortened its epoch
            return self.time(may_limit_steps=False)
        if (timing := timing_of(watcher)) is None:
            raise no_result(job, watcher, "result")
        self._refuse_unscored(watcher)
        if job.kind == "throughput":
            return self._channel.send(throughput_of(watcher, timing, job.knobs))
        return self._channel.send(JobTimed(job=job.id, timing=timing, device_name=job.device_name))

    def _begin(self, invocation: Invocation, done: int, keeps_folder: bool) -> Watcher:
        folder = invocation.trial_dir
        if folder.exists() and not keeps_folder:  # a program may resume whatever it finds there
            names = (folder.with_name(f"{folder.name}-attempt-{it}") for it in itertools.count(1))
            folder.rename(next(path for path in names if not path.exists()))
        invocation.make_folder()
        self._invocation = invocation
        watcher = Watcher(invocation, done, sys.stdout, lambda: self._show_life(watcher))
        self._beat.announce("starting")
        if self._command.setup:
            self._execute(watcher, self._command.setup, on_figures=lambda _: None, who="its setup")
        return watcher

    def _show_life(self, watcher: Watcher) -> None:
        """Until it has shown its pace, nobody knows how long a silence is normal."""
        if watcher.steps.first_at or any(epoch.is_closed for epoch in watcher.log.epochs[:1]):
            self._beat.announce(None)
        self._beat(watcher.steps.share)
        if self._may_remark and (lack := self._lack(watcher)):
            self._may_remark = False
            remark = f"{lack} Expected {watcher.expectation()}."
            self._channel.send(Remark(job=self._job.id, text=remark))

    def _lack(self, watcher: Watcher) -> str | None:
        """A wrong pattern would otherwise show only after a whole training."""
        epochs, command = watcher.log.epochs, self._command
        if not (epochs or watcher.steps.first_at):
            is_due = watcher.has_near_miss or time.monotonic() - watcher.started_at > _REMARK_S
            return "The command has given no result so far." if is_due else None
        if watcher.log.has_rival_metrics:
            return "Several lines give one epoch a metric, and the first counts."
        is_unscored = len(epochs) > 2 and not any("metric" in it.values for it in epochs)
        if is_unscored and command.goal != "none" and not command.evaluate:
            return "The command has given no metric so far, which is fine if it validates later."
        return None

    def _execute(
        self,
        watcher: Watcher,
        arguments: Sequence[str],
        has_enough: Callable[[], bool] = lambda: False,
        on_figures: Callable[[Metrics], None] | None = None,
        who: str = "the command",
    ) -> bool:
        """Whether it ended by itself."""
        job, invocation = self._job, self._invocation
        if invocation.cid_file.exists():  # of the step before
            print(clean_up(invocation))
        filled = invocation.filled(arguments)
        shown = masked(shown_arguments(filled), invocation.secret_values)
        print(f"--- {job.kind} on {job.place}: {shown}", flush=True)
        try:
            exit_code = watcher.run(arguments, has_enough, on_figures)
        except UnreadableMetricError as error:
            raise failure(job, str(error)) from None
        except (FileNotFoundError, PermissionError) as error:
            raise failure(job, f"cannot run {filled[0]}: {error.strerror}") from None
        if exit_code:
            raise JobFailedError(ending_for_output(exit_code, job.id, watcher.tail, who))
        return exit_code is not None

    def _close_last(self, watcher: Watcher, last: int) -> None:
        """A run that reports once, and is asked for one epoch, needs to name none."""
        if (
            not watcher.log.epochs
            and last == 1
            and (self._command.evaluate or self._command.goal == "none")
        ):
            watcher.log.add(Metrics({"epoch": 1}, "line"), time.monotonic())
        watcher.log.close(time.monotonic())

    def _evaluate(self, watcher: Watcher, reporter: EpochReporter) -> None:
        found: list[Metrics] = []
        self._beat.announce("starting")
        self._execute(
            watcher, self._command.evaluate, on_figures=found.append, who="its evaluation"
        )
        scored = [it for it in found if "metric" in it.values]
        if not scored:
            raise no_result(self._job, watcher, "metric when evaluated")
        reporter.score_last(scored[-1])

    def _refuse_unscored(self, watcher: Watcher) -> None:
        """Found out now if it has run to its end, and not after a whole training more."""
        epochs, command = watcher.log.epochs, self._command
        has_ended = bool(epochs) and epochs[-1].is_closed and epochs[-1].number >= self._job.epochs
        is_wanted = command.goal != "none" and not command.evaluate
        if has_ended and is_wanted and not any("metric" in it.values for it in epochs):
            raise no_result(self._job, watcher, "metric")


def _first_epoch_will_do(job: Job, watcher: Watcher) -> bool:
    """Whether its time is free of the imports, or dwarfs them, or there is no time for another."""
    if not (times := watcher.times()):
        return False
    longest_s = min(_DWARFS_IMPORTS_S, 0.4 * (job.give_up_s or math.inf))
    return "epoch_time_s" in watcher.log.epochs[0].values or times[0].seconds > longest_s


def _has_saved(invocation: Invocation, watcher: Watcher) -> bool:
    """Whether the latest epoch's checkpoint is whole, be it saved before its line or after."""
    checkpoint, times = invocation.latest_checkpoint(), watcher.times()
    if checkpoint is None or not times:
        return False
    ended_at = [epoch.ended_at for epoch in watcher.log.epochs if epoch.is_closed][-1]
    since_middle_s = time.monotonic() - ended_at + times[-1].seconds / 2
    return _SAVED_S < time.time() - changed_at(checkpoint) < since_middle_s
