"""Sends a command's epochs to the supervisor, in the form that our own loop's have."""

import math
from contextlib import suppress
from dataclasses import replace

from sweeper.base.record import updated
from sweeper.script.durations import EpochTime
from sweeper.script.epochs import SeenEpoch
from sweeper.script.metrics import Metrics
from sweeper.script.run import ScriptRun
from sweeper.script.timing import timing_of, waiting_split
from sweeper.state.events import Epoch, EpochFinished, JobTimed, Score
from sweeper.worker.channel import Channel
from sweeper.worker.errors import JobFailedError, with_last_lines
from sweeper.worker.job import Job

_BEST_FILE = ".sweeper-best-score"


def no_result(job: Job, script: ScriptRun, lacking: str) -> JobFailedError:
    """The error for output that lacks a result: what was looked for, and what was printed."""
    ending = job.ended("crashed", f"it gave no {lacking}. Expected {script.expectation()}")
    return JobFailedError(with_last_lines(updated(ending, reason="no_result"), script.tail))


class EpochReporter:
    """Decides when each epoch that a program has printed can be sent, and with which score.

    An epoch without a score waits for the next that has one. The last waits for the exit, since the
    program may yet correct its score, or fail.
    """

    def __init__(self, job: Job, channel: Channel, script: ScriptRun, done: int) -> None:
        assert job.run is not None
        self._job, self._run, self._channel, self._script = job, job.run, channel, script
        self._command = job.run.command
        self.reported, self._closed, self._timings = done, 0, 0
        self._known: list[tuple[SeenEpoch, EpochTime]] = []
        self.evaluation: Metrics | None = None  # from `evaluate`; it replaces the printed scores
        self.has_diverged = False

    def report_closed(self) -> None:
        """Sends what can be sent while the program still runs."""
        closed = self._closed_epochs()
        if len(closed) == self._closed:
            return
        self._closed, latest = len(closed), closed[-1][0]
        self.has_diverged |= latest.is_own and latest.metric is None
        self._report_timing()
        # The score of `evaluate` may be another, and one without a number may be the last epoch's.
        inside, is_numbered = self._script.inside, self._script.epoch_log.is_numbered
        may_be_last = inside and not is_numbered and len(inside.epochs) >= self._job.epochs
        if not (self._command.evaluate or may_be_last):
            self._report([(seen, time) for seen, time in closed if seen.number < self._job.epochs])

    def report_rest(self) -> None:
        """Sends what is left once the program has ended, or raises what is wrong with it."""
        job, closed = self._job, self._closed_epochs()
        was_cut = self._script.epoch_log.is_numbered and "epochs" not in self._command.placeholders
        # A test pass may be logged as one more epoch, without the metric.
        is_extra = self._command.goal != "none" and not self._command.evaluate
        closed = [
            (seen, time)
            for seen, time in closed
            if seen.number <= job.epochs or not (was_cut or (is_extra and seen.metric is None))
        ]
        if not closed:
            raise no_result(job, self._script, "result")
        latest = closed[-1][0]
        if self.evaluation:
            for seen, _ in closed:
                seen.values.pop("metric", None)
            latest.values["metric"] = self.evaluation.values["metric"]
            latest.others = self.evaluation.others
        self._report_timing()
        if problem := self._problem(latest):
            self._report(closed[:-1] if latest.number <= job.epochs else [])
            raise problem
        self._report(closed)
        if latest.number < job.stop_epoch:
            self._report_early_stop(*next(it for it in reversed(closed) if self._has_score(it[0])))

    def _has_score(self, epoch: SeenEpoch) -> bool:
        return epoch.metric is not None or self._command.goal == "none"

    def _report_early_stop(self, scored: SeenEpoch, time: EpochTime) -> None:
        """The program has finished by its own rule, so its score stands for the epochs left."""
        print(f"It stopped early by itself, with its score from epoch {scored.number}.")
        job, unmeasured = self._job, EpochTime(time.seconds, is_steady=False)
        for number in range(self.reported + 1, job.epochs + 1):
            seen = replace(scored, number=number) if number == job.epochs else SeenEpoch(number, 0)
            epoch = self._epoch(seen, unmeasured, self._score(scored.metric or 0.0))
            self._send(updated(epoch, is_trained=False))
        self.reported = job.epochs

    def _score(self, metric: float) -> float:
        """With `best_epoch`, the best so far. It is kept in a file, to outlast a pause."""
        if not self._command.results.best_epoch:
            return metric
        file = self._job.invocation().trial_dir / _BEST_FILE
        with suppress(OSError, ValueError):
            best = min if self._command.goal == "minimize" else max
            metric = best(metric, float(file.read_text()))
        file.write_text(repr(metric))
        return metric

    def _send(self, epoch: Epoch) -> None:
        job = self._job
        self._channel.send(EpochFinished(job=job.id, epoch=epoch, device_name=job.device_name))

    def _problem(self, latest: SeenEpoch) -> JobFailedError | None:
        job, epochs, number = self._job, self._job.epochs, latest.number
        if self.has_diverged or ("metric" in latest.values and latest.metric is None):
            cause = f"its {self._command.metric_name} is no number in epoch {number}"
            return JobFailedError(job.ended("diverged", cause))
        if number > epochs:
            hint = "Each line with a metric counts as one: narrow the pattern, or read `epoch` too"
            if self._script.epoch_log.is_numbered:
                hint = "If its epoch 0 is no training epoch, add `first_epoch: 1` under `results`"
            cause = f"it reported {number} epochs, and not {epochs}. {hint}"
            return JobFailedError(job.ended("crashed", cause))
        if number < job.stop_epoch:
            ended = f"it exited with code 0 after {number} of {epochs} epochs"
            if not any(self._has_score(seen) for seen, _ in self._known):
                return no_result(job, self._script, f"metric: {ended}")
            if number == 1 and not self._script.epoch_log.is_numbered:
                cause = f"{ended}. If it reports only once, write `epochs: 1`"
                return JobFailedError(job.ended("crashed", cause))
        if number == epochs and latest.metric is None and self._command.goal != "none":
            return no_result(job, self._script, "metric in its last epoch")
        return None

    def _closed_epochs(self) -> list[tuple[SeenEpoch, EpochTime]]:
        if len(closed := self._script.epoch_log.closed) != len(self._known):
            self._known = list(zip(closed, self._script.times(), strict=True))
        return self._known

    def _report_timing(self) -> None:
        """After the first epoch, and again once there is a steady one."""
        job = self._job
        if self._run.wants_timing and self._timings < min(2, len(self._known)):
            self._timings = len(self._known)
            if timing := timing_of(self._script, self._run.data_fraction):
                timing = updated(timing, loader=self._run.loader)
                self._channel.send(JobTimed(job=job.id, timing=timing, device_name=job.device_name))

    def _report(self, closed: list[tuple[SeenEpoch, EpochTime]]) -> None:
        by_number = {seen.number: (seen, time) for seen, time in closed}
        for scored, scored_time in closed:
            metric = 0.0 if self._command.goal == "none" else scored.metric
            if metric is None or scored.number <= self.reported:
                continue
            metric = self._score(metric)
            for number in range(self.reported + 1, scored.number + 1):
                unseen = SeenEpoch(number, 0), EpochTime(scored_time.seconds, is_steady=False)
                self._send(self._epoch(*by_number.get(number, unseen), metric))
            self.reported = scored.number

    def _epoch(self, seen: SeenEpoch, time: EpochTime, metric: float) -> Epoch:
        values, loss = seen.values, seen.values.get("loss", math.nan)
        wait_s = min(values.get("data_wait_s", time.wait_s or 0.0), time.seconds)
        has_wait = "data_wait_s" in values or time.wait_s is not None
        is_wanted = seen.number == self._job.epochs and self._job.wants_score
        return Epoch(
            number=seen.number,
            metric=metric,
            other_metrics=seen.others,
            is_scored=seen.metric is not None,
            train_loss=loss if math.isfinite(loss) else None,
            train_time_s=time.seconds,
            data_wait_s=wait_s,
            val_time_s=values.get("val_time_s", time.val_s or 0.0),
            precision=None,
            is_steady=time.is_steady,
            score=Score(metric=metric, other_metrics=seen.others) if is_wanted else None,
            split=waiting_split(time.seconds, wait_s) if has_wait else None,
        )
