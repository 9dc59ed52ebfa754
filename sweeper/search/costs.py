"""What trials cost, and what untried configurations probably would."""

import statistics

from sweeper.core.cost_model import CostModel, needs_at_least
from sweeper.core.knobs import KnobValues
from sweeper.core.state import SweepState
from sweeper.core.trial import OUT_OF_MEMORY, Trial
from sweeper.search.rules import Rules

_EPOCH_OVERHEAD_S = 0.2  # the checkpoint and the report
_KILLED_RAM_FACTOR = 1.1  # a trial stopped at the limit would have gone further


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
        self._max_ram_bytes = state.spec.limits.max_ram_bytes
        self._too_large = [
            trial.knobs
            for trial in state.trials
            if trial.status in OUT_OF_MEMORY or trial.was_too_slow
        ]
        timings = [trial.last_timing for trial in state.trials if trial.last_timing]
        times = [(it.knobs, time_s) for it in state.trials if (time_s := it.epoch_time_s)]
        self._time = CostModel(rules.knobs, times, rules.relative_cost) if timings else None
        self._startup_s = statistics.median([it.startup_s for it in timings] or [0.0])
        self._val_share = statistics.median(
            [it.val_time_s / it.epoch_time_s for it in timings] or [0]
        )
        peaks = [
            (trial.knobs, peak * (_KILLED_RAM_FACTOR if trial.status == "host_oom" else 1))
            for trial in state.trials
            if (peak := trial.usage.peak_ram_bytes)
            and (trial.readings or trial.status == "host_oom")
        ]
        self._ram = CostModel(rules.knobs, peaks) if peaks and self._max_ram_bytes else None

    @property
    def knows_times(self) -> bool:
        return self._time is not None

    def training_cost_s(self, values: KnobValues) -> float:
        """Without any timing yet, a figure that is good only for ranking."""
        if self._time is None:
            return self._rules.relative_cost(values)
        epoch_s = self._time.predict(values).value * (1 + self._val_share) + _EPOCH_OVERHEAD_S
        return self._startup_s + self._epochs * epoch_s

    def is_hopeless(self, values: KnobValues) -> bool:
        """Whether a configuration that is no larger has already proved too large."""
        return any(needs_at_least(values, other, self._rules.knobs) for other in self._too_large)

    def probably_exceeds_ram(self, values: KnobValues) -> bool:
        if self._ram is None or self._max_ram_bytes is None:
            return False
        return self._ram.predict(values).at_least > self._max_ram_bytes
