"""Walking down from the anchor: which of its costly knobs can be turned down for free?

This is a one-factor-at-a-time design. Each step changes one knob, and is trained on the anchor's
items and scored on the anchor's validation items. Its loss is `score(start) - score(step)`.
Losses are then taken to add up and speed-ups to multiply, and the combinations that are likely to
be free are trained, each in the light of the last.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from sweeper.config.knobs import KnobValues
from sweeper.config.ranks import ranks_of
from sweeper.config.variation import varied
from sweeper.search.costs import Costs
from sweeper.search.schema import KnobSchema
from sweeper.search.stages.race import FreezeThawScheduler
from sweeper.search.stages.step_losses import Choices, StepLosses
from sweeper.search.stages.steps import Step, start_of, steps_from
from sweeper.state.events import Origin
from sweeper.state.front import Point, default_criteria, gap_error
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

# The least speed-up that is worth a training. A probe of an unlikely step errs by about as much.
_SAVING, _UNLIKELY_SAVING = 1.1, 1.25
_PROBING_SHARE = 0.08  # of all slots' time
_STEPPING_SHARE, _COMBINING_SHARE = 0.27, 0.2  # likewise, at most; the race has what they leave
_KEPT_RESERVE = 0.3  # a required step may use up the rest of it
_RUNS_OF_A_LEADER = 2.4  # its first, a confirming one, and the timings
_MOST_COMBINATIONS, _MOST_KNOBS = 6, 4
_LEAST_CHANCE, _SAFE_CHANCE = 0.15, 0.85  # of being free
_LEAST_LEAD, _LEAST_NOISE = 0.5, 0.01  # of the start's score, and of its lead over chance


@dataclass(frozen=True)
class Proposal:
    """A configuration that is to become a trial."""

    drawn: KnobValues
    knobs: KnobValues
    origin: Origin


@dataclass(frozen=True)
class _Option:
    """The start with some of its steps taken."""

    choices: Choices
    drawn: KnobValues
    knobs: KnobValues
    trial: Trial | None
    epoch_time_s: float  # measured, or else the start's over the steps' speed-ups


class Walk:
    """The walk as it stands in one state of the sweep."""

    def __init__(
        self, state: SweepState, schema: KnobSchema, scheduler: FreezeThawScheduler
    ) -> None:
        assert state.anchor is not None
        self._state, self._schema, self._scheduler = state, schema, scheduler
        self._variants = schema.loader_variants(state.trials)
        self._drawn = start_of(state.spec, schema, state.anchor.drawn)
        self._knobs = schema.canonicalise(self._drawn) if self._drawn else None
        self._start = self._trial(self._knobs) if self._knobs else None
        self._steps = steps_from(state.spec, schema, self._drawn) if self._drawn else []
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
        ready = {self._schema.training_of(trial.knobs): trial for trial in waiting}
        required = [step.knobs for step in self._steps if step.is_required]
        required += [self._knobs] if self._knobs and self._steps else []
        due = [trial for it in required if (trial := ready.get(self._schema.training_of(it)))]
        most_s = left_s - _KEPT_RESERVE * reserve_s
        if self._state.has_outgrown_plan:  # no share was planned for confirming these
            most_s = min(most_s, left_s / _RUNS_OF_A_LEADER)
        if due := [trial for trial in due if cost_s(trial) <= most_s]:
            # The longest first lets slots end together, but must not crowd the others out.
            is_ample = sum(map(cost_s, due)) <= most_s * self._state.slot_count
            return max(due, key=cost_s) if is_ample else min(due, key=cost_s)
        left_s -= reserve_s
        combining_s = _COMBINING_SHARE * self._slots_s / 2
        spare_s = min(self._allowance_s(), left_s * self._state.slot_count - combining_s)
        for step in self._optional_steps():
            trial = ready.get(self._schema.training_of(step.knobs))
            if trial and cost_s(trial) <= min(left_s, spare_s / trial.ranks):
                return trial
        return self._next_combination(waiting, left_s)

    def _trial(self, knobs: KnobValues) -> Trial | None:
        return leading_variant(self._variants.get(self._schema.training_of(knobs), []))

    def _if_affordable(self, proposal: Proposal, left_s: float) -> Proposal | None:
        (time_s,) = self._scheduler.epoch_times_s(self._state, [proposal.knobs])
        return proposal if self._costs.training_s(time_s) <= left_s else None

    def _is_worth_a_probe(self, step: Step) -> bool:
        state = self._state
        walked = [trial for trial in state.trials if trial.origin == "step"]
        if state.max_trials and 2 * (len(walked) + 1) > state.max_trials:
            return False  # the race is to have some of the trials
        if state.needs_epochs:  # then a probe is itself a training
            spent_s = sum(self._costs.job_s(trial, len(trial.curve) or 2) for trial in walked)
            may_save = step.is_lower or not step.is_number
            return may_save and spent_s < _STEPPING_SHARE * self._slots_s / 2
        if sum(trial.probe_s or 0 for trial in walked) > _PROBING_SHARE * self._slots_s:
            return False
        if step.is_smaller or not step.is_number:
            return True
        # Of a number that the task knows nothing of, the far end shows whether it costs time.
        side = [it for it in self._steps if (it.knob, it.is_lower) == (step.knob, step.is_lower)]
        far = side[0] if step.is_lower else side[-1]
        return step is far or self._saves_time(far)

    def _speedup(self, step: Step) -> float:
        """How many times as fast as the start a step is; zero while that is not known."""
        trial, start = self._trial(step.knobs), self._start
        if not (trial and trial.epoch_time_s and start and start.epoch_time_s) or trial.has_failed:
            return 0.0
        return start.epoch_time_s / trial.epoch_time_s

    def _saves_time(self, step: Step) -> bool:
        return self._speedup(step) >= (_SAVING if step.is_smaller else _UNLIKELY_SAVING)

    def _allowance_s(self) -> float:
        """What is left of the steps' share of all slots' time."""
        trials = filter(None, (self._trial(step.knobs) for step in self._steps))
        begun = [trial for trial in trials if trial.curve or trial.owed_epoch]
        return _STEPPING_SHARE * self._slots_s - sum(map(self._run_s, begun))

    def _run_s(self, trial: Trial) -> float:
        return trial.ranks * self._costs.training_s(trial.epoch_time_s or 0)

    def _savings(self) -> dict[str, list[Step]]:
        """By knob, the steps that save time, from the least saving to the greatest."""
        by_knob = defaultdict[str, list[Step]](list)
        for step in sorted(filter(self._saves_time, self._steps), key=self._speedup):
            by_knob[step.knob].append(step)
        return by_knob

    def _optional_steps(self) -> Iterator[Step]:
        """Each knob's cheapest value first: if that is free, the dearer ones need no training."""
        margin = self._margin()

        def may_lose(step: Step) -> bool:
            loss = self._loss(self._trial(step.knobs))
            return loss is None or loss > margin / 2

        rounds = [itertools.takewhile(may_lose, it[::-1]) for it in self._savings().values()]
        for steps in itertools.zip_longest(*rounds):
            optional = (step for step in steps if step and not step.is_required)
            yield from sorted(optional, key=self._speedup, reverse=True)

    def _margin(self) -> float:
        start = self._start
        if start is None or start.search_metric is None:
            return 0.0
        within = default_criteria(self._state).within or 0
        return Point(start, start.search_metric, 0).margin(within)

    def _loss(self, trial: Trial | None) -> float | None:
        start = self._start
        if not (start and trial) or start.search_metric is None or trial.search_metric is None:
            return None
        return start.sign * (start.search_metric - trial.search_metric)

    def _next_combination(self, waiting: Sequence[Trial], left_s: float) -> Trial | Proposal | None:
        """The one that promises most: its chance of being free, times its log speed-up."""
        state, start, savings = self._state, self._start, self._savings()
        walked = [trial for trial in state.trials if trial.origin in ("step", "combination")]
        if start is None or start.metric is None or any(it.status == "running" for it in walked):
            return None
        combined = [trial for trial in walked if trial.origin == "combination"]
        spent_s = sum(self._run_s(trial) for trial in combined if trial.curve)
        most_s = min(left_s, (_COMBINING_SHARE * self._slots_s - spent_s) / self.ranks)
        if not savings or most_s <= 0:
            return None
        options = self._options(savings)
        scored = [it for it in options if self._loss(it.trial) is not None]
        losses = self._fitted(savings, scored, start)
        means = losses.against([it.choices for it in scored], {}).mean
        best, margin = scored[int(means.argmin())], self._margin()
        # One that only may be free leaves safer combinations worth a try.
        known = losses.against([it.choices for it in scored], best.choices)
        known_chances = ndtr((margin - known.mean) / known.std)
        free = [best, *itertools.compress(scored, known_chances >= _SAFE_CHANCE)]
        to_beat_s = min(it.epoch_time_s for it in free)
        untried = [
            option
            for option in options
            if (option.trial in waiting if option.trial else len(combined) < _MOST_COMBINATIONS)
            and _SAVING * option.epoch_time_s <= to_beat_s
            and self._costs.training_s(option.epoch_time_s) <= most_s
        ]
        if not untried:
            return None
        loss = losses.against([it.choices for it in untried], best.choices)
        chances = ndtr((margin - loss.mean) / loss.std)
        # A trial that may be free is there already, so another like it adds less.
        times_s = np.array([option.epoch_time_s for option in untried])
        is_as_fast = np.array([it.epoch_time_s for it in scored]) <= _SAVING * times_s[:, None]
        chances *= 1 - np.where(is_as_fast, known_chances, 0).max(axis=1)
        gains = chances * np.log(to_beat_s / times_s)
        place = int(np.where(chances >= _LEAST_CHANCE, gains, 0).argmax())
        if chances[place] < _LEAST_CHANCE:
            return None
        chosen = untried[place]
        return chosen.trial or Proposal(chosen.drawn, chosen.knobs, "combination")

    def _options(self, savings: dict[str, list[Step]]) -> list[_Option]:
        """The start, the steps and all their combinations."""
        assert self._drawn and self._start and self._start.epoch_time_s
        knobs = sorted(savings, key=lambda it: -self._speedup(savings[it][-1]))[:_MOST_KNOBS]
        speedups = {knob: list(map(self._speedup, savings[knob])) for knob in knobs}
        options = []
        for counts in itertools.product(*(range(len(savings[knob]) + 1) for knob in knobs)):
            choices = {knob: count for knob, count in zip(knobs, counts, strict=True) if count}
            drawn, time_s = self._drawn, self._start.epoch_time_s
            for knob, count in choices.items():
                drawn = varied(self._state.spec.space, drawn, knob, savings[knob][count - 1].value)
                time_s /= speedups[knob][count - 1]
            if canonical := self._schema.canonicalise(drawn):
                trial = self._trial(canonical)
                time_s = (trial and trial.epoch_time_s) or time_s
                options.append(_Option(choices, drawn, canonical, trial, time_s))
        return options

    def _fitted(
        self, savings: dict[str, list[Step]], scored: list[_Option], start: Trial
    ) -> StepLosses:
        state, score = self._state, start.search_metric or 0
        chance = state.spec.data.chance or 0
        scale = max(abs(score - chance), _LEAST_LEAD * abs(score)) or 1.0
        shrinking = {knob for knob, it in savings.items() if len(it) > 1 or it[0].is_smaller}
        losses = StepLosses({knob: len(it) for knob, it in savings.items()}, shrinking, scale)
        others = [it.trial for it in scored if it.trial and it.trial is not start]
        errors = [gap_error(state, start.search_groups, it.search_groups) for it in others]
        noise = max(min(errors, default=0) / math.sqrt(2), _LEAST_NOISE * scale)
        measured = [self._loss(option.trial) or 0 for option in scored]
        losses.learn([option.choices for option in scored], measured, noise)
        return losses


def leading_variant(trials: Sequence[Trial]) -> Trial | None:
    """The loader variant that stands for them all: it works, has got furthest, and is fastest."""
    return min(
        trials,
        key=lambda it: (it.has_failed, -len(it.curve), it.epoch_time_s or math.inf),
        default=None,
    )
