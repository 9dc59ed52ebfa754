"""The search stage: the anchor first, then the walk, then the race; each trial is probed first."""

import math
from collections import defaultdict

from sweeper.base.units import format_duration
from sweeper.config.knobs import KnobValues
from sweeper.search.candidates import Candidate
from sweeper.search.costs import Costs
from sweeper.search.crashes import trial_to_recheck
from sweeper.search.job_request import Decision, JobRequest
from sweeper.search.placement import Placement
from sweeper.search.rules import Rules
from sweeper.search.stages.budget import ANCHOR_SHARE, OWED_SHARE, RESERVE_SHARE
from sweeper.search.stages.race import Nothing, Race
from sweeper.search.stages.speed import SpeedKnobs, is_starved
from sweeper.search.stages.walk import Proposal, Walk
from sweeper.state.events import (
    CurveShared,
    Origin,
    RunEnded,
    SpeedChosen,
    TrialDropped,
    TrialProposed,
)
from sweeper.state.front import points_of
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_PROBE_SHARE, _GIVE_UP_SHARE = 0.003, 0.025  # of all slots' time
_LONGEST_PROBE_S, _LEAST_PATIENCE_S = 60.0, 15.0
_BLIND_PROBES = 3
_MOST_PAUSED, _MOST_KEPT = 32, 3  # each has a checkpoint on disk


class Searcher:
    def __init__(self, state: SweepState, rules: Rules, has_baseline: bool = True) -> None:
        self._rules, self._has_baseline = rules, has_baseline
        self._speed, self.race = SpeedKnobs(state, rules), Race(state, rules)
        self._by_training: dict[object, list[int]] = defaultdict(list)
        self._trials_grouped = 0

    def decide(
        self,
        state: SweepState,
        left_s: float,
        reserve_s: float = 0.0,
        room: Placement | None = None,
    ) -> Decision:
        """A RunEnded says only that the search has nothing to start now."""
        busy, room = {job.trial for job in state.jobs.values()}, room or Placement(state)
        idle = [
            it for it in state.trials if it.number not in busy and room.wait_s(it.ranks) < math.inf
        ]
        if step := self.groundwork(state, idle) or self._curve_to_share(state, idle):
            return step
        if dropped := self._drop(state, _MOST_PAUSED):
            return dropped
        waiting = self._waiting(state, idle)
        costs = Costs.of(state)
        for trial in waiting:
            if self._is_reference(state, trial):
                if self._is_owed(state, trial, left_s):
                    return self._training(state, trial, state.epochs)
            elif trial.owed_epoch and costs.to_finish_s(trial) <= left_s:
                # A command may have trained on past the end of its stint.
                least = (len(trial.curve) + 1) * bool(state.spec.command)
                return self._training(state, trial, max(trial.owed_epoch, least))
        spared = [trial for trial in waiting if self._is_reference(state, trial)]
        waiting = [trial for trial in waiting if trial not in spared]
        if step := self._walk_on(state, waiting, left_s, reserve_s, room):
            return step
        has_result = bool(points_of(state.trials))
        choice = self.race.choose(state, waiting, left_s - reserve_s, room)
        if isinstance(choice, Candidate):
            return self._proposal(state, choice)
        if not isinstance(choice, Nothing):
            return self._training(state, choice.trial, choice.last_epoch)
        if spared and not has_result and not state.jobs:  # nothing else would give a result
            cheapest = min(spared, key=costs.to_finish_s)
            if (cost_s := costs.to_finish_s(cheapest)) <= left_s - reserve_s:
                return self._training(state, cheapest, state.epochs)
            choice = Nothing(min(cost_s, choice.cheapest_s or cost_s))
        if choice.cheapest_s is None:
            return RunEnded(ending="space" if may_add_trial(state) else "trials")
        # A forecast from one timing may be far off.
        may_guess = not has_result and len(state.trials) <= _BLIND_PROBES and left_s > 0
        if may_guess and (guess := self.cheapest(state)):
            return guess
        return RunEnded(
            ending="budget" if has_result else "nothing_fits",
            detail=f"the cheapest trial left takes {format_duration(choice.cheapest_s)}",
        )

    def baseline(self, state: SweepState) -> TrialProposed:
        knobs = self._rules.canonicalise(state.spec.baseline)
        assert knobs is not None
        return _proposed(state, knobs, state.spec.baseline)

    def profile(self, state: SweepState, left_s: float) -> Decision:
        """The probes that a plan is checked against: the anchor's speed knobs, and the walk's."""
        if state.needs_epochs:
            return None
        busy = {job.trial for job in state.jobs.values()}
        idle = [it for it in state.trials if it.number not in busy and it.ranks <= state.most_ranks]
        if step := self.groundwork(state, idle):
            return step
        for trial in self._waiting(state, idle):
            if self._is_anchor(state, trial) and self._speed.is_open(trial):
                return self._speed_step(state, trial)
        walk = self._walk(state, left_s)
        found = walk.next_probe(left_s) if walk and may_add_trial(state) else None
        return self.propose(state, found) if found else None

    def propose(self, state: SweepState, proposal: Proposal) -> TrialProposed:
        """With the speed knobs that suit the most similar trial."""
        speed = self._speed.first(state, proposal.knobs)
        return _proposed(state, proposal.knobs | speed, proposal.drawn | speed, proposal.origin)

    def groundwork(self, state: SweepState, idle: list[Trial]) -> Decision:
        """What must be timed, or tried with other speed knobs, before anything is chosen."""
        if untimed := trial_to_recheck(state) or next(filter(needs_timing, idle), None):
            is_new = untimed.status == "paused" and not untimed.curve and state.stage == "search"
            if is_new and state.needs_epochs and not state.spec.speed_knobs:
                return self._training(state, untimed, min(2, state.epochs))  # as good a probe
            return probe_order(state, untimed)
        for trial in idle if self._has_baseline and may_add_trial(state) else ():
            if trial.ranks > state.most_ranks or not (options := self._speed.alternatives(trial)):
                continue
            twins = self._twins(state, trial)
            taken = [self._rules.speed_of(it.knobs) for it in (trial, *twins)]
            speed = next((it for it in options if it not in taken), None)
            if speed and all(it.number == BASELINE for it in twins) and _may_gain(state, trial):
                return _proposed(state, trial.knobs | speed, trial.drawn | speed)
        return None

    def cheapest(self, state: SweepState) -> TrialProposed | None:
        untried, times_s = self.race.forecast(state)
        is_possible = untried and may_add_trial(state)
        return self._proposal(state, untried[int(times_s.argmin())]) if is_possible else None

    def give_up(self, state: SweepState, trial: Trial) -> TrialDropped | None:
        """After each epoch of a running trial."""
        if state.spec.can_pause or trial.status != "running":
            return None
        if state.spec.has_metric and not trial.curve[-1].is_scored:
            return None
        is_spared = self._is_reference(state, trial) or trial.origin == "step"
        if is_spared or not self.race.is_hopeless(state, trial):
            return None
        return TrialDropped(trial=trial.number, cause="it could not reach the front")

    def wind_up(self, state: SweepState) -> TrialDropped | None:
        """A few paused trials are kept, for a sweep that is given more time."""
        return self._drop(state, _MOST_KEPT)

    def _is_owed(self, state: SweepState, trial: Trial, left_s: float) -> bool:
        """Whether to train the anchor now, or after a resume the baseline that it stood in for."""
        cost_s = Costs.of(state).to_finish_s(trial)
        if trial.status == "paused":
            return cost_s <= left_s
        if not state.spec.has_metric:
            return cost_s <= min(left_s, ANCHOR_SHARE * state.budget_s)
        if state.plan and state.plan.epochs and self._is_anchor(state, trial):
            return cost_s <= left_s  # the plan has found nothing smaller to compare with
        is_due = self._is_anchor(state, trial) or state.has_outgrown_plan
        return is_due and cost_s <= OWED_SHARE * left_s

    def _walk(self, state: SweepState, left_s: float) -> Walk | None:
        """None without an anchor that has a score or is going to."""
        anchor = state.anchor
        if not self._has_baseline or anchor is None or anchor.ranks > state.most_ranks:
            return None
        has_hope = any(
            trial.status in ("complete", "running")
            or (trial.readings and not trial.has_failed and self._is_owed(state, trial, left_s))
            for trial in (anchor, *self._twins(state, anchor))
        )
        return Walk(state, self._rules, self.race) if has_hope else None

    def _walk_on(
        self,
        state: SweepState,
        waiting: list[Trial],
        left_s: float,
        reserve_s: float,
        room: Placement,
    ) -> Decision:
        walk = self._walk(state, left_s)
        if walk is None or room.wait_s(walk.ranks) == math.inf:
            return None
        reserve_s = min(
            reserve_s, RESERVE_SHARE * state.budget_s
        )  # the walk makes finalists cheaper
        found = walk.next_probe(left_s - reserve_s) if may_add_trial(state) else None
        step = found or walk.next_training(waiting, left_s, reserve_s)
        if isinstance(step, Trial):
            return self._training(state, step, state.epochs)
        return self.propose(state, step) if step and may_add_trial(state) else None

    def _training(self, state: SweepState, trial: Trial, last_epoch: int) -> Decision:
        if not self._speed.is_open(trial):
            wants_score = self._is_reference(state, trial) and state.spec.fresh_seeds > 0
            last_epoch = last_epoch if state.spec.can_pause else state.epochs
            return JobRequest(trial.number, "train", last_epoch=last_epoch, wants_score=wants_score)
        return self._speed_step(state, trial)

    def _speed_step(self, state: SweepState, trial: Trial) -> Decision:
        speed, is_choice = self._speed.next_step(state, trial)
        if is_choice:
            return SpeedChosen(trial=trial.number, speed=speed)
        return probe_order(state, trial, speed)

    def _waiting(self, state: SweepState, idle: list[Trial]) -> list[Trial]:
        """Timed trials with epochs to go. Of twins, the one that has begun or is the fastest."""
        training_of = self._rules.training_of
        taken = {training_of(state.trials[job.trial].knobs) for job in state.jobs.values()}
        timed = [it for it in idle if it.status in ("probed", "paused") and it.last_timing]
        waiting = []
        for trial in sorted(
            timed,
            key=lambda it: (it.status != "paused", not self._speed.is_open(it), it.epoch_time_s),
        ):
            if (training := training_of(trial.knobs)) not in taken:
                taken.add(training)
                waiting.append(trial)
        return waiting

    def _curve_to_share(self, state: SweepState, idle: list[Trial]) -> Decision:
        """Only the baseline has a twin that works."""
        baseline = next(iter(state.trials), None)
        twins = [baseline, *self._twins(state, baseline)] if self._has_baseline and baseline else []
        source = next((it for it in twins if it.status == "complete"), None)
        for trial in twins if source else ():
            if source and trial.status == "probed" and trial in idle:
                if self._speed.is_open(trial):
                    return self._speed_step(state, trial)
                return CurveShared(trial=trial.number, source=source.training)
        return None

    def _drop(self, state: SweepState, most: int) -> TrialDropped | None:
        paused = [it for it in state.trials if it.status == "paused" and it.curve and it.readings]
        paused = [it for it in paused if not self._is_reference(state, it)]
        if len(paused) <= most:
            return None
        trial = self.race.least_promising(state, paused)
        return TrialDropped(trial=trial.number, cause="others promised more")

    def _twins(self, state: SweepState, trial: Trial) -> list[Trial]:
        training_of = self._rules.training_of
        for new in state.trials[self._trials_grouped :]:
            self._by_training[training_of(new.knobs)].append(new.number)
        self._trials_grouped = len(state.trials)
        numbers = self._by_training[training_of(trial.knobs)]
        return [state.trials[number] for number in numbers if number != trial.number]

    def _is_anchor(self, state: SweepState, trial: Trial) -> bool:
        """Or its twin."""
        return self._trains_like(trial, state.anchor)

    def _is_reference(self, state: SweepState, trial: Trial) -> bool:
        """Whether others are compared with its score: the anchor, the baseline, or a twin."""
        return self._is_anchor(state, trial) or self._trains_like(trial, state.trials[BASELINE])

    def _trains_like(self, trial: Trial, other: Trial | None) -> bool:
        training_of = self._rules.training_of
        return bool(
            self._has_baseline and other and training_of(trial.knobs) == training_of(other.knobs)
        )

    def _proposal(self, state: SweepState, candidate: Candidate) -> TrialProposed:
        return self.propose(state, Proposal(candidate.drawn, candidate.knobs, "race"))


def needs_timing(trial: Trial) -> bool:
    return (
        trial.last_timing is None
        and trial.status in ("paused", "probed", "complete")
        and not trial.cannot_be_timed
    )


def _may_gain(state: SweepState, trial: Trial) -> bool:
    """A baseline that is far too dear to train needs a twin only if that may feed it better."""
    if trial.last_timing is None or trial.has_failed:
        return True
    is_wanted = state.plan is None or state.plan.anchor == BASELINE or state.has_outgrown_plan
    is_affordable = is_wanted and Costs.of(state).to_finish_s(trial) < OWED_SHARE * state.budget_s
    if state.spec.command:
        return is_affordable or is_starved(trial)
    has_idle_cores = int(trial.knobs.get("workers", 0)) < len(state.hardware.slots[0])
    cache = state.spec.space.domains.get("cache")
    could_cache = cache is not None and True in cache and not trial.knobs["cache"]
    return is_affordable or (is_starved(trial) and (has_idle_cores or could_cache))


def may_add_trial(state: SweepState) -> bool:
    return state.max_trials is None or len(state.trials) < state.max_trials


def _proposed(
    state: SweepState, knobs: KnobValues, drawn: KnobValues, origin: Origin = "race"
) -> TrialProposed:
    return TrialProposed(trial=len(state.trials), knobs=knobs, drawn=drawn, origin=origin)


def probe_order(
    state: SweepState, trial: Trial, speed: KnobValues | None = None, give_up_s: float | None = None
) -> JobRequest:
    slots_s = state.budget_s * min(state.slot_count, 5)
    measure_s = min(_PROBE_SHARE * slots_s, _LONGEST_PROBE_S)
    give_up_s = give_up_s or max(_GIVE_UP_SHARE * slots_s, _LEAST_PATIENCE_S)
    patience_s = None if state.needs_epochs else give_up_s
    return JobRequest(trial.number, "probe", measure_s, patience_s, speed=speed)
