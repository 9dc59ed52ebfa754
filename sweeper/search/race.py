"""Which new or paused candidate gets the next epochs: the one that promises the most hypervolume
per second. Which configuration is new is the sampler's choice, whichever sampler that is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweeper.core.front import points_of
from sweeper.core.knobs import KnobValues
from sweeper.core.ranks import RANKS_KNOB
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial
from sweeper.search.candidates import Candidate, Candidates
from sweeper.search.costs import Costs
from sweeper.search.evidence import evidence_of, new_outlook, sampling_error, time_error
from sweeper.search.gain import Staircase, Work
from sweeper.search.gaussian_process import Array, Normal
from sweeper.search.outlook import Evidence
from sweeper.search.proposer import Proposer
from sweeper.search.room import Room
from sweeper.search.rules import Rules

_PROBING_SHARE = 0.33  # of the search's time, at most
_FREE_PROBES = 4
_FORECAST_MARGIN = 1.2  # a forecast that just fits is wrong half the time
_AMPLE = 1.5  # with this much time to spare, racing would only add switches
_BEST_TRIALS = 4
_CLEARLY_INFEASIBLE = 0.1
_HOPELESS, _TIME_DOUBT = 0.05, 1.1
_RESHAPING_S = 8.0  # another number of GPUs takes a new Ray actor, which must import torch


@dataclass(frozen=True)
class Stint:
    trial: Trial
    last_epoch: int


@dataclass(frozen=True)
class Nothing:
    cheapest_s: float | None  # of what is left but does not fit; None if nothing is left


class Race:
    def __init__(self, state: SweepState, rules: Rules) -> None:
        self._rules = rules
        self._outlook, self._candidates = new_outlook(state, rules), Candidates(state, rules)
        self._proposer = Proposer(self._candidates.space, self._outlook)
        self._evidence: dict[int, tuple[Trial, Evidence]] = {}

    def forecast(self, state: SweepState) -> tuple[list[Candidate], Array]:
        """A sample of the untried configurations, and their epoch times."""
        self._learn(state)
        untried = self._untried(state, Room(state))
        return untried, np.exp(self._log_times(untried).mean)

    def epoch_times_s(self, state: SweepState, configurations: Sequence[KnobValues]) -> Array:
        """The forecast for each of these settled configurations."""
        self._learn(state)
        guesses = np.array([self._rules.log_time_guess(knobs) for knobs in configurations])
        return np.exp(self._outlook.log_times(self._outlook.encode(configurations), guesses).mean)

    def choose(
        self, state: SweepState, waiting: Sequence[Trial], left_s: float, room: Room
    ) -> Stint | Candidate | Nothing:
        """`waiting` holds the timed trials that have epochs to go."""
        costs, allowed = Costs.of(state), (state.max_trials or math.inf) - len(state.trials)
        self._learn(state)
        untried = self._untried(state, room) if allowed > 0 else []
        log_time = self._log_times(untried)
        untried_s = np.array([costs.training_s(it) for it in np.exp(log_time.mean).tolist()])
        waiting_s = [costs.to_finish_s(trial) for trial in waiting]
        entrants = [
            trial
            for trial, cost_s in zip(waiting, waiting_s, strict=True)
            if room.wait_s(trial.ranks) + cost_s <= left_s
            and costs.job_s(trial, 1) <= room.longest_s(trial.ranks)
        ]
        waits_s = [room.wait_s(it.ranks) for it in untried]
        fits = np.flatnonzero(waits_s + untried_s * _FORECAST_MARGIN <= left_s)
        if not entrants and not len(fits):
            return Nothing(min([*untried_s.tolist(), *waiting_s], default=None))

        to_come = min(allowed, len(untried) if self._candidates.is_everything else math.inf)
        needed_s = _ranks(waiting) @ waiting_s
        needed_s += to_come * np.mean(_ranks(untried) * untried_s) if untried else 0
        is_ample = _AMPLE * needed_s <= left_s * state.slot_count
        if entrants and is_ample:
            return _within(Stint(entrants[0], state.epochs), room, costs)

        offered, log_time = [untried[index] for index in fits], log_time[fits]
        known = [math.log(trial.epoch_time_s or 1) for trial in entrants]
        front = self._outlook.front(np.concatenate([known, log_time.mean]))
        stints, rates = self._rate_trials(state, entrants, costs, front)
        spent_s = state.probing_s + state.training_s
        may_probe = len(entrants) < _FREE_PROBES or state.probing_s < _PROBING_SHARE * spent_s
        if offered and may_probe:
            rows = self._outlook.encode([it.knobs for it in offered])
            next_epochs, work = costs.stints(np.exp(log_time.mean), np.zeros_like(fits), False)
            work = _on_slots(work, state, offered)
            if is_ample:  # then it is trials that are scarce, not seconds
                work = Work.whole(np.ones(len(rows)))
            new_rates = self._outlook.untried_rates(
                rows, log_time, next_epochs, work, front, can_probe=not is_ample
            )
            if not entrants or new_rates.max() > rates.max():
                return self._propose(state, offered, new_rates, costs, left_s, room)
        return _within(stints[int(rates.argmax())], room, costs)

    def is_hopeless(self, state: SweepState, trial: Trial) -> bool:
        """For a trial that cannot be paused. Ending it is for good, so the bar is low."""
        time_s = (trial.epoch_time_s or 0) / _TIME_DOUBT
        rivals = [it for it in points_of(state.trials) if it.epoch_time_s <= time_s]
        if not rivals or not 1 < len(trial.curve) < state.epochs - 1:
            return False
        if not state.spec.has_metric:
            return True
        # Not while it is doing as well as the trial that it must beat did at that epoch.
        rival, last = max(rivals, key=lambda it: it.merit), len(trial.curve) - 1
        if trial.sign * (trial.curve[last].metric - rival.trial.curve[last].metric) >= 0:
            return False
        self._learn(state, unassumed=trial.number)
        needed = rival.merit - rival.margin(state.spec.within)
        return self._outlook.chance_to_reach(trial.number, needed) < _HOPELESS

    def least_promising(self, state: SweepState, paused: Sequence[Trial]) -> Trial:
        self._learn(state)
        front = self._outlook.front(np.log([trial.epoch_time_s or 1 for trial in paused]))
        return paused[int(self._rate_trials(state, paused, Costs.of(state), front)[1].argmin())]

    def _propose(
        self,
        state: SweepState,
        offered: list[Candidate],
        rates: Array,
        costs: Costs,
        left_s: float,
        room: Room,
    ) -> Candidate:
        def accept(drawn: KnobValues) -> Candidate | None:
            """Not even a probe goes to what clearly cannot fit the budget or the limits."""
            found = None if self._rules.listed else self._candidates.usable(drawn)
            if found is None:
                return None
            cost_s = costs.training_s(math.exp(self._log_times([found]).mean[0]))
            cost_s += room.wait_s(found.ranks)
            chance = self._outlook.chance_feasible(self._outlook.encode([found.knobs]))[0]
            return found if cost_s <= left_s and chance > _CLEARLY_INFEASIBLE else None

        likely = np.flatnonzero(rates >= 0)
        return self._proposer.propose(state, [offered[it] for it in likely], rates[likely], accept)

    def _rate_trials(
        self, state: SweepState, trials: Sequence[Trial], costs: Costs, front: Staircase
    ) -> tuple[list[Stint], Array]:
        times_s = np.array([costs.paid_epoch_s(trial) for trial in trials], np.float64)
        done = np.array([len(trial.curve) for trial in trials], np.intp)
        next_epochs, work = costs.stints(times_s, done, is_probed=True)
        work = _on_slots(work, state, trials)
        rates = self._outlook.trial_rates([it.number for it in trials], next_epochs, work, front)
        return list(map(Stint, trials, next_epochs.tolist())), rates

    def _untried(self, state: SweepState, room: Room) -> list[Candidate]:
        untried = self._candidates.untried(state, self._leaders(state))
        return [it for it in untried if room.wait_s(it.ranks) < math.inf]

    def _log_times(self, candidates: Sequence[Candidate]) -> Normal:
        rows = self._outlook.encode([it.knobs for it in candidates])
        return self._outlook.log_times(rows, np.array([it.log_guess for it in candidates]))

    def _leaders(self, state: SweepState) -> list[Trial]:
        scored = sorted(
            (it for it in state.trials if it.curve), key=lambda it: it.sign * it.curve[-1].metric
        )
        return [state.trials[it] for it in sorted(self._outlook.leaders)] + scored[-_BEST_TRIALS:]

    def _learn(self, state: SweepState, unassumed: int | None = None) -> None:
        for trial in state.trials:
            if self._evidence.get(trial.number, (None,))[0] is not trial:
                self._evidence[trial.number] = trial, evidence_of(state, self._rules, trial)
        evidence = [evidence for _, evidence in self._evidence.values()]
        if unassumed is not None:
            evidence[unassumed] = replace(evidence[unassumed], is_training=False, is_waiting=True)
        # Every other trial has speed knobs like the baseline's twin, so the twin's time stands in.
        trainings = {self._rules.training_of(trial.knobs) for trial in state.trials[:2]}
        if len(evidence) > len(trainings) == 1 and evidence[1].log_time is not None:
            evidence[0] = replace(evidence[0], log_time=evidence[1].log_time)
        self._outlook.learn(evidence, time_error(state), sampling_error(state))


def _ranks(entrants: Sequence[Trial | Candidate]) -> Array:
    return np.array([it.ranks for it in entrants], np.float64)


def _on_slots(work: Work, state: SweepState, entrants: Sequence[Trial | Candidate]) -> Work:
    ranks, domain = _ranks(entrants), state.spec.space.domains.get(RANKS_KNOB)
    reshaping_s = _RESHAPING_S if domain and domain.size > 1 else 0.0
    room = Room(state)
    # While a wide job waits, its slots come free one by one, and stand idle for half that time.
    idle_s = np.array([room.wait_s(it.ranks) / 2 for it in entrants], np.float64)
    return work.on_slots(ranks, idle_s + reshaping_s * (ranks != state.latest_ranks))


def _within(stint: Stint, room: Room, costs: Costs) -> Stint:
    """Cut short, if it only fills the time until a wider job starts."""
    trial, last_epoch = stint.trial, stint.last_epoch
    while costs.job_s(trial, last_epoch - len(trial.curve)) > room.longest_s(trial.ranks):
        last_epoch -= 1
    return Stint(trial, last_epoch)
