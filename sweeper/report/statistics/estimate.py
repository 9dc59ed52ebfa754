"""The figures that are stated for a pick: its score, and its gain over another trial."""

from dataclasses import dataclass

from sweeper.report.statistics.intervals import Interval, ScoreIntervals
from sweeper.state.front import PickCriteria, Point
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


@dataclass(frozen=True)
class Estimate:
    """A score, or a difference between two, in the metric's own units."""

    value: float  # corrected for the choice, where that is possible
    measured: float
    interval: Interval | None


class PickEstimator:
    """Estimates a pick's score and gain without the bias of its having been chosen by them.

    `criteria` are those that chose it. Pass None for a point that the user named.
    """

    def __init__(self, state: SweepState, pick: Point, criteria: PickCriteria | None) -> None:
        from sweeper.report.statistics.optimism import optimism_of  # NumPy is slow to import

        self._state, self._pick = state, pick
        self._optimism = optimism_of(state, pick, criteria) if criteria else None

    @property
    def metric(self) -> float:
        """The score alone, which is quicker to get than its interval."""
        return self._pick.metric - (self._optimism.of_score if self._optimism else 0.0)

    def score(self) -> Estimate:
        """The pick's score with its interval."""
        intervals, trial = ScoreIntervals.for_sweep(self._state), self._pick.trial
        bias = self._pick.metric - self.metric
        interval = intervals.of(trial, bias) or intervals.of_first_run(trial, bias)
        return Estimate(self.metric, self._pick.metric, interval)

    def gain_over(self, other: Trial) -> Estimate | None:
        """The pick's score less that of `other`, which no score chose. None if it has none."""
        trial = self._pick.trial
        # Confirming runs may be scored on other items than a first run.
        reference = other.metric if trial.confirmed else other.search_metric
        if reference is None or not self._state.spec.has_metric:
            return None
        bias = self._optimism.of_gain if self._optimism and other.training != trial.training else 0
        intervals, measured = ScoreIntervals.for_sweep(self._state), self._pick.metric - reference
        if trial.confirmed:
            return Estimate(measured - bias, measured, intervals.of_gain(trial, other, bias))
        return Estimate(measured - bias, measured, intervals.of_first_gain(trial, other, bias))
