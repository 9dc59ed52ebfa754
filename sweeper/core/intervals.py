"""Intervals for confirmed scores, over seeds and validation samples."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sweeper.core.state import SweepState
from sweeper.core.trial import Trial

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    covers_seeds: bool
    covers_samples: bool

    @property
    def holds_zero(self) -> bool:
        return self.low <= 0 <= self.high


@dataclass(frozen=True)
class _Variance:
    value: float
    freedom: int


class Intervals:
    """A few runs say little of a trial's own spread, so all trials' runs estimate one spread."""

    @classmethod
    def for_sweep(cls, state: SweepState) -> Self:
        plan, is_accuracy = state.plan, state.spec.data.chance is not None
        samples = (plan.held_out_items if plan else 0) or state.val_items
        return cls(state.trials, samples if is_accuracy else None)

    def __init__(self, trials: Iterable[Trial], right_or_wrong: int | None = None) -> None:
        """`right_or_wrong` is the number of samples, if the score is an accuracy."""
        # That no sample was missed does not show that none could be (after Agresti and Coull).
        count = right_or_wrong
        self._least_variance = 2 * (count + 2) / (count + 4) ** 3 if count else 0.0
        runs = [
            [score.metric for score in trial.confirmed.values()]
            for trial in {it.training: it for it in trials}.values()
            if len(trial.confirmed) > 1
        ]
        freedom = sum(len(metrics) - 1 for metrics in runs)
        squares = sum(statistics.variance(metrics) * (len(metrics) - 1) for metrics in runs)
        self._of_a_run = _Variance(squares / freedom, freedom) if freedom else None

    def of(self, trial: Trial) -> Interval | None:
        if trial.metric is None or not trial.confirmed:
            return None
        return self._around(trial.metric, 1 / len(trial.confirmed), _groups(trial))

    def of_gain(self, trial: Trial, other: Trial) -> Interval | None:
        """Paired by validation sample: those that both get right or wrong add no doubt."""
        if (
            trial.metric is None
            or other.metric is None
            or not (trial.confirmed and other.confirmed)
        ):
            return None
        if trial.training == other.training:
            return Interval(0.0, 0.0, covers_seeds=True, covers_samples=True)
        gaps = [one - two for one, two in zip(_groups(trial), _groups(other), strict=False)]
        weight = 1 / len(trial.confirmed) + 1 / len(other.confirmed)
        return self._around(trial.metric - other.metric, weight, gaps)

    def _around(self, centre: float, run_weight: float, groups: list[float]) -> Interval | None:
        from scipy.special import stdtrit  # slow to import, and most commands never need it

        parts = []
        if self._of_a_run:
            parts.append(_Variance(run_weight * self._of_a_run.value, self._of_a_run.freedom))
        if len(groups) > 1:
            variance = max(statistics.variance(groups) / len(groups), self._least_variance)
            parts.append(_Variance(variance, len(groups) - 1))
        if not parts:
            return None
        variance, reach = sum(part.value for part in parts), 0.0
        if variance:
            freedom = variance**2 / sum(part.value**2 / part.freedom for part in parts)  # Welch
            reach = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)
        return Interval(centre - reach, centre + reach, bool(self._of_a_run), len(groups) > 1)


def _groups(trial: Trial) -> list[float]:
    by_run = [score.groups for score in trial.confirmed.values()]
    return [statistics.fmean(scores) for scores in zip(*by_run, strict=True)]
