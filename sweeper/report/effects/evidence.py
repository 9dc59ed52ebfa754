"""What a sweep's trials can say of its knobs, gathered once for all of them."""

import math
from dataclasses import replace
from functools import cached_property

from sweeper.report.effects.levels import levels_of
from sweeper.report.effects.regression import Design, Observation
from sweeper.report.statistics.intervals import Intervals, TimeIntervals
from sweeper.state.events import Score
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Quality, Retraining, Trial


class Evidence:
    def __init__(self, state: SweepState) -> None:
        self.state, spec = state, state.spec
        self.score_intervals = Intervals.for_sweep(state)
        self.time_intervals = TimeIntervals(state.trials)
        self.levels = {
            name: levels_of(
                spec.space.domains[name], dict.fromkeys(it.knobs[name] for it in self._all_timed)
            )
            for name in spec.open_knobs
        }

    @cached_property
    def has_log_scores(self) -> bool:
        """Knobs change a loss by factors, and a line through it would pass zero."""
        scores = [it.search_metric for it in self.state.trials if it.search_metric is not None]
        return self.state.spec.goal == "minimize" and all(it > 0 for it in scores)

    @cached_property
    def scores(self) -> Design:
        """First runs only: only leaders have confirming runs, which use other samples."""
        scale = math.log if self.has_log_scores else float
        observations = [
            Observation(trial.knobs, scale(trial.search_metric))
            for trial in self.state.trials
            if trial.search_metric is not None and trial.curve_from is None
        ]
        speed = self.state.spec.speed_knobs
        return Design(
            observations, {name: it for name, it in self.levels.items() if name not in speed}
        )

    @cached_property
    def log_times(self) -> Design:
        return Design(self._timed, self.levels)

    @cached_property
    def probed_log_times(self) -> Design:
        """With the probes that chose speed knobs, which for other knobs would only be repeats."""
        return Design([*self._timed, *self._probed], self.levels)

    def differences(self, trial: Trial, other: Trial) -> list[str]:
        """Not a knob that is only worked out from another, nor one that has no effect."""
        speed = self.state.spec.speed_knobs
        return [
            name
            for name in self.levels
            if trial.knobs[name] != other.knobs[name]
            and (name in speed or trial.drawn[name] != other.drawn[name])
        ]

    def first_run_interval(self, trial: Trial, other: Trial) -> tuple[float, float] | None:
        """For the gain of `trial`'s first run over `other`'s, paired by validation item.

        None unless both runs have scores for the same groups of items.
        """
        if not len(trial.search_groups) == len(other.search_groups) > 1:
            return None
        found = self.score_intervals.of_gain(self._first_run(trial), self._first_run(other))
        return (found.low, found.high) if found else None

    def twin_of(self, trial: Trial) -> Trial | None:
        """The timed trial with the same learning knobs, whose speed knobs were chosen by probes."""
        speed_knobs = set(self.state.spec.speed_knobs)
        twins = [
            other
            for other in self.state.trials
            if other.has_chosen_speed and other.epoch_time_s and not other.has_failed
            if not other.is_timed_elsewhere and speed_knobs >= set(self.differences(other, trial))
        ]
        return max(twins, key=lambda twin: twin.quality, default=None)

    def _first_run(self, trial: Trial) -> Trial:
        """The trial as if its first run were its only confirming one."""
        score = Score(metric=trial.curve[-1].metric, groups=trial.search_groups)
        return replace(trial, retrainings=(Retraining(self.state.spec.seed, score=score),))

    @property
    def _all_timed(self) -> list[Trial | Observation]:
        return [*self.state.trials, *self._probed]

    @cached_property
    def _timed(self) -> list[Observation]:
        return [
            Observation(trial.knobs, math.log(_searched_time_s(trial) or trial.epoch_time_s))
            for trial in self.state.trials
            if trial.epoch_time_s and not trial.is_timed_elsewhere
        ]

    @cached_property
    def _probed(self) -> list[Observation]:
        return [
            Observation(trial.knobs | probe.speed, math.log(probe.timing.epoch_time_s))
            for trial in self.state.trials
            if not trial.is_timed_elsewhere
            for probe in trial.speed_probes
            if probe.timing and trial.knobs | probe.speed != trial.knobs
        ]


def _searched_time_s(trial: Trial) -> float | None:
    """Only leaders are timed alone, which would make their values seem faster."""
    searched = trial.as_timed(Quality.BESIDE_OTHERS)
    return searched.epoch_time_s if searched.quality > Quality.PROBE else None
