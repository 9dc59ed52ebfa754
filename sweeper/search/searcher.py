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
from sweeper.search.schema import KnobSchema
from sweeper.search.stages.budget import ANCHOR_SHARE, OWED_SHARE, RESERVE_SHARE
from sweeper.search.stages.race import FreezeThawScheduler, NoCandidate
from sweeper.search.stages.speed import SpeedTuner, is_starved
from sweeper.search.stages.walk import Proposal, Walk
from sweeper.state.events import (
    CurveShared,
    Origin,
    RunEnded,
    SpeedChosen,
    TrialDropped,
    TrialProposed,
)
from sweeper.state.front import eligible_points
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_PROBE_SHARE, _GIVE_UP_SHARE = 0.003, 0.025  # of all slots' time
_LONGEST_PROBE_S, _LEAST_PATIENCE_S = 60.0, 15.0
_BLIND_PROBES = 3
_MOST_PAUSED, _MOST_KEPT = 32, 3  # each has a checkpoint on disk


class SearchStage:
    """Decides the search stage's jobs. Without a baseline, as on a table, it only races."""

    def __init__(self, state: SweepState, schema: KnobSchema, has_baseline: bool = True) -> None:
        self._schema, self._has_baseline = schema, has_baseline
        self._speed, self.scheduler = SpeedTuner(state, schema), FreezeThawScheduler(state, schema)
        self._by_training: dict[object, list[int]] = defaultdict(list)
        self._trials_grouped = 0

    def decide(
        self,
        state: SweepState,
        left_s: float,
        reserve_s: float = 0.0,
        placement: Placement | None = None,
    ) -> Decision:
        """The next job or event. A RunEnded says only that there is nothing to start now."""
        placement = placement or Placement(state)
        idle = [trial for trial in state.idle_trials if placement.wait_s(trial.ranks) < math.inf]
        if step := self.next_probe(state, idle) or self._curve_to_share(state, idle):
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
                # Unless we control its epochs, it may have trained on past its segment's end.
                least = 0 if state.spec.traits.controls_epochs else len(trial.curve) + 1
                return self._training(state, trial, max(trial.owed_epoch, least))
        references = [trial for trial in waiting if self._is_reference(state, trial)]
        waiting = [trial for trial in waiting if trial not in references]
        if step := self._walk_on(state, waiting, left_s, reserve_s, placement):
            return step
        has_result = bool(eligible_points(state))
        choice = self.scheduler.choose(state, waiting, left_s - reserve_s, placement)
        if isinstance(choice, Candidate):
            return self.propose(state, choice)
        if not isinstance(choice, NoCandidate):
            return self._training(state, choice.trial, choice.last_epoch)
        if references and not has_result and not state.jobs:  # nothing else would give a result
            cheapest = min(references, key=costs.to_finish_s)
            if (cost_s := costs.to_finish_s(cheapest)) <= left_s - reserve_s:
                return self._training(state, cheapest, state.epochs)
            choice = NoCandidate(min(cost_s, choice.cheapest_s or cost_s))
        if choice.cheapest_s is None:
            return RunEnded(ending="space" if state.may_add_trial else "trials")
        # A forecast from one timing may be far off.
        may_guess = not has_result and len(state.trials) <= _BLIND_PROBES and left_s > 0
        if may_guess and (guess := self.cheapest(state)):
            return guess
        return RunEnded(
            ending="budget" if has_result else "nothing_fits",
            detail=f"the cheapest trial left takes {format_duration(choice.cheapest_s)}",
        )

    def baseline(self, state: SweepState) -> TrialProposed:
        knobs = self._schema.canonicalise(state.spec.baseline)
        assert knobs is not None
        return _proposed(state, knobs, state.spec.baseline)

    def profile(self, state: SweepState, left_s: float) -> Decision:
        """The probes that a plan is checked against: the anchor's speed knobs, and the walk's."""
        if state.needs_epochs:
            return None
        idle = [trial for trial in state.idle_trials if trial.ranks <= state.most_ranks]
        if step := self.next_probe(state, idle):
            return step
        for trial in self._waiting(state, idle):
            if self._trains_like(trial, state.anchor) and self._speed.is_open(trial):
                return self._speed_step(state, trial)
        walk = self._walk(state, left_s)
        found = walk.next_probe(left_s) if walk and state.may_add_trial else None
        return self.propose(state, found) if found else None

    def propose(self, state: SweepState, new: Proposal | Candidate) -> TrialProposed:
        """Make a configuration a trial, with the speed knobs that suit the most similar one."""
        speed = self._speed.first(state, new.knobs)
        origin = new.origin if isinstance(new, Proposal) else "race"
        return _proposed(state, new.knobs | speed, new.drawn | speed, origin)

    def next_probe(self, state: SweepState, idle: list[Trial]) -> Decision:
        """What must be timed, or tried with other speed knobs, before anything is chosen."""
        # On new hardware the time may not reach for all, so the best scores come first.
        first = max(filter(needs_timing, idle), key=_objective_or_inf, default=None)
        if untimed := trial_to_recheck(state) or first:
            is_new = untimed.status == "paused" and not untimed.curve and state.stage == "search"
            if is_new and state.needs_epochs and not state.spec.speed_knobs:
                return self._training(state, untimed, min(2, state.epochs))  # as good a probe
            return probe_request(state, untimed)
        for trial in idle if self._has_baseline and state.may_add_trial else ():
            if trial.ranks > state.most_ranks or not (options := self._speed.alternatives(trial)):
                continue
            variants = self._loader_variants(state, trial)
            taken = [self._schema.speed_of(it.knobs) for it in variants]
            speed = next((it for it in options if it not in taken), None)
            is_first = all(it.number in (BASELINE, trial.number) for it in variants)
            if speed and is_first and _may_gain(state, trial):
                return _proposed(state, trial.knobs | speed, trial.drawn | speed)
        return None

    def cheapest(self, state: SweepState) -> TrialProposed | None:
        """Propose the untried configuration with the shortest forecast epoch."""
        untried, times_s = self.scheduler.forecast(state)
        is_possible = untried and state.may_add_trial
        return self.propose(state, untried[int(times_s.argmin())]) if is_possible else None

    def give_up(self, state: SweepState, trial: Trial) -> TrialDropped | None:
        """Drop a running trial that cannot be paused, if it has no hope of the front."""
        if state.spec.traits.can_pause or trial.status != "running":
            return None
        if state.spec.has_metric and not trial.curve[-1].is_scored:
            return None
        is_protected = self._is_reference(state, trial) or trial.origin == "step"
        if is_protected or not self.scheduler.is_hopeless(state, trial):
            return None
        return TrialDropped(trial=trial.number, cause="it could not reach the front")

    def wind_up(self, state: SweepState) -> TrialDropped | None:
        """Drop paused trials, but for a few that a sweep with more time could use."""
        return self._drop(state, _MOST_KEPT)

    def _is_owed(self, state: SweepState, trial: Trial, left_s: float) -> bool:
        """Whether to train the anchor now, or after a resume the baseline that it stood in for."""
        cost_s = Costs.of(state).to_finish_s(trial)
        if trial.status == "paused":
            return cost_s <= left_s
        if not state.spec.has_metric:
            return cost_s <= min(left_s, ANCHOR_SHARE * state.budget_s)
        if state.plan and state.plan.epochs and self._trains_like(trial, state.anchor):
            return cost_s <= left_s  # the plan has found nothing smaller to compare with
        is_due = self._trains_like(trial, state.anchor) or state.has_outgrown_plan
        return is_due and cost_s <= OWED_SHARE * left_s

    def _walk(self, state: SweepState, left_s: float) -> Walk | None:
        """The walk, or None without an anchor that has a score or is going to."""
        anchor = state.anchor
        if not self._has_baseline or anchor is None or anchor.ranks > state.most_ranks:
            return None
        has_hope = any(
            trial.status in ("complete", "running")
            or (trial.measurements and not trial.has_failed and self._is_owed(state, trial, left_s))
            for trial in self._loader_variants(state, anchor)
        )
        return Walk(state, self._schema, self.scheduler) if has_hope else None

    def _walk_on(
        self,
        state: SweepState,
        waiting: list[Trial],
        left_s: float,
        reserve_s: float,
        placement: Placement,
    ) -> Decision:
        walk = self._walk(state, left_s)
        if walk is None or placement.wait_s(walk.ranks) == math.inf:
            return None
        # The walk makes finalists cheaper.
        reserve_s = min(reserve_s, RESERVE_SHARE * state.budget_s)
        found = walk.next_probe(left_s - reserve_s) if state.may_add_trial else None
        step = found or walk.next_training(waiting, left_s, reserve_s)
        if isinstance(step, Trial):
            return self._training(state, step, state.epochs)
        return self.propose(state, step) if step and state.may_add_trial else None

    def _training(self, state: SweepState, trial: Trial, last_epoch: int) -> Decision:
        if not self._speed.is_open(trial):
            wants_score = self._is_reference(state, trial) and state.spec.fresh_seeds > 0
            last_epoch = last_epoch if state.spec.traits.can_pause else state.epochs
            return JobRequest(trial.number, "train", last_epoch=last_epoch, wants_score=wants_score)
        return self._speed_step(state, trial)

    def _speed_step(self, state: SweepState, trial: Trial) -> Decision:
        speed, is_choice = self._speed.next_step(state, trial)
        if is_choice:
            return SpeedChosen(trial=trial.number, speed=speed)
        return probe_request(state, trial, speed)

    def _waiting(self, state: SweepState, idle: list[Trial]) -> list[Trial]:
        """Timed trials with epochs to go. Of loader variants, the one begun, or the fastest."""
        training_of = self._schema.training_of
        taken = {training_of(state.trials[job.trial].knobs) for job in state.jobs.values()}
        timed = [it for it in idle if it.status in ("probed", "paused") and it.last_timing]
        waiting = []

        def may_get_faster(trial: Trial) -> bool:
            # A script's score moves with its workers, so the one that would be picked must train.
            return state.spec.traits.controls_loader and self._speed.is_open(trial)

        timed.sort(key=lambda it: (it.status != "paused", not may_get_faster(it), it.epoch_time_s))
        for trial in timed:
            if (training := training_of(trial.knobs)) not in taken:
                taken.add(training)
                waiting.append(trial)
        return waiting

    def _curve_to_share(self, state: SweepState, idle: list[Trial]) -> Decision:
        """Give a loader variant its scores. Only the baseline has one that works."""
        if not (self._has_baseline and state.trials):
            return None
        variants = self._loader_variants(state, state.trials[BASELINE])
        source = next((it for it in variants if it.status == "complete"), None)
        trial = next((it for it in variants if it.status == "probed" and it in idle), None)
        if source is None or trial is None:
            return None
        if self._speed.is_open(trial):
            return self._speed_step(state, trial)
        return CurveShared(trial=trial.number, source=source.training)

    def _drop(self, state: SweepState, most: int) -> TrialDropped | None:
        paused = [
            trial
            for trial in state.trials
            if trial.status == "paused"
            and trial.curve
            and trial.measurements
            and not self._is_reference(state, trial)
        ]
        if len(paused) <= most:
            return None
        trial = self.scheduler.least_promising(state, paused)
        return TrialDropped(trial=trial.number, cause="others promised more")

    def _loader_variants(self, state: SweepState, trial: Trial) -> list[Trial]:
        """The trials that differ from this one only in speed knobs, itself among them."""
        training_of = self._schema.training_of
        for new in state.trials[self._trials_grouped :]:
            self._by_training[training_of(new.knobs)].append(new.number)
        self._trials_grouped = len(state.trials)
        return [state.trials[number] for number in self._by_training[training_of(trial.knobs)]]

    def _is_reference(self, state: SweepState, trial: Trial) -> bool:
        """Whether others are compared with its score: it trains like the anchor or the baseline."""
        return any(self._trains_like(trial, it) for it in (state.anchor, state.trials[BASELINE]))

    def _trains_like(self, trial: Trial, other: Trial | None) -> bool:
        key = self._schema.training_of
        return bool(self._has_baseline and other and key(trial.knobs) == key(other.knobs))


def needs_timing(trial: Trial) -> bool:
    """Whether a trial has no epoch time yet, and could be given one."""
    return (
        trial.last_timing is None
        and trial.status in ("paused", "probed", "complete")
        and not trial.cannot_be_timed
    )


def _objective_or_inf(trial: Trial) -> float:
    return math.inf if trial.metric is None else trial.sign * trial.metric


def _may_gain(state: SweepState, trial: Trial) -> bool:
    """Whether a loader variant may help: a baseline too dear to train must be starved for that."""
    if trial.last_timing is None or trial.has_failed:
        return True
    is_wanted = state.plan is None or state.plan.anchor == BASELINE or state.has_outgrown_plan
    is_affordable = is_wanted and Costs.of(state).to_finish_s(trial) < OWED_SHARE * state.budget_s
    if not state.spec.traits.controls_loader:
        return is_affordable or is_starved(trial)
    has_idle_cores = int(trial.knobs.get("workers", 0)) < len(state.hardware.slots[0])
    cache = state.spec.space.domains.get("cache")
    could_cache = cache is not None and True in cache and not trial.knobs["cache"]
    return is_affordable or (is_starved(trial) and (has_idle_cores or could_cache))


def _proposed(
    state: SweepState, knobs: KnobValues, drawn: KnobValues, origin: Origin = "race"
) -> TrialProposed:
    return TrialProposed(trial=len(state.trials), knobs=knobs, drawn=drawn, origin=origin)


def probe_request(
    state: SweepState, trial: Trial, speed: KnobValues | None = None, give_up_s: float | None = None
) -> JobRequest:
    """A probe of a trial, or of other `speed` knobs for it, whose length suits the budget."""
    slots_s = state.budget_s * min(state.slot_count, 5)
    measure_s = min(_PROBE_SHARE * slots_s, _LONGEST_PROBE_S)
    give_up_s = give_up_s or max(_GIVE_UP_SHARE * slots_s, _LEAST_PATIENCE_S)
    patience_s = None if state.needs_epochs else give_up_s
    return JobRequest(trial.number, "probe", measure_s, patience_s, speed=speed)
