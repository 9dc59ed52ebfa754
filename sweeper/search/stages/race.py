"""The race: freeze-thaw scheduling of new and paused trials, for the sweep's one pick.

A free slot goes to the candidate with the highest expected gain a second (see `gain`), which is a
probe of something new or more epochs for a trial that waits. Which configuration is new is the
sampler's choice, whichever sampler that is. Three rules fit this greedy choice to a budget:

- The *favourite* is the expected pick among the finished and the paused trials. If it is paused,
  other work starts only while there is time to finish either of them afterwards:

      next stint + max(its own rest, the favourite's rest) ≤ time left

- A higher score counts from a bar that anticipates what the time left will find anyway:

      bar = best expected score + 0.5 · sigma · min(1, time left / three trials)

  where sigma is the median deviation of a candidate's score. So the race explores widely with
  short stints at first, and settles on the best as its time runs out. With under three trials'
  time left, a favourite that has a third of its epochs done is finished last.
- Candidates that break the caps of `variety` wait until nothing else fits.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.config.ranks import RANKS_KNOB
from sweeper.search.candidates import Candidate, Candidates
from sweeper.search.costs import Costs
from sweeper.search.placement import Placement
from sweeper.search.proposer import Proposer
from sweeper.search.rules import Rules
from sweeper.search.stages.variety import Variety
from sweeper.search.surrogate.acquisition import Prospects, Target, Work, gain_rates
from sweeper.search.surrogate.gaussian_process import Array, Indices, Normal
from sweeper.search.surrogate.observations import (
    new_surrogate,
    observations_of,
    sampling_error,
    scored_curve,
    time_error,
)
from sweeper.search.surrogate.surrogate import Observation
from sweeper.state.front import default_criteria, points_of
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_PROBING_SHARE = 0.33  # of the search's time, at most
_FREE_PROBES = 4
_FORECAST_MARGIN = 1.2  # a forecast that just fits is wrong half the time
_KNOWN_SHARE = 1 / 3  # of the epochs, after which the favourite waits for the end of a short race
_FINISH_MARGIN = 1.1  # on the time that is kept for finishing the favourite
_OPTIMISM, _OPTIMISM_TRIALS = 0.5, 3
_SPEED_WEIGHT = 0.05  # deviations of a candidate's score, for a unit of the pick's log time
# The whole front's hypervolume against the best score, once this many trials' time is spent.
_FRONT_WEIGHT, _FRONT_TRIALS = 0.1, 15
_AMPLE = 1.5  # with this much time to spare, racing would only add switches
_BEST_TRIALS = 4
_CLEARLY_INFEASIBLE = 0.1
_HOPELESS, _TIME_DOUBT = 0.05, 1.1
_RESHAPING_S = 8.0  # another number of GPUs takes a new Ray actor, which must import torch


@dataclass(frozen=True)
class Segment:
    trial: Trial
    last_epoch: int


@dataclass(frozen=True)
class Nothing:
    cheapest_s: float | None  # of what is left but does not fit; None if nothing is left


@dataclass(frozen=True)
class _Options:
    """Trials that wait, or untried configurations, with what their next stints would bring."""

    prospects: Prospects
    last_epochs: Indices
    work: Work  # on the clock, however many slots it takes


class Race:
    def __init__(self, state: SweepState, rules: Rules) -> None:
        self._rules = rules
        self._surrogate, self._candidates = new_surrogate(state, rules), Candidates(state, rules)
        self._proposer = Proposer(self._candidates.space, self._surrogate)
        self._variety = Variety(state, rules)
        self._evidence: dict[int, tuple[Trial, Observation]] = {}

    def forecast(self, state: SweepState) -> tuple[list[Candidate], Array]:
        """A sample of the untried configurations, and their epoch times."""
        self._learn(state)
        untried = self._untried(state, Placement(state))
        return untried, np.exp(self._log_times(untried).mean)

    def epoch_times_s(self, state: SweepState, configurations: Sequence[KnobValues]) -> Array:
        """The forecast for each of these settled configurations."""
        self._learn(state)
        guesses = np.array([self._rules.log_time_guess(knobs) for knobs in configurations])
        return np.exp(
            self._surrogate.log_times(self._surrogate.encode(configurations), guesses).mean
        )

    def choose(
        self, state: SweepState, waiting: Sequence[Trial], left_s: float, room: Placement
    ) -> Segment | Candidate | Nothing:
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
        # One or two slow trials must not make the whole space look too slow to probe.
        is_blind = sum(trial.epoch_time_s is not None for trial in state.trials) < _FREE_PROBES
        margin = np.exp(-log_time.spread) if is_blind else _FORECAST_MARGIN
        fits = np.flatnonzero(waits_s + untried_s * margin <= left_s)
        if not entrants and not len(fits):
            return Nothing(min([*untried_s.tolist(), *waiting_s], default=None))

        to_come = min(allowed, len(untried) if self._candidates.is_everything else math.inf)
        needed_s = _ranks(waiting) @ waiting_s
        needed_s += to_come * np.mean(_ranks(untried) * untried_s) if untried else 0
        is_ample = _AMPLE * needed_s <= left_s * state.slot_count
        if entrants and is_ample:
            return _within(Segment(entrants[0], state.epochs), room, costs)

        offered = [untried[index] for index in fits]
        rows = self._surrogate.encode([candidate.knobs for candidate in offered])
        old = self._trial_options(entrants, costs)
        new = self._untried_options(rows, log_time[fits], costs, can_probe=not is_ample)
        target, favourite = self._target(state, entrants, old, new, left_s)
        rates = gain_rates(target, old.prospects, _on_slots(old.work, state, entrants, room))
        # With time for everything it is trials that are scarce, not seconds.
        work = Work.whole(np.ones(len(rows))) if is_ample else new.work
        work = work if is_ample else _on_slots(work, state, offered, room)
        new_rates = gain_rates(target, new.prospects, work)
        new_rates = self._surrogate.weighted(rows, new_rates) if offered else new_rates

        # A candidate's rank comes before its rate: the caps that it breaks, or inf to rule it out.
        caps_broken = self._variety.crowding(state)
        ranks = np.array([caps_broken(it.knobs, bool(it.curve)) for it in entrants], np.float64)
        new_ranks = np.array([caps_broken(it.knobs, False) for it in offered], np.float64)
        new_ranks[new_rates < 0] = math.inf
        spent_s = state.probing_s + state.training_s
        if len(entrants) >= _FREE_PROBES and state.probing_s >= _PROBING_SHARE * spent_s:
            new_ranks[:] = math.inf
        if favourite is not None:
            reserve_s = costs.to_finish_s(entrants[favourite])
            ranks[_time_needed_s(old.work, reserve_s) > left_s] = math.inf
            new_ranks[_time_needed_s(new.work, reserve_s) > left_s] = math.inf
            ranks[favourite] = math.inf
        rank = min(ranks.min(initial=math.inf), new_ranks.min(initial=math.inf))
        if favourite is not None:
            if rank == math.inf:
                return _within(Segment(entrants[favourite], state.epochs), room, costs)
            # Finished early, it would leave the last seconds with nothing worth finishing.
            is_known = _KNOWN_SHARE * state.epochs <= len(entrants[favourite].curve)
            if not is_known or _trials_left(state, old, new, left_s) >= _OPTIMISM_TRIALS:
                ranks[favourite] = rank  # no cap holds the favourite back
        rates, new_rates = (
            np.where(ranks == rank, rates, -1),
            np.where(new_ranks == rank, new_rates, -1),
        )
        if not entrants or new_rates.max(initial=-1) > rates.max():
            return self._propose(
                state,
                offered,
                new_rates,
                costs,
                left_s,
                room,
                lambda knobs: caps_broken(knobs, False) <= rank,
            )
        best = int(rates.argmax())
        return _within(Segment(entrants[best], int(old.last_epochs[best])), room, costs)

    def is_hopeless(self, state: SweepState, trial: Trial) -> bool:
        """For a trial that cannot be paused. Ending it is for good, so the bar is low."""
        time_s = (trial.epoch_time_s or 0) / _TIME_DOUBT
        rivals = [it for it in points_of(state.trials) if it.epoch_time_s <= time_s]
        if not rivals or not 1 < len(trial.curve) < state.epochs - 1:
            return False
        if not state.spec.has_metric:
            return True
        # Not while it is doing as well as the trial that it must beat did at that epoch.
        rival = max(rivals, key=lambda it: it.objective)
        own, theirs = scored_curve(state, trial), scored_curve(state, rival.trial)
        last = max(own, default=None)
        if last is None or own[last] >= theirs.get(last, math.inf):
            return False
        self._learn(state, unassumed=trial.number)
        needed = rival.objective - rival.margin(state.within)
        return self._surrogate.chance_to_reach(trial.number, needed) < _HOPELESS

    def least_promising(self, state: SweepState, paused: Sequence[Trial]) -> Trial:
        self._learn(state)
        costs = Costs.of(state)
        options = self._trial_options(paused, costs)
        no_rows = self._surrogate.encode([])
        nothing_new = self._untried_options(no_rows, self._log_times([]), costs, can_probe=False)
        target, favourite = self._target(state, paused, options, nothing_new, left_s=0.0)
        work = _on_slots(options.work, state, paused, Placement(state))
        rates = gain_rates(target, options.prospects, work)
        if favourite is not None:
            rates[favourite] = math.inf
        return paused[int(rates.argmin())]

    def _propose(
        self,
        state: SweepState,
        offered: list[Candidate],
        rates: Array,
        costs: Costs,
        left_s: float,
        room: Placement,
        is_within_caps: Callable[[KnobValues], bool],
    ) -> Candidate:
        def accept(drawn: KnobValues) -> Candidate | None:
            """Not even a probe goes to what clearly cannot fit the budget or the limits."""
            found = None if self._rules.listed else self._candidates.usable(drawn)
            if found is None or not is_within_caps(found.knobs):
                return None
            cost_s = costs.training_s(math.exp(self._log_times([found]).mean[0]))
            cost_s += room.wait_s(found.ranks)
            chance = self._surrogate.chance_feasible(self._surrogate.encode([found.knobs]))[0]
            return found if cost_s <= left_s and chance > _CLEARLY_INFEASIBLE else None

        likely = np.flatnonzero(rates >= 0)
        return self._proposer.propose(state, [offered[it] for it in likely], rates[likely], accept)

    def _trial_options(self, trials: Sequence[Trial], costs: Costs) -> _Options:
        times_s = np.array([costs.paid_epoch_s(trial) for trial in trials], np.float64)
        done = np.array([len(trial.curve) for trial in trials], np.intp)
        last_epochs, work = costs.segments(times_s, done, is_probed=True)
        prospects = self._surrogate.trial_prospects([trial.number for trial in trials], last_epochs)
        return _Options(prospects, last_epochs, work)

    def _untried_options(
        self, rows: Array, log_time: Normal, costs: Costs, can_probe: bool
    ) -> _Options:
        done = np.zeros(len(rows), np.intp)
        last_epochs, work = costs.segments(np.exp(log_time.mean), done, is_probed=False)
        prospects = self._surrogate.untried_prospects(rows, log_time, last_epochs, can_probe)
        return _Options(prospects, last_epochs, work)

    def _target(
        self,
        state: SweepState,
        trials: Sequence[Trial],
        old: _Options,
        new: _Options,
        left_s: float,
    ) -> tuple[Target, int | None]:
        """What candidates must beat, and the favourite's place in `trials` if it is one of them."""
        options = (old, new)
        log_times = np.concatenate([it.prospects.log_time.mean for it in options])
        front = self._surrogate.front(log_times)
        begun = [place for place, it in enumerate(trials) if self._evidence[it.number][1].curve]
        finished_times, finished_scores = self._surrogate.finished
        scores = np.concatenate([old.prospects.score.mean[begun], finished_scores])
        if not len(scores):
            return Target(front), None
        times = np.concatenate([old.prospects.log_time.mean[begun], finished_times])
        best, within = float(scores.max()), default_criteria(state).within
        margin = (within or 0.0) * (abs(best) if state.spec.goal == "minimize" else 1.0)
        pick = int(np.where(scores >= best - margin, times, math.inf).argmin())

        spread = float(np.median(np.concatenate([it.prospects.score.spread for it in options])))
        plenty = min(1.0, _trials_left(state, old, new, left_s) / _OPTIMISM_TRIALS)
        maturity = min(1.0, state.training_s / (_FRONT_TRIALS * _mean_trial_s(old, new))) ** 2
        span = front.edges[-1] - min(log_times.min(), times.min())
        target = Target(
            front,
            front_weight=_FRONT_WEIGHT * maturity / span,
            bar=best + _OPTIMISM * spread * plenty,
            least_score=best - margin,
            pick_log_time=float(times[pick]),
            speed_weight=_SPEED_WEIGHT * spread,
        )
        return target, begun[pick] if pick < len(begun) else None

    def _untried(self, state: SweepState, room: Placement) -> list[Candidate]:
        untried = self._candidates.untried(state, self._leaders(state))
        return [it for it in untried if room.wait_s(it.ranks) < math.inf]

    def _log_times(self, candidates: Sequence[Candidate]) -> Normal:
        rows = self._surrogate.encode([it.knobs for it in candidates])
        return self._surrogate.log_times(rows, np.array([it.log_guess for it in candidates]))

    def _leaders(self, state: SweepState) -> list[Trial]:
        latest = {
            number: evidence.curve[max(evidence.curve)]
            for number, (_, evidence) in self._evidence.items()
            if evidence.curve
        }
        scored = [state.trials[number] for number in sorted(latest, key=latest.__getitem__)]
        return [state.trials[it] for it in sorted(self._surrogate.leaders)] + scored[-_BEST_TRIALS:]

    def _learn(self, state: SweepState, unassumed: int | None = None) -> None:
        if self._surrogate.epochs != state.epochs:  # the plan has chosen another length
            self._surrogate = new_surrogate(state, self._rules)
            self._proposer = Proposer(self._candidates.space, self._surrogate)
        for trial in state.trials:
            if self._evidence.get(trial.number, (None,))[0] is not trial:
                self._evidence[trial.number] = trial, observations_of(state, self._rules, trial)
        evidence = [evidence for _, evidence in self._evidence.values()]
        if unassumed is not None:
            evidence[unassumed] = replace(evidence[unassumed], is_training=False, is_waiting=True)
        # Every other trial has speed knobs like the baseline's twin, so the twin's time stands in.
        trainings = {self._rules.training_of(trial.knobs) for trial in state.trials[:2]}
        if len(evidence) > len(trainings) == 1 and evidence[1].log_time is not None:
            evidence[0] = replace(evidence[0], log_time=evidence[1].log_time)
        self._surrogate.learn(evidence, time_error(state), sampling_error(state))


def _ranks(entrants: Sequence[Trial | Candidate]) -> Array:
    return np.array([it.ranks for it in entrants], np.float64)


def _mean_trial_s(*options: _Options) -> float:
    return float(np.concatenate([it.work.next_s + it.work.rest_s for it in options]).mean())


def _trials_left(state: SweepState, old: _Options, new: _Options, left_s: float) -> float:
    return left_s * state.slot_count / _mean_trial_s(old, new)


def _time_needed_s(work: Work, reserve_s: float) -> Array:
    """For the next stint, and then for finishing either that trial or the favourite."""
    return _FINISH_MARGIN * (work.probe_s + work.next_s + np.maximum(work.rest_s, reserve_s))


def _on_slots(
    work: Work, state: SweepState, entrants: Sequence[Trial | Candidate], room: Placement
) -> Work:
    ranks, domain = _ranks(entrants), state.spec.space.domains.get(RANKS_KNOB)
    reshaping_s = _RESHAPING_S if domain and domain.size > 1 else 0.0
    # While a wide job waits, its slots come free one by one, and stand idle for half that time.
    idle_s = np.array([room.wait_s(it.ranks) / 2 for it in entrants], np.float64)
    return work.on_slots(ranks, idle_s + reshaping_s * (ranks != state.latest_ranks))


def _within(segment: Segment, room: Placement, costs: Costs) -> Segment:
    """Cut short, if it only fills the time until a wider job starts."""
    trial, last_epoch = segment.trial, segment.last_epoch
    while costs.job_s(trial, last_epoch - len(trial.curve)) > room.longest_s(trial.ranks):
        last_epoch -= 1
    return Segment(trial, last_epoch)
