"""Puts what a log's lines say together into epochs, through repeats, restarts and totals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from sweeper.script.programs.record import Finding, LoggedEpoch, Reading, TrainingLog
from sweeper.script.programs.table import Format, Program, Score

WARM_UP_SHARE = 0.2  # of the rates or steps, where there are no epochs to leave one out of
_FACTS = "ranks", "steps", "samples", "batch_size", "global_batch_size"
_COARSE_S = 20  # below this, whole seconds are too few digits
_ROUNDING = 0.03  # of the epochs that the Trainer prints


def collect(findings: Iterable[Finding], format: Format, program: Program | None) -> TrainingLog:
    """The log that these findings make up."""
    collector = _Collector(format)
    for finding in findings:
        collector.add(finding)
    return collector.finished(program)


class _Steps:
    """The step times of one epoch, or of a training that has no epochs."""

    def __init__(self, is_of_an_epoch: bool = True) -> None:
        self._is_of_an_epoch = is_of_an_epoch
        self._seen: dict[float, Reading] = {}
        self._are_means = False

    def add(self, finding: Finding) -> None:
        values = finding.values
        if seconds := values.get("mean_step_time_s") or values.get("step_time_s"):
            self._seen[values["step"]] = finding.reading(seconds)  # ranks repeat a step
            self._are_means = "mean_step_time_s" in values

    def __len__(self) -> int:
        return len(self._seen)

    @property
    def last(self) -> float:
        return max(self._seen, default=0)

    def mean(self, skipped_share: float = 0.0) -> Reading | None:
        """The mean time of a step, without that share of the first lines."""
        steps = sorted(self._seen)
        skipped = math.ceil(skipped_share * len(steps))
        if len(steps) <= skipped:
            return None
        # A resumed run's steps count on, while its mean starts anew.
        start = max(-1, 2 * steps[0] - steps[1]) if steps[1:] and not self._is_of_an_epoch else -1
        totals = [(start, 0.0)]
        for step in steps:
            before, total_s = (start, 0.0) if self._are_means else totals[-1]
            totals.append((step, total_s + (step - before) * self._seen[step].value))
        (first, first_s), (last, last_s), line = totals[skipped], totals[-1], self._seen[steps[-1]]
        if last_s <= first_s:
            return None
        return Reading((last_s - first_s) / (last - first), line.line_number, line.text)


@dataclass
class _Epoch:
    """What is known of one epoch so far."""

    number: int | None
    start: int  # how often the training had been restarted
    steps: _Steps
    time_s: Reading | None = None
    val_time_s: float | None = None
    scores: dict[Score, Reading] = field(default_factory=dict)


class _Collector:
    """Takes findings in the order of their lines."""

    def __init__(self, format: Format) -> None:
        self._format, self._rate_of = format, format.rate_of
        self._epochs: list[_Epoch] = []
        self._named: int | None = None  # the epoch that was named last
        self._start = 0
        self._elapsed_s, self._elapsed_epoch = 0.0, 0  # the latest running total, and its epoch
        self._progress: list[float] = []  # the epochs named since the start, with their fractions
        self._mean_epoch_s: Reading | None = None
        self._rates: list[Reading] = []
        self._facts: dict[str, float] = {}

    def add(self, finding: Finding) -> None:
        values = finding.values
        if "epoch_time_s" not in values:
            self._note_facts(values)
        if finding.is_restart:
            self._start, self._progress = self._start + 1, []
        if "epoch" in values:
            self._named = math.ceil(values["epoch"])
        if values.get("samples_per_s", 0) > 0:
            self._rates.append(finding.reading(values["samples_per_s"]))
            self._rate_of = finding.rate_of or self._rate_of
            if self._format.rate_of == "all" and (step_s := values.get("mean_step_time_s")):
                # The first step is the slowest, so its time has the most digits.
                self._facts.setdefault("global_batch_size", round(step_s * values["samples_per_s"]))
        if "run_time_s" in values:
            self._add_run(finding)
        elif "epoch" in values and values["epoch"] not in self._progress[-1:]:
            is_onward = not self._progress or values["epoch"] > self._progress[-1]
            self._progress = self._progress if is_onward else []
            self._progress.append(values["epoch"])
        if (seconds := self._epoch_time_s(values)) > 0:
            self._add_time(finding, seconds)
        elif "step" in values:
            self._training().steps.add(finding)
        if "val_time_s" in values:
            self._current().val_time_s = values["val_time_s"]
        for score, value in finding.scores.items():
            if self._named is None and score in self._current().scores:
                if self._current().scores[score].text == finding.line.text.strip():
                    continue
                self._begin()
            if score.keeps == "last" or score not in self._current().scores:
                self._current().scores[score] = finding.reading(value)

    def finished(self, program: Program | None) -> TrainingLog:
        found = {score for epoch in self._epochs for score in epoch.scores}
        score = min(found, key=self._preference, default=None)
        measured = sum(epoch.time_s is not None for epoch in self._epochs)
        epochs, started = [], set[int]()
        for epoch in self._epochs:
            estimate = None if epoch.time_s or measured > 1 else self._estimate(epoch)
            time_s, value = epoch.time_s or estimate, epoch.scores.get(score) if score else None
            is_warm_up = epoch.start not in started
            if time_s:
                started.add(epoch.start)
            if time_s or value:
                epochs.append(
                    LoggedEpoch(
                        epoch.number, value, time_s, bool(estimate), is_warm_up, epoch.val_time_s
                    )
                )
        steps = max((epoch.steps for epoch in reversed(self._epochs)), key=len, default=_Steps())
        return TrainingLog(
            program=program,
            format=self._format,
            epochs=tuple(epochs),
            score=score,
            mean_epoch_s=self._mean_epoch_s,
            step_time_s=steps.mean(WARM_UP_SHARE),
            rates=tuple(self._rates),
            rate_of=self._rate_of,
            facts=self._facts,
        )

    def _preference(self, score: Score) -> tuple[int, str]:
        names = [known.name for known in self._format.scores]
        exact = score in self._format.scores
        place = self._format.scores.index(score) if exact else names.index(score.name)
        return place, str(score.column)

    def _epoch_time_s(self, values: dict[str, float]) -> float:
        if "elapsed_s" in values:
            before_s, self._elapsed_s = self._elapsed_s, values["elapsed_s"]
            if self._elapsed_s < before_s:  # the clock starts anew with a resumed run
                self._start, before_s = self._start + 1, 0.0
            passed = (self._named or 0) - self._elapsed_epoch if before_s else 1
            self._elapsed_epoch = self._named or 0
            return (self._elapsed_s - before_s) / max(1, passed)
        seconds = values.get("epoch_time_s", -1.0)
        if 0 <= seconds < _COARSE_S and seconds.is_integer():
            rate = values.get("steps_per_s")
            step_s = 1 / rate if rate else values.get("mean_step_time_s", 0)
            if (finer_s := values.get("steps", 0) * step_s) and abs(finer_s - seconds) < 1:
                return finer_s
        return seconds

    def _add_time(self, finding: Finding, seconds: float) -> None:
        epoch = self._training()
        if epoch.time_s and self._named is None:
            epoch = self._begin()
        # Ranks repeat a time, and a bar is drawn again once validation has added to it.
        if epoch.time_s is None or finding.replaces:
            epoch.time_s = finding.reading(seconds)
            self._note_facts(finding.values)  # so not the steps of a test pass that follows

    def _note_facts(self, values: dict[str, float]) -> None:
        self._facts |= {name: values[name] for name in _FACTS if values.get(name, 0) > 0}

    def _add_run(self, finding: Finding) -> None:
        """A resumed run's time is of the epochs since, and nothing but its first line tells."""
        began = 0.0
        if len(self._progress) > 1:
            stride = max(later - earlier for earlier, later in pairwise(self._progress))
            earliest = self._progress[0] - stride
            if earliest > _ROUNDING:
                whole = math.ceil(earliest - _ROUNDING)  # checkpoints are mostly of whole epochs
                began = whole if whole < self._progress[0] else earliest
                self._rates.clear()  # some versions count the samples of all epochs
        if (epochs := finding.values.get("epoch", 0) - began) > 0:
            self._mean_epoch_s = finding.reading(finding.values["run_time_s"] / epochs)
        self._progress = []

    def _current(self) -> _Epoch:
        latest = self._epochs[-1].number if self._epochs else None
        if latest is not None and latest < (self._named or 0):
            return self._begin()
        recent = (epoch for epoch in reversed(self._epochs) if epoch.number == self._named)
        return next(recent, None) or self._begin()

    def _training(self) -> _Epoch:
        """The epoch that is being trained. One that is trained again replaces all from it on."""
        if (named := self._named) is not None:
            trained = (it for it in reversed(self._epochs) if it.time_s or it.steps)
            if (latest := next(trained, None)) and latest.number is not None:
                if latest.start == self._start and named < latest.number - 1:  # no rank lags so
                    self._start += 1
                if latest.start != self._start:
                    self._epochs = [it for it in self._epochs if (it.number or 0) < named]
        epoch = self._current()
        return epoch if epoch.start == self._start else self._begin()

    def _begin(self) -> _Epoch:
        self._epochs.append(_Epoch(self._named, self._start, _Steps(self._named is not None)))
        return self._epochs[-1]

    def _estimate(self, epoch: _Epoch) -> Reading | None:
        steps, mean = self._facts.get("steps"), epoch.steps.mean()
        if not (steps and mean) or epoch.number is None or epoch.steps.last < steps / 2 - 1:
            return None
        return Reading(steps * mean.value, mean.line_number, mean.text)
