"""What it would take to train a trial's knobs on all the data."""

import statistics
from dataclasses import dataclass

from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


@dataclass(frozen=True)
class FullRun:
    once_s: float  # start-up, compiling and filling the rest of the cache
    each_s: float  # an epoch with its validation

    def time_s(self, epochs: int) -> float:
        return self.once_s + epochs * self.each_s


def full_run(state: SweepState, trial: Trial) -> FullRun | None:
    if trial.epoch_time_s is None or trial.has_failed:
        return None
    timing = trial.last_timing
    once_s = timing.startup_s + timing.compile_s if timing else 0.0
    once_s += timing.cache.fill_s if timing and timing.cache else 0.0
    return FullRun(once_s, trial.epoch_time_s + whole_val_s(state, trial))


def whole_val_s(state: SweepState, trial: Trial) -> float:
    """For an epoch, scaled to the whole validation set. Nothing is known of it before training."""
    times_s = [epoch.val_time_s for epoch in trial.curve if epoch.val_time_s]
    if not times_s:
        return 0.0
    # A command keeps its own schedule. `sweeper train` validates every epoch, even if trials don't.
    validated_share = len(times_s) / len(trial.curve) if state.spec.command else 1.0
    return statistics.median(times_s) * validated_share * state.spec.data.val / state.val_items
