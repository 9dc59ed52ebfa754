"""The child process of a job that runs a user's command."""

import resource
import shutil
import time

from sweeper.base.record import updated
from sweeper.script.hook import Cut
from sweeper.script.invocation import changed_at
from sweeper.script.metrics import Metrics
from sweeper.state.events import JobEnded
from sweeper.system.processes import adopt_orphans
from sweeper.worker.channel import Channel
from sweeper.worker.command_epochs import EpochReporter, no_result
from sweeper.worker.command_timing import CommandTiming
from sweeper.worker.command_work import CommandWork
from sweeper.worker.errors import JobFailedError, ending_for_output, shows_failure
from sweeper.worker.job import Job

_SAVED_S = 1.0  # for which a checkpoint must have been left alone


def run_job(job: Job, channel: Channel) -> JobEnded:
    """Runs the job's command to train or to be timed, and sends what it reports."""
    adopt_orphans()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a hang is made to abort, for its stacks
    try:
        if job.kind in ("train", "retrain"):
            _CommandTraining(job, channel).train()
        else:
            CommandTiming(job, channel).run()
    finally:
        job.hook_records.unlink(missing_ok=True)
        if job.run and job.run.trial_dir is None:
            shutil.rmtree(job.invocation().trial_dir, ignore_errors=True)
    return job.ended("done")


class _CommandTraining(CommandWork):
    """Trains a job's command up to its last epoch."""

    _loader: str | None = None  # to cut, if it is another than the sweep's first timing found
    _has_reported = False

    def train(self, may_resume: bool = True) -> None:
        job, command, invocation = self.job, self.command, self.job.invocation()
        is_resumed = may_resume and command.can_pause and invocation.latest_checkpoint() is not None
        done = job.epochs_recorded if is_resumed else 0
        script = self.begin(invocation, done, is_resumed, self._cut())
        reporter = EpochReporter(job, self.channel, script, done)
        if self.execute(command.arguments, lambda: self._must_be_stopped(reporter)):
            self.close_last(job.stop_epoch)
        self._has_reported = reporter.reported > done
        if self._is_wrongly_cut():
            return self._train_with_other_cut(may_resume)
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
        self.job = updated(job, last_epoch=further, epochs_recorded=reporter.reported)
        return self.train()

    def _cut(self) -> Cut | None:
        settings = self.settings
        known = self._loader or (settings.loader.name if settings.loader else "")
        return (
            Cut(known, settings.data_fraction, epochs=self.job.epochs) if settings.is_cut else None
        )

    def _is_wrongly_cut(self) -> bool:
        """Whether it trains on more than its share, and so could not be compared with the rest."""
        script, cut = self.script, self._cut()
        if cut is None or not (script.inside or script.epoch_log.closed):
            return False
        latest = script.inside.hook.training[-1] if script.inside else None
        return latest is None or not (latest.is_cut or cut.kept(latest.steps or 0) == latest.steps)

    def _train_with_other_cut(self, may_resume: bool) -> None:
        """A knob may give it another kind of data set."""
        inside = self.script.inside
        if inside is None or self._loader or self._has_reported:
            reason = self.script.obstacle or "its loader changed"
            cause = f"its epochs could not be shortened, because {reason}. Pass --data-fraction 1"
            raise JobFailedError(self.job.ended("crashed", cause))
        self._loader = inside.hook.training[-1].loader
        self.train(may_resume)

    def _must_be_stopped(self, reporter: EpochReporter) -> bool:
        """Whether it has trained enough, and will not end here by itself."""
        if self._is_wrongly_cut():
            return True
        reporter.report_closed()
        job, script, used = self.job, self.script, self.command.placeholders
        if reporter.has_diverged:
            return True
        if not script.epochs or "stop_epoch" in used:
            return False
        latest = script.epochs[-1]
        # Without their numbers, two lines an epoch would be taken for two epochs.
        if latest.number > job.epochs and "epochs" not in used and script.epoch_log.is_numbered:
            return True
        closed = latest.number if latest.is_closed else latest.number - 1
        is_due = job.stop_epoch <= (closed if self.command.evaluate else reporter.reported)
        return is_due and latest.number < job.epochs and self._has_saved()

    def _has_saved(self) -> bool:
        """Whether the latest epoch's checkpoint is whole, be it saved before its line or after."""
        checkpoint, times = self.invocation.latest_checkpoint(), self.script.outside_times()
        if checkpoint is None or not times:
            return False
        middle_at = self.script.epoch_log.closed[-1].ended_at - times[-1].seconds / 2
        return _SAVED_S < time.time() - changed_at(checkpoint) < time.monotonic() - middle_at

    def _evaluate(self) -> Metrics:
        found: list[Metrics] = []
        self.beat.announce("starting")
        self.execute(self.command.evaluate, on_metrics=found.append, who="its evaluation")
        if scored := [metrics for metrics in found if "metric" in metrics.values]:
            return scored[-1]
        raise no_result(self.job, self.script, "metric when evaluated")
