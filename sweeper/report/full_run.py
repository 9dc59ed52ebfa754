"""What it would take to train a trial's knobs on all the data."""

import statistics
from dataclasses import dataclass

from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


@dataclass(frozen=True)
class FullRun:
    """The forecast time of training on all the data, for any number of epochs."""

    once_s: float  # start-up, compiling and filling the rest of the cache
    each_s: float  # an epoch with its validation

    def time_s(self, epochs: int) -> float:
        return self.once_s + epochs * self.each_s


def full_run(state: SweepState, trial: Trial) -> FullRun | None:
    """What a trial's knobs would take on all the data. None if it failed or was never timed."""
    if trial.epoch_time_s is None or trial.has_failed:
        return None
    timing = trial.last_timing
    once_s = timing.startup_s + timing.compile_s if timing else 0.0
    once_s += timing.cache.fill_s if timing and timing.cache else 0.0
    return FullRun(once_s, trial.epoch_time_s + whole_val_s(state, trial))


def whole_val_s(state: SweepState, trial: Trial) -> float:
    """An epoch's validation time, scaled to the whole set. It is 0 until the trial has trained."""
    times_s = [epoch.val_time_s for epoch in trial.curve if epoch.val_time_s]
    if not times_s:
        return 0.0
    # A command keeps its own schedule. `sweeper train` validates every epoch, even if trials don't.
    validated = 1.0 if state.spec.traits.controls_validation else len(times_s) / len(trial.curve)
    return statistics.median(times_s) * validated * state.spec.data.val / state.val_items
