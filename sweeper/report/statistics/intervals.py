"""Intervals for confirmed scores, over seeds and validation samples, and for epoch times."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from sweeper.state.drift import speedup_over
from sweeper.state.events import Epoch, Score
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Quality, Trial

CONFIDENCE = 0.95
_OF_A_MEDIAN = math.pi / 2  # its variance against that of a mean
_NO_VARIANCE = 1e-30  # what rounding leaves of equal values
_ANY_NUMBER = (-math.inf, math.inf)


@dataclass(frozen=True)
class Interval:
    """A confidence interval of a score or a gain, and the sources of noise that it covers."""

    low: float
    high: float
    covers_seeds: bool
    covers_samples: bool

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def holds_zero(self) -> bool:
        return self.low <= 0 <= self.high


_NO_GAIN = Interval(0.0, 0.0, covers_seeds=True, covers_samples=True)


def bounds(interval: Interval | None) -> list[float] | None:
    """An interval's ends as JSON has them."""
    return list(interval.ends) if interval else None


@dataclass(frozen=True)
class _Variance:
    value: float
    freedom: int


class ScoreIntervals:
    """Student's t intervals of scores and gains, over seeds and validation samples.

    A few runs say little of a trial's own spread, so all trials' runs estimate one spread.
    """

    @classmethod
    def for_sweep(cls, state: SweepState) -> Self:
        """The intervals of a sweep's trials, kept within what its metric can be."""
        plan, is_accuracy = state.plan, state.spec.data.chance is not None
        samples = (plan.held_out_items if plan else 0) or state.val_items
        intervals = cls(state.trials, samples if is_accuracy else None, possible_scores(state))
        intervals._of_a_run = intervals._of_a_run or _from_first_runs(state)
        return intervals

    def __init__(
        self,
        trials: Iterable[Trial],
        right_or_wrong: int | None = None,
        possible: tuple[float, float] = _ANY_NUMBER,
    ) -> None:
        """`right_or_wrong` is the number of samples, if the score is an accuracy."""
        self._possible = possible
        span = possible[1] - possible[0]
        self._possible_gains = (-span, span)
        # That no sample was missed does not show that none could be (after Agresti and Coull).
        count = right_or_wrong
        self._least_variance = 2 * (count + 2) / (count + 4) ** 3 if count else 0.0
        self._of_a_run = _pooled(
            [score.metric for score in trial.confirmed.values()]
            for trial in {it.training: it for it in trials}.values()
        )

    def of(self, trial: Trial, bias: float = 0.0) -> Interval | None:
        """Around the mean of the confirming runs, less the `bias` from its having been chosen."""
        if trial.metric is None or not trial.confirmed:
            return None
        weight = 1 / len(trial.confirmed)
        return self._around(trial.metric, bias, weight, _groups(trial), self._possible)

    def of_gain(self, trial: Trial, other: Trial, bias: float = 0.0) -> Interval | None:
        """Of a confirmed gain, paired by sample: those that both get right or wrong add nothing."""
        ours, theirs = trial.metric, other.metric
        if ours is None or theirs is None or not (trial.confirmed and other.confirmed):
            return None
        if trial.training == other.training:
            return _NO_GAIN
        gaps = _gaps(_groups(trial), _groups(other))
        weight = 1 / len(trial.confirmed) + 1 / len(other.confirmed)
        return self._around(ours - theirs, bias, weight, gaps, self._possible_gains)

    def of_first_run(self, trial: Trial, bias: float = 0.0) -> Interval | None:
        """As `of`, for the first run on the search's items. None if that has no groups."""
        if trial.search_metric is None or not trial.search_groups:
            return None
        return self._around(trial.search_metric, bias, 1, trial.search_groups, self._possible)

    def of_first_gain(self, trial: Trial, other: Trial, bias: float = 0.0) -> Interval | None:
        """As `of_gain`, between first runs on the search's items. None if they have no groups."""
        if not trial.search_groups or len(trial.search_groups) != len(other.search_groups):
            return None
        if trial.training == other.training:
            return _NO_GAIN
        return self.between_runs(trial.curve[-1], other.curve[-1], bias)

    def between_runs(
        self, run: Score | Epoch, other: Score | Epoch, bias: float = 0.0
    ) -> Interval | None:
        """Of the difference between two single runs on the same items."""
        gaps = _gaps(run.groups, other.groups)
        return self._around(run.metric - other.metric, bias, 2, gaps, self._possible_gains)

    def _around(
        self,
        measured: float,
        bias: float,
        run_weight: float,
        groups: Sequence[float],
        limits: tuple[float, float],
    ) -> Interval | None:
        parts = []
        if self._of_a_run:
            parts.append(_Variance(run_weight * self._of_a_run.value, self._of_a_run.freedom))
        if len(groups) > 1:
            variance = max(_squares(groups) / (len(groups) - 1) / len(groups), self._least_variance)
            parts.append(_Variance(variance, len(groups) - 1))
        if not parts:
            return None
        # The bias is itself an estimate, with a standard error of about half its size.
        centre, half_width = measured - bias, math.hypot(_half_width(parts), bias)
        low, high = max(limits[0], centre - half_width), min(limits[1], centre + half_width)
        return Interval(low, high, bool(self._of_a_run), len(groups) > 1)


class TimeIntervals:
    """Intervals of epoch times and speed-ups, from repeated measurements of one quality.

    The variance of their logs is pooled over the trials.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._of_a_measurement = {
            quality: _pooled(_log_times(it) for it in trials if it.quality == quality)
            for quality in Quality
            if quality >= Quality.BESIDE_OTHERS
        }

    def of(self, trial: Trial) -> tuple[float, float] | None:
        """Of a trial's epoch time."""
        return self._around(trial.epoch_time_s, trial) if trial.epoch_time_s else None

    def of_speedup(self, trial: Trial, other: Trial) -> tuple[float, float] | None:
        """Of a speed-up, if both were timed in the same way: a neighbour's cost is no noise."""
        is_alone = {it.quality >= Quality.ALONE_SCALED_UP for it in (trial, other)}
        if trial is other or len(is_alone) > 1 or not (speedup := speedup_over(trial, other)):
            return None
        return self._around(speedup, trial, other)

    def _around(self, centre: float, *trials: Trial) -> tuple[float, float] | None:
        by_quality: dict[Quality, _Variance] = {}
        for trial in trials:
            if trial.is_time_in_doubt or not (pooled := self._of_a_measurement.get(trial.quality)):
                return None
            count = len(_log_times(trial))
            variance = pooled.value / count * (_OF_A_MEDIAN if count > 2 else 1)
            variance += by_quality[trial.quality].value if trial.quality in by_quality else 0
            by_quality[trial.quality] = _Variance(variance, pooled.freedom)
        factor = math.exp(_half_width(list(by_quality.values())))
        return centre / factor, centre * factor


def t_quantile(freedom: float) -> float:
    """How many standard errors an interval reaches to each side."""
    from scipy.special import stdtrit  # slow to import, and most commands never need it

    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2))


def possible_scores(state: SweepState) -> tuple[float, float]:
    """The range of the metric. A user's declares none, so it is told from the scores so far."""
    if state.spec.data.chance is not None:
        return 0.0, 1.0
    seen = [
        score
        for trial in state.trials
        for score in (trial.search_metric, *(it.metric for it in trial.confirmed.values()))
        if score is not None
    ]
    if min(seen, default=0) < 0:
        return _ANY_NUMBER
    is_share = state.spec.goal == "maximize" and max(seen, default=0) <= 1
    return 0.0, 1.0 if is_share else math.inf


def _pooled(samples: Iterable[list[float]]) -> _Variance | None:
    repeated = [values for values in samples if len(values) > 1]
    freedom = sum(len(values) - 1 for values in repeated)
    return _Variance(sum(map(_squares, repeated)) / freedom, freedom) if freedom else None


def _from_first_runs(state: SweepState) -> _Variance | None:
    """The variance between seeds, for a sweep in which no trial has two confirming runs.

    It is half that of the trials' changes from first to fresh run, less what the samples explain.
    """
    pairs = [
        (trial.curve[-1], score)
        for trial in {trial.training: trial for trial in state.trials}.values()
        for seed, score in trial.confirmed.items()
        if seed != state.spec.seed and len(trial.search_groups) > 1 and len(score.groups) > 1
    ]
    if len(pairs) < 2:
        return None
    if state.plan and state.plan.held_out_items:
        by_samples = _sampling_squares([first.groups for first, _ in pairs])
        by_samples += _sampling_squares([fresh.groups for _, fresh in pairs])
    else:
        by_samples = _sampling_squares([_gaps(one.groups, two.groups) for one, two in pairs])
    squares = _squares([fresh.metric - first.metric for first, fresh in pairs])
    return _Variance(max(0.0, squares - by_samples) / (len(pairs) - 1) / 2, len(pairs) - 1)


def _sampling_squares(runs: Sequence[Sequence[float]]) -> float:
    """The `_squares` of some runs' means that the choice of samples alone would give."""
    common = [statistics.fmean(scores) for scores in zip(*runs, strict=False)]
    return sum(_squares(_gaps(run, common)) for run in runs) / (len(common) - 1) / len(common)


def _gaps(groups: Sequence[float], others: Sequence[float]) -> list[float]:
    """Empty if either run has no groups."""
    return [one - other for one, other in zip(groups, others, strict=False)]


def _squares(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return sum((value - mean) ** 2 for value in values)


def _half_width(parts: list[_Variance]) -> float:
    if (variance := sum(part.value for part in parts)) < _NO_VARIANCE:
        return 0.0
    freedom = variance**2 / sum(part.value**2 / part.freedom for part in parts)  # Welch
    return t_quantile(freedom) * math.sqrt(variance)


def _log_times(trial: Trial) -> list[float]:
    return [math.log(it.epoch_time_s) for it in trial.measurements if it.quality == trial.quality]


def _groups(trial: Trial) -> list[float]:
    """The mean over its runs. Those of a sweep that an older release began may have no groups."""
    by_run = [score.groups for score in trial.confirmed.values() if score.groups]
    return [statistics.fmean(scores) for scores in zip(*by_run, strict=True)]
