"""What going from one value of a knob to another does to the score and to the epoch time.

It is *measured* where two trials differ in nothing else, and otherwise *estimated* from all trials.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sweeper.core.knobs import KnobValue
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial, Trust
from sweeper.report.effects.evidence import Evidence
from sweeper.report.effects.levels import Level, is_continuous, place_of
from sweeper.report.effects.regression import Regression

Basis = Literal["measured", "one_run", "estimated", "speed_only", "too_few", "confounded"]


@dataclass(frozen=True)
class Change:
    """A gain in the metric, or a speed-up. Without an `amount`, the basis says why."""

    basis: Basis
    amount: float | None = None
    interval: tuple[float, float] | None = None
    confounders: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tally:
    finished: int
    timed: int
    stopped: int  # part-trained
    failed: int


class Effect:
    def __init__(
        self, evidence: Evidence, knob: str, pick: Trial, asked: tuple[KnobValue, ...] = ()
    ) -> None:
        self._evidence, self.state, self.knob = evidence, evidence.state, knob
        self.is_speed_only = knob in self.state.spec.speed_knobs
        self.pick = pick
        # The ladder stays the best evidence when a trial that is off it becomes the pick.
        around = self.state.trials[self.state.ladders.anchors.get(knob, pick.number)]
        is_usable = around.metric is not None and around.epoch_time_s is not None
        is_on_it = set(evidence.differences(pick, around)) <= {knob}
        self.anchor = around if is_usable and not is_on_it else pick
        self._rungs = [it for it in self.state.trials if self._is_rung(it)]
        self.levels = evidence.levels[knob]
        is_exact = knob in self.state.ladders.anchors or bool(asked)
        if is_exact and is_continuous(self.state.spec.space.domains[knob]):
            values = {*asked, *(trial.knobs[knob] for trial in self._rungs)}
            self.levels = [Level(value) for value in sorted(values)]
        self.reference = self.level_of(self.anchor.knobs[knob]) or Level(self.anchor.knobs[knob])

    def level_of(self, value: KnobValue) -> Level | None:
        return None if (at := place_of(value, self.levels)) is None else self.levels[at]

    def tally(self, level: Level) -> Tally:
        trials = self._trials_by_level.get(level, [])
        return Tally(
            finished=len({it.training for it in trials if it.status == "complete"}),
            timed=sum(it.epoch_time_s is not None for it in trials),
            stopped=sum(it.status in ("stopped", "paused") and bool(it.curve) for it in trials),
            failed=sum(it.has_failed for it in trials),
        )

    def gain(self, start: Level, end: Level) -> Change:
        if self.is_speed_only:
            return Change("speed_only", 0.0)
        before, after = self.scored_rung(start), self.scored_rung(end)
        if before is None or after is None:
            return self._estimated_gain(start, end)
        if before.confirmed and after.confirmed:
            found = self._evidence.score_intervals.of_gain(after, before)
            gain = (after.metric or 0) - (before.metric or 0)
            return Change("measured", gain, (found.low, found.high) if found else None)
        return Change("one_run", (after.search_metric or 0) - (before.search_metric or 0))

    def speedup(self, start: Level, end: Level) -> Change:
        before, after = self.timed_rung(start), self.timed_rung(end)
        if before and after:
            before, after = _as_timed_alike(before, after)
        if before and after and before.epoch_time_s and after.epoch_time_s:
            interval = self._evidence.time_intervals.of_speedup(after, before)
            is_exact = not (before.epoch_time_estimated or after.epoch_time_estimated)
            basis: Basis = "measured" if is_exact or interval else "one_run"
            return Change(basis, before.epoch_time_s / after.epoch_time_s, interval)
        found = self._estimate(self._log_times, end, start)
        if found.amount is None or found.interval is None:
            return found
        low, high = map(math.exp, found.interval)
        return Change(found.basis, math.exp(found.amount), (low, high))

    def scored_rung(self, level: Level) -> Trial | None:
        finished = [it for it in self._rungs_at(level) if it.metric is not None]
        return max(finished, key=lambda it: (it is self.anchor, len(it.confirmed)), default=None)

    def rungs_within(self, level: Level) -> list[Trial]:
        """Finished ones in another part of a range, whose estimate they may contradict."""
        if level.up_to is None or level == self.reference:
            return []
        finished = [it for it in self._rungs if it.metric is not None]
        return [it for it in finished if self.level_of(it.knobs[self.knob]) == level]

    def failed_rung(self, level: Level) -> Trial | None:
        failed = (it for it in self._rungs_at(level) if it.has_failed and self._is_alike(it))
        return next(failed, None)

    def timed_rung(self, level: Level) -> Trial | None:
        """Other speed knobs will do where probes chose them, which is never so for the baseline."""
        may_differ = not self.is_speed_only and self.anchor.has_chosen_speed
        timed = [
            trial
            for trial in self._rungs_at(level)
            if trial.epoch_time_s and not trial.is_timed_elsewhere
            if self._is_alike(trial) or (may_differ and trial.has_chosen_speed)
        ]
        return max(
            timed, key=lambda it: (it is self.anchor, self._is_alike(it), it.trust), default=None
        )

    def _is_alike(self, trial: Trial) -> bool:
        """In its speed knobs too."""
        return set(self._evidence.differences(trial, self.anchor)) <= {self.knob}

    def _is_rung(self, trial: Trial) -> bool:
        allowed = {self.knob, *self.state.spec.speed_knobs}
        return allowed.issuperset(self._evidence.differences(trial, self.anchor))

    def _rungs_at(self, level: Level) -> list[Trial]:
        """One trial does not stand for a whole part of a range."""
        return [
            it for it in self._rungs if level.up_to is None and level.holds(it.knobs[self.knob])
        ]

    def _estimated_gain(self, start: Level, end: Level) -> Change:
        found = self._estimate(self._scores, start, end)
        if found.amount is None or found.interval is None or not self._evidence.has_log_scores:
            return found
        loss, logs = self.anchor.metric or 0, (found.amount, *found.interval)
        if end == self.reference:
            amount, low, high = (-loss * math.expm1(-it) for it in logs)
        else:
            if (to_start := self._estimate(self._scores, self.reference, start)).amount is None:
                return to_start
            amount, low, high = (loss * math.exp(to_start.amount) * math.expm1(it) for it in logs)
        return Change(found.basis, amount, (low, high))

    def _estimate(self, regression: Regression, start: Level, end: Level) -> Change:
        """A single value of a range stands for its part."""
        if start == end:
            return Change("estimated", 0.0, (0.0, 0.0))
        known = self._evidence.levels[self.knob]
        one, other = (
            known.index(it) if it in known else place_of(it.value, known) for it in (start, end)
        )
        if one is None or other is None or one == other:
            return Change("too_few")
        places = one, other
        if (found := regression.difference(*places)) is None:
            return Change("too_few")
        if confounders := regression.confounders(*places):
            return Change("confounded", confounders=tuple(confounders))
        ends = found.centre - found.reach, found.centre + found.reach
        return Change("estimated", found.centre, ends)

    @cached_property
    def _scores(self) -> Regression:
        return Regression(self._evidence.scores, self.knob)

    @cached_property
    def _log_times(self) -> Regression:
        evidence = self._evidence
        design = evidence.probed_log_times if self.is_speed_only else evidence.log_times
        return Regression(design, self.knob)

    @cached_property
    def _trials_by_level(self) -> dict[Level | None, list[Trial]]:
        found: dict[Level | None, list[Trial]] = {}
        for trial in self.state.trials:
            found.setdefault(self.level_of(trial.knobs[self.knob]), []).append(trial)
        return found


def _as_timed_alike(*trials: Trial) -> tuple[Trial, ...]:
    """A time taken alone, against one taken beside a neighbour, would pass for the knob's doing."""
    if len({trial.trust >= Trust.ALONE_SCALED_UP for trial in trials}) == 1:
        return trials
    shared = set.intersection(*({it.trust for it in trial.readings} for trial in trials))
    return tuple(trial.as_timed(max(shared)) for trial in trials) if shared else trials


def effects_of(state: SweepState, pick: Trial) -> list[Effect]:
    evidence = Evidence(state)
    return [Effect(evidence, knob, pick) for knob in state.spec.open_knobs]
