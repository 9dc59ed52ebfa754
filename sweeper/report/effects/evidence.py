"""What a sweep's trials can say of its knobs, gathered once for all of them."""

import math
from functools import cached_property

from sweeper.report.effects.levels import levels_of
from sweeper.report.effects.regression import Design, KnobSample
from sweeper.report.statistics.intervals import ScoreIntervals, TimeIntervals
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Quality, Trial


class KnobEvidence:
    """A sweep's scores and times, arranged for comparing the values of any knob."""

    def __init__(self, state: SweepState) -> None:
        self.state, spec = state, state.spec
        self.score_intervals = ScoreIntervals.for_sweep(state)
        self.time_intervals = TimeIntervals(state.trials)
        tried = [it.knobs for it in state.trials] + [it.knobs for it in self._probed]
        self.levels = {
            name: levels_of(spec.space.domains[name], dict.fromkeys(it[name] for it in tried))
            for name in spec.open_knobs
        }

    @cached_property
    def has_log_scores(self) -> bool:
        """Whether scores are fitted as logs: knobs scale a loss, and a line would pass zero."""
        scores = [it.search_metric for it in self.state.trials if it.search_metric is not None]
        return self.state.spec.goal == "minimize" and all(it > 0 for it in scores)

    @cached_property
    def scores(self) -> Design:
        """First runs' scores. Only leaders have confirming runs, which use other samples."""
        scale = math.log if self.has_log_scores else float
        samples = [
            KnobSample(trial.knobs, scale(trial.search_metric))
            for trial in self.state.trials
            if trial.search_metric is not None and trial.curve_from is None
        ]
        speed = self.state.spec.speed_knobs
        return Design(samples, {name: it for name, it in self.levels.items() if name not in speed})

    @cached_property
    def log_times(self) -> Design:
        """The trials' log epoch times."""
        return Design(self._timed, self.levels)

    @cached_property
    def probed_log_times(self) -> Design:
        """The same with the probes that chose speed knobs, which for other knobs are repeats."""
        return Design([*self._timed, *self._probed], self.levels)

    def differences(self, trial: Trial, other: Trial) -> list[str]:
        """The knobs in which two trials differ, but for derived knobs and those without effect."""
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
        found = self.score_intervals.of_first_gain(trial, other)
        return found.ends if found and len(trial.search_groups) > 1 else None

    def loader_variant_of(self, trial: Trial) -> Trial | None:
        """The timed trial with the same learning knobs, whose speed knobs were chosen by probes."""
        speed_knobs = set(self.state.spec.speed_knobs)
        variants = [
            other
            for other in self.state.trials
            if other.has_chosen_speed and other.epoch_time_s and not other.has_failed
            if not other.is_timed_elsewhere and speed_knobs >= set(self.differences(other, trial))
        ]
        return max(variants, key=lambda variant: variant.quality, default=None)

    @cached_property
    def _timed(self) -> list[KnobSample]:
        return [
            KnobSample(trial.knobs, math.log(_searched_time_s(trial) or trial.epoch_time_s))
            for trial in self.state.trials
            if trial.epoch_time_s and not trial.is_timed_elsewhere
        ]

    @cached_property
    def _probed(self) -> list[KnobSample]:
        return [
            KnobSample(trial.knobs | probe.speed, math.log(probe.timing.epoch_time_s))
            for trial in self.state.trials
            if not trial.is_timed_elsewhere
            for probe in trial.speed_probes
            if probe.timing and trial.knobs | probe.speed != trial.knobs
        ]


def _searched_time_s(trial: Trial) -> float | None:
    """The time in the search. Only leaders are timed alone, which would flatter their values."""
    searched = trial.as_timed(Quality.BESIDE_OTHERS)
    return searched.epoch_time_s if searched.quality > Quality.PROBE else None
