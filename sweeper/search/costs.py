"""What trials cost, and what untried configurations probably would."""

import statistics

from sweeper.core.knobs import KnobValues
from sweeper.core.state import SweepState
from sweeper.core.time_model import Prediction, TimeModel, needs_at_least
from sweeper.core.trial import OUT_OF_MEMORY, Trial
from sweeper.search.rules import Rules

_EPOCH_OVERHEAD_S = 0.2  # the checkpoint and the report


def training_cost_s(trial: Trial, epochs: int) -> float:
    """The time that the trial's remaining epochs will take. It must have been timed."""
    timing, epoch_time_s = trial.last_timing, trial.epoch_time_s
    assert timing is not None and epoch_time_s is not None
    val_time_s = min((epoch.val_time_s for epoch in trial.curve), default=timing.val_time_s)
    epoch_s = epoch_time_s + val_time_s + _EPOCH_OVERHEAD_S
    return timing.startup_s + (epochs - len(trial.curve)) * epoch_s


class Forecast:
    def __init__(self, state: SweepState, rules: Rules) -> None:
        self._rules, self._epochs = rules, state.spec.epochs
        self._too_large = [it.knobs for it in state.trials if it.status in OUT_OF_MEMORY]
        self._too_slow = [it.knobs for it in state.trials if it.was_too_slow]
        timings = [trial.last_timing for trial in state.trials if trial.last_timing]
        times = [(it.knobs, time_s) for it in state.trials if (time_s := it.epoch_time_s)]
        self._time = TimeModel(rules.knobs, times, rules.relative_cost) if timings else None
        self._startup_s = statistics.median([it.startup_s for it in timings] or [0.0])
        self._val_share = statistics.median(
            [it.val_time_s / it.epoch_time_s for it in timings] or [0]
        )

    @property
    def knows_times(self) -> bool:
        return self._time is not None

    def epoch_time_s(self, values: KnobValues) -> Prediction:
        """Without any timing yet, a figure that is good only for ranking."""
        if self._time is None:
            return Prediction(self._rules.relative_cost(values), spread=1.0)
        return self._time.predict(values)

    def training_cost_s(self, epoch_time_s: float) -> float:
        epoch_s = epoch_time_s * (1 + self._val_share) + _EPOCH_OVERHEAD_S
        return self._startup_s + self._epochs * epoch_s

    def is_hopeless(self, values: KnobValues) -> bool:
        """Whether a configuration that is no larger has already proved too large or too slow."""
        knobs = self._rules.knobs
        # More workers need more memory, but may be just what a slow one lacked.
        as_slow = (
            other
            for other in self._too_slow
            if all(values[name] == other[name] for name in knobs if knobs[name].speed_only)
        )
        return any(needs_at_least(values, other, knobs) for other in (*self._too_large, *as_slow))
