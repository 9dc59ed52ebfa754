"""Walking down from the anchor: which of its costly knobs can be turned down for free?

This is a one-factor-at-a-time design. Each step changes one knob, and is trained on the anchor's
items and scored on the anchor's validation items. Its loss is `score(start) - score(step)`.
Losses are then taken to add up and speed-ups to multiply, and the fastest combination whose
summed loss is within the pick's margin is trained too.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweeper.core.events import Origin
from sweeper.core.front import Point, usual_wishes
from sweeper.core.knobs import KnobValues
from sweeper.core.noise import gap_error
from sweeper.core.ranks import ranks_of
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial
from sweeper.core.variation import varied
from sweeper.search.budget import WALK_SHARE
from sweeper.search.costs import Costs
from sweeper.search.race import Race
from sweeper.search.rules import Rules
from sweeper.search.steps import Step, start_of, steps_from

# The least speed-up that is worth a training. A probe of an unlikely step errs by about as much.
_SAVING, _UNLIKELY_SAVING = 1.1, 1.25
_PROBING_SHARE = 0.08  # of all slots' time
_COMBINING_SHARE = 0.1  # likewise: what steps leave for their combinations
_MOST_COMBINATIONS, _MOST_COMBINED_KNOBS = 4, 5
_BENEFIT_OF_DOUBT = 0.5  # standard errors. A combination is tested, so hope costs one cheap run


@dataclass(frozen=True)
class Proposal:
    """A configuration that is to become a trial."""

    drawn: KnobValues
    knobs: KnobValues
    origin: Origin


@dataclass(frozen=True)
class _Effect:
    """What one finished step did, against the start."""

    step: Step
    loss: float
    speedup: float


class Walk:
    """The walk as it stands in one state of the sweep."""

    def __init__(self, state: SweepState, rules: Rules, race: Race) -> None:
        assert state.anchor is not None
        self._state, self._rules, self._race = state, rules, race
        self._twins = twins_by_training(state, rules)
        self._drawn = start_of(state.spec, rules, state.anchor.drawn)
        self._knobs = rules.settle(self._drawn) if self._drawn else None
        self._start = self._trial(self._knobs) if self._knobs else None
        self._steps = steps_from(state.spec, rules, self._drawn) if self._drawn else []
        self.ranks = ranks_of(self._knobs or state.anchor.knobs)
        self._costs, self._slots_s = Costs.of(state), state.budget_s * state.slot_count

    def next_probe(self, left_s: float) -> Proposal | None:
        """The next step to become a trial, the required ones first."""
        if not self._steps or self._drawn is None or self._knobs is None:
            return None
        if self._start is None:
            return self._if_affordable(Proposal(self._drawn, self._knobs, "step"), left_s)
        for step in sorted(self._steps, key=lambda it: (not it.is_required, not it.is_smaller)):
            if self._trial(step.knobs) or not (step.is_required or self._is_worth_a_probe(step)):
                continue
            if found := self._if_affordable(Proposal(step.drawn, step.knobs, "step"), left_s):
                return found
        return None

    def next_training(
        self, waiting: Sequence[Trial], left_s: float, reserve_s: float
    ) -> Trial | Proposal | None:
        """One of `waiting` to train to the end, or else a combination to try."""
        cost_s = self._costs.to_finish_s
        ready = {self._rules.training_of(trial.knobs): trial for trial in waiting}
        required = [step.knobs for step in self._steps if step.is_required]
        required += [self._knobs] if self._knobs and self._steps else []
        due = [trial for it in required if (trial := ready.get(self._rules.training_of(it)))]
        if due := [trial for trial in due if cost_s(trial) <= left_s - reserve_s / 2]:
            return max(due, key=cost_s)  # the longest first, so that slots end together
        left_s -= reserve_s
        spare_s = min(
            self._allowance_s(), left_s * self._state.slot_count - _COMBINING_SHARE * self._slots_s
        )
        for step in self._optional_steps():
            trial = ready.get(self._rules.training_of(step.knobs))
            if trial and cost_s(trial) <= min(left_s, spare_s / trial.ranks):
                return trial
        combinations = [it for it in waiting if it.origin == "combination" and not it.curve]
        if trial := next((it for it in combinations if cost_s(it) <= left_s), None):
            return trial
        return self._combination(left_s)

    def _trial(self, knobs: KnobValues) -> Trial | None:
        return leading_twin(self._twins.get(self._rules.training_of(knobs), []))

    def _if_affordable(self, proposal: Proposal, left_s: float) -> Proposal | None:
        (time_s,) = self._race.epoch_times_s(self._state, [proposal.knobs])
        return proposal if self._costs.training_s(time_s) <= left_s else None

    def _is_worth_a_probe(self, step: Step) -> bool:
        state = self._state
        walked = [trial for trial in state.trials if trial.origin == "step"]
        if state.max_trials and 2 * (len(walked) + 1) > state.max_trials:
            return False  # the race is to have some of the trials
        if state.needs_epochs:  # then a probe is itself a training
            spent_s = sum(self._costs.job_s(trial, len(trial.curve) or 2) for trial in walked)
            is_lower = not isinstance(step.value, str) and self._is_below_start(step)
            return spent_s < WALK_SHARE * self._slots_s / 2 and (
                is_lower or not self._is_ordered(step)
            )
        if sum(trial.probe_s or 0 for trial in walked) > _PROBING_SHARE * self._slots_s:
            return False
        if step.is_smaller or not self._is_ordered(step):
            return True
        # Of a number that the task knows nothing of, the far end shows whether it costs time.
        side = [
            other
            for other in self._steps
            if other.knob == step.knob and self._is_below_start(other) == self._is_below_start(step)
        ]
        far = side[0] if self._is_below_start(step) else side[-1]
        return step is far or self._saves_time(far)

    def _is_ordered(self, step: Step) -> bool:
        return self._rules.knobs[step.knob].is_number

    def _is_below_start(self, step: Step) -> bool:
        assert self._drawn is not None
        return float(step.value) < float(self._drawn[step.knob])

    def _speedup(self, step: Step) -> float:
        """Zero while it is not known."""
        trial, start = self._trial(step.knobs), self._start
        if not (trial and trial.epoch_time_s and start and start.epoch_time_s) or trial.has_failed:
            return 0.0
        return start.epoch_time_s / trial.epoch_time_s

    def _saves_time(self, step: Step) -> bool:
        return self._speedup(step) >= (_SAVING if step.is_smaller else _UNLIKELY_SAVING)

    def _allowance_s(self) -> float:
        """What is left of the walk's share of all slots' time."""
        trials = filter(None, (self._trial(step.knobs) for step in self._steps))
        begun = [trial for trial in trials if trial.curve or trial.owed_epoch]
        spent_s = sum(it.ranks * self._costs.training_s(it.epoch_time_s or 0) for it in begun)
        return WALK_SHARE * self._slots_s - spent_s

    def _optional_steps(self) -> Iterator[Step]:
        """Each knob's cheapest value first: if that is free, the dearer ones need no training."""
        by_knob = defaultdict[str, list[Step]](list)
        for step in sorted(filter(self._saves_time, self._steps), key=self._speedup, reverse=True):
            by_knob[step.knob].append(step)
        margin = self._margin()
        free = {id(effect.step) for effect in self._effects() if effect.loss <= margin / 2}
        rounds = [
            itertools.takewhile(lambda step: id(step) not in free, steps)
            for steps in by_knob.values()
        ]
        for steps in itertools.zip_longest(*rounds):
            yield from (step for step in steps if step and not step.is_required)

    def _margin(self) -> float:
        start = self._start
        if start is None or start.search_metric is None:
            return 0.0
        return Point(start, start.search_metric, 0).margin(usual_wishes(self._state).within or 0)

    def _effects(self) -> list[_Effect]:
        return [
            _Effect(step, loss, self._speedup(step))
            for step in self._steps
            if (loss := self._loss(self._trial(step.knobs))) is not None
        ]

    def _loss(self, trial: Trial | None) -> float | None:
        start = self._start
        if not (start and trial) or start.search_metric is None or trial.search_metric is None:
            return None
        return start.sign * (start.search_metric - trial.search_metric)

    def _combination(self, left_s: float) -> Proposal | None:
        """The fastest untried combination that is expected to be as good as the best step."""
        state, start, effects = self._state, self._start, self._effects()
        tried = [trial for trial in state.trials if trial.origin == "combination"]
        is_open = any(
            trial.status in ("running", "paused")
            for trial in state.trials
            if trial.origin != "race"
        )
        if not (start and start.epoch_time_s and effects) or is_open:
            return None
        if len(tried) >= _MOST_COMBINATIONS:
            return None
        groups = (it.search_groups for e in effects if (it := self._trial(e.step.knobs)))
        error = min(gap_error(state, start.search_groups, it) for it in groups)
        # Half of a gain is put down to luck.
        effects = [_Effect(it.step, max(it.loss, it.loss / 2), it.speedup) for it in effects]
        most = min(0, *(it.loss for it in effects)) + self._margin() + _BENEFIT_OF_DOUBT * error
        finished = [
            (trial, loss)
            for trial in (*tried, *(self._trial(it.step.knobs) for it in effects))
            if trial and (loss := self._loss(trial)) is not None
        ]
        good_s = [trial.epoch_time_s or math.inf for trial, loss in finished if loss <= most]
        to_beat_s = min([start.epoch_time_s, *good_s]) / _SAVING
        for chosen in _combinations(effects, most):
            if start.epoch_time_s / math.prod(it.speedup for it in chosen) > to_beat_s:
                break
            drawn = self._combined(chosen)
            if (knobs := self._rules.settle(drawn)) and not self._trial(knobs):
                return self._if_affordable(Proposal(drawn, knobs, "combination"), left_s)
        return None

    def _combined(self, effects: Sequence[_Effect]) -> KnobValues:
        assert self._drawn is not None
        drawn = self._drawn
        for effect in effects:
            drawn = varied(self._state.spec.space, drawn, effect.step.knob, effect.step.value)
        return drawn


def _combinations(effects: list[_Effect], most_loss: float) -> list[list[_Effect]]:
    """Those of two or more knobs whose losses add up to at most `most_loss`, the fastest first."""
    by_knob = defaultdict[str, list[_Effect | None]](lambda: [None])
    for effect in sorted(effects, key=lambda it: -it.speedup):
        if effect.speedup >= _SAVING:
            by_knob[effect.step.knob].append(effect)
    axes = list(by_knob.values())[:_MOST_COMBINED_KNOBS]
    rows = (list(filter(None, row)) for row in itertools.product(*axes))
    free = [row for row in rows if len(row) > 1 and sum(it.loss for it in row) <= most_loss]
    return sorted(free, key=lambda row: -math.prod(it.speedup for it in row))


def twins_by_training(state: SweepState, rules: Rules) -> dict[object, list[Trial]]:
    """The trials, grouped with those that differ only in speed knobs."""
    twins = defaultdict[object, list[Trial]](list)
    for trial in state.trials:
        twins[rules.training_of(trial.knobs)].append(trial)
    return twins


def leading_twin(twins: Sequence[Trial]) -> Trial | None:
    """The one that stands for them all: it works, has got furthest, and is the fastest."""
    return min(
        twins,
        key=lambda it: (it.has_failed, -len(it.curve), it.epoch_time_s or math.inf),
        default=None,
    )
