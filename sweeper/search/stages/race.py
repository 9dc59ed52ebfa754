"""The race: freeze-thaw scheduling of new and paused trials, for the sweep's one pick.

A free slot goes to the highest acquisition value (see surrogate/acquisition.py): a probe of
something new, or the next *segment* of epochs for a trial that waits. Which configuration is new is
the sampler's choice. Three rules fit this greedy choice to a budget:

- The *incumbent* is the expected pick among the finished and the paused trials. If it is paused,
  other work starts only while there is time to finish either of them afterwards:

      1.1 · (probe + next segment + max(its own rest, the incumbent's rest)) ≤ time left

- With sigma the median std of the candidates' scores, and time counted in mean trials:

      bar = best expected score + 0.5 · sigma · min(1, time left / 3)
      k   = 0.05 · sigma
      e   = 0.1 · min(1, time spent training / 15)² / the span of log epoch times

  The bar anticipates what the time left will find anyway. So the race explores widely with short
  segments at first, and settles on the best as its time runs out. With under three trials' time
  left, an incumbent that has a third of its epochs done is finished last. Where the limit on
  trials will end the race before its time does, every look costs a whole trial, and the bar is the
  best expected score itself.
- Candidates that break the caps of diversity.py wait until nothing else fits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.config.ranks import RANKS_KNOB
from sweeper.search.candidates import Candidate, CandidatePool
from sweeper.search.costs import Costs
from sweeper.search.placement import Placement
from sweeper.search.proposer import Proposer, Question
from sweeper.search.schema import KnobSchema
from sweeper.search.stages.diversity import DiversityCaps
from sweeper.search.surrogate.acquisition import Posterior, RunCosts, Target, acquisition_values
from sweeper.search.surrogate.gaussian_process import Array, Indices, Normal
from sweeper.search.surrogate.observations import (
    guide_observations,
    new_surrogate,
    observation_of,
    sampling_error,
    scored_curve,
    time_error,
)
from sweeper.search.surrogate.surrogate import Observation
from sweeper.state.front import default_criteria, eligible_points
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_PROBING_SHARE = 0.33  # of the search's time, at most
_FREE_PROBES = 4
_FORECAST_MARGIN = 1.2  # a forecast that just fits is wrong half the time
_KNOWN_SHARE = 1 / 3  # of the epochs, after which the incumbent waits for the end of a short race
_FINISH_MARGIN = 1.1  # on the time that is kept for finishing the incumbent
_OPTIMISM, _OPTIMISM_TRIALS = 0.5, 3
_SPEED_WEIGHT = 0.05  # stds of a candidate's score, for a unit of the pick's log time
# The whole front's hypervolume against the best score, once this many trials' time is spent.
_FRONT_WEIGHT, _FRONT_TRIALS = 0.1, 15
_AMPLE = 1.5  # with this much time to spare, racing would only add switches
_BEST_TRIALS = 4
_CLEARLY_INFEASIBLE = 0.1
_HOPELESS, _TIME_DOUBT = 0.05, 1.1
_RESHAPING_S = 8.0  # another number of GPUs takes a new Ray actor, which must import torch


@dataclass(frozen=True)
class Segment:
    """The decision to train a trial up to an epoch, and pause it there."""

    trial: Trial
    last_epoch: int


@dataclass(frozen=True)
class NoCandidate:
    """The decision to start nothing."""

    cheapest_s: float | None  # of what is left but does not fit; None if nothing is left


@dataclass(frozen=True)
class _Options:
    """Trials that wait, or untried configurations, with what their next segments would bring."""

    posterior: Posterior
    last_epochs: Indices
    seconds: RunCosts  # on the clock, however many slots it takes


class FreezeThawScheduler:
    """Keeps the surrogate up to date with a sweep, and gives each free slot its most useful job."""

    def __init__(self, state: SweepState, schema: KnobSchema) -> None:
        self._schema = schema
        self._surrogate = new_surrogate(state, schema)
        self._candidates = CandidatePool(state, schema)
        self._proposer = Proposer(self._candidates.space, self._surrogate)
        self._caps = DiversityCaps(state, schema)
        self._observed: dict[int, tuple[Trial, Observation]] = {}
        self._guides = guide_observations(state, schema)

    def forecast(self, state: SweepState) -> tuple[list[Candidate], Array]:
        """A sample of the untried configurations, and their epoch times."""
        self._learn(state)
        untried = self._untried(state, Placement(state))
        return untried, np.exp(self._log_times(untried).mean)

    def epoch_times_s(self, state: SweepState, configurations: Sequence[KnobValues]) -> Array:
        """The forecast for each of these canonical configurations."""
        self._learn(state)
        guesses = np.array([self._schema.log_time_guess(knobs) for knobs in configurations])
        rows = self._surrogate.encode(configurations)
        return np.exp(self._surrogate.log_times(rows, guesses).mean)

    def choose(
        self, state: SweepState, waiting: Sequence[Trial], left_s: float, placement: Placement
    ) -> Segment | Candidate | NoCandidate:
        """What a free slot does. `waiting` holds the timed trials that have epochs to go."""
        costs, allowed = Costs.of(state), state.allowed_trials
        self._learn(state)
        untried = self._untried(state, placement) if allowed > 0 else []
        log_time = self._log_times(untried)
        untried_s = np.array([costs.training_s(it) for it in np.exp(log_time.mean).tolist()])
        waiting_s = [costs.to_finish_s(trial) for trial in waiting]
        runnable = [
            trial
            for trial, cost_s in zip(waiting, waiting_s, strict=True)
            if placement.wait_s(trial.ranks) + cost_s <= left_s
            and costs.job_s(trial, 1) <= placement.longest_s(trial.ranks)
        ]
        waits_s = [placement.wait_s(it.ranks) for it in untried]
        # One or two slow trials must not make the whole space look too slow to probe.
        is_blind = sum(trial.epoch_time_s is not None for trial in state.trials) < _FREE_PROBES
        margin = np.exp(-log_time.std) if is_blind else _FORECAST_MARGIN
        fits = np.flatnonzero(waits_s + untried_s * margin <= left_s)
        if not runnable and not len(fits):
            return NoCandidate(min([*untried_s.tolist(), *waiting_s], default=None))

        to_come = min(allowed, len(untried) if self._candidates.is_everything else math.inf)
        needed_s = _ranks(waiting) @ waiting_s
        needed_s += to_come * np.mean(_ranks(untried) * untried_s) if untried else 0
        is_ample = _AMPLE * needed_s <= left_s * state.slot_count
        if runnable and is_ample:
            return _within(runnable[0], state.epochs, placement, costs)

        offered = [untried[index] for index in fits]
        rows = self._surrogate.encode([candidate.knobs for candidate in offered])
        old = self._trial_options(runnable, costs)
        new = self._untried_options(rows, log_time[fits], costs, can_probe=not is_ample)
        target, incumbent = self._target(state, runnable, old, new, left_s)
        old_s = _on_slots(old.seconds, state, runnable, placement)
        # With time for everything it is trials that are scarce, not seconds.
        one_each = RunCosts.whole(np.ones(len(rows)))
        new_s = one_each if is_ample else _on_slots(new.seconds, state, offered, placement)
        new_values = acquisition_values(target, new.posterior, new_s)
        new_values = self._surrogate.weighted(rows, new_values) if offered else new_values
        values = np.concatenate([acquisition_values(target, old.posterior, old_s), new_values])

        tiers = np.where(values < 0, math.inf, self._tiers(state, runnable, offered))
        if incumbent is not None:
            reserve_s = costs.to_finish_s(runnable[incumbent])
            tiers[_time_needed_s(old, new, reserve_s) > left_s] = tiers[incumbent] = math.inf
            if tiers.min() == math.inf:
                return _within(runnable[incumbent], state.epochs, placement, costs)
            # Finished early, it would leave the last seconds with nothing worth finishing.
            is_known = _KNOWN_SHARE * state.epochs <= len(runnable[incumbent].curve)
            if not is_known or _trials_left(state, old, new, left_s) >= _OPTIMISM_TRIALS:
                tiers[incumbent] = tiers.min()  # no cap holds the incumbent back
        values = np.where(tiers == tiers.min(), values, -1)
        if (best := int(values.argmax())) < len(runnable):
            return _within(runnable[best], int(old.last_epochs[best]), placement, costs)

        def accept(drawn: KnobValues) -> Candidate | None:
            """Not even a probe goes to what clearly cannot fit the budget or the limits."""
            found = None if self._schema.listed else self._candidates.usable(drawn)
            if found is None or caps_broken(found.knobs, False) > tiers.min():
                return None
            cost_s = costs.training_s(math.exp(self._log_times([found]).mean[0]))
            cost_s += placement.wait_s(found.ranks)
            chance = self._surrogate.chance_feasible(self._surrogate.encode([found.knobs]))[0]
            return found if cost_s <= left_s and chance > _CLEARLY_INFEASIBLE else None

        caps_broken, new_values = self._caps.counter(state), values[len(runnable) :]
        likely = np.flatnonzero(new_values >= 0)
        question = Question(state, [offered[it] for it in likely], new_values[likely], accept)
        return self._proposer.propose(question)

    def is_hopeless(self, state: SweepState, trial: Trial) -> bool:
        """Whether to end a trial that cannot be paused. That is for good, so the bar is low."""
        time_s = (trial.epoch_time_s or 0) / _TIME_DOUBT
        rivals = [it for it in eligible_points(state) if it.epoch_time_s <= time_s]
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
        self._learn(state, as_paused=trial.number)
        needed = rival.objective - rival.margin(state.within)
        return self._surrogate.chance_to_reach(trial.number, needed) < _HOPELESS

    def least_promising(self, state: SweepState, paused: Sequence[Trial]) -> Trial:
        """The paused trial with the lowest acquisition value, other than the incumbent."""
        self._learn(state)
        costs = Costs.of(state)
        options = self._trial_options(paused, costs)
        no_rows = self._surrogate.encode([])
        nothing_new = self._untried_options(no_rows, self._log_times([]), costs, can_probe=False)
        target, incumbent = self._target(state, paused, options, nothing_new, left_s=0.0)
        seconds = _on_slots(options.seconds, state, paused, Placement(state))
        values = acquisition_values(target, options.posterior, seconds)
        if incumbent is not None:
            values[incumbent] = math.inf
        return paused[int(values.argmin())]

    def _tiers(self, state: SweepState, old: list[Trial], new: list[Candidate]) -> list[float]:
        """The caps that each would break, or inf to rule it out. Fewer beat any higher value."""
        caps_broken, spent_s = self._caps.counter(state), state.probing_s + state.training_s
        may_probe = len(old) < _FREE_PROBES or state.probing_s < _PROBING_SHARE * spent_s
        new_tiers = [caps_broken(it.knobs, False) if may_probe else math.inf for it in new]
        return [caps_broken(trial.knobs, bool(trial.curve)) for trial in old] + new_tiers

    def _trial_options(self, trials: Sequence[Trial], costs: Costs) -> _Options:
        times_s = np.array([costs.paid_epoch_s(trial) for trial in trials], np.float64)
        done = np.array([len(trial.curve) for trial in trials], np.intp)
        last_epochs, seconds = costs.segments(times_s, done, is_probed=True)
        posterior = self._surrogate.trial_posterior([trial.number for trial in trials], last_epochs)
        return _Options(posterior, last_epochs, seconds)

    def _untried_options(
        self, rows: Array, log_time: Normal, costs: Costs, can_probe: bool
    ) -> _Options:
        done = np.zeros(len(rows), np.intp)
        last_epochs, seconds = costs.segments(np.exp(log_time.mean), done, is_probed=False)
        posterior = self._surrogate.untried_posterior(rows, log_time, last_epochs, can_probe)
        return _Options(posterior, last_epochs, seconds)

    def _target(
        self,
        state: SweepState,
        trials: Sequence[Trial],
        old: _Options,
        new: _Options,
        left_s: float,
    ) -> tuple[Target, int | None]:
        """What candidates must beat, and the incumbent's place in `trials` if it is one of them."""
        options = (old, new)
        log_times = np.concatenate([it.posterior.log_time.mean for it in options])
        front = self._surrogate.front(log_times)
        begun = [place for place, it in enumerate(trials) if self._observed[it.number][1].curve]
        finished_times, finished_scores = self._surrogate.finished
        scores = np.concatenate([old.posterior.score.mean[begun], finished_scores])
        if not len(scores):
            return Target(front), None
        times = np.concatenate([old.posterior.log_time.mean[begun], finished_times])
        best, within = float(scores.max()), default_criteria(state).within
        margin = (within or 0.0) * (abs(best) if state.spec.goal == "minimize" else 1.0)
        pick = int(np.where(scores >= best - margin, times, math.inf).argmin())

        std = float(np.median(np.concatenate([it.posterior.score.std for it in options])))
        affordable = _trials_left(state, old, new, left_s)
        ends_by_time = affordable <= state.allowed_trials
        optimism = min(1.0, affordable / _OPTIMISM_TRIALS) if ends_by_time else 0.0
        ramp = min(1.0, state.training_s / (_FRONT_TRIALS * _mean_trial_s(old, new))) ** 2
        span = front.edges[-1] - min(log_times.min(), times.min())
        target = Target(
            front,
            front_weight=_FRONT_WEIGHT * ramp / span,
            bar=best + _OPTIMISM * std * optimism,
            least_score=best - margin,
            pick_log_time=float(times[pick]),
            speed_weight=_SPEED_WEIGHT * std,
        )
        return target, begun[pick] if pick < len(begun) else None

    def _untried(self, state: SweepState, placement: Placement) -> list[Candidate]:
        untried = self._candidates.untried(state, self._leaders(state))
        return [it for it in untried if placement.wait_s(it.ranks) < math.inf]

    def _log_times(self, candidates: Sequence[Candidate]) -> Normal:
        rows = self._surrogate.encode([it.knobs for it in candidates])
        return self._surrogate.log_times(rows, np.array([it.log_guess for it in candidates]))

    def _leaders(self, state: SweepState) -> list[Trial]:
        curves = {number: seen.curve for number, (_, seen) in self._observed.items()}
        latest = {number: curve[max(curve)] for number, curve in curves.items() if curve}
        scored = [state.trials[number] for number in sorted(latest, key=latest.__getitem__)]
        return [state.trials[it] for it in sorted(self._surrogate.leaders)] + scored[-_BEST_TRIALS:]

    def _learn(self, state: SweepState, as_paused: int | None = None) -> None:
        if self._surrogate.epochs != state.epochs:  # the plan has chosen another length
            self._surrogate = new_surrogate(state, self._schema)
            self._guides = guide_observations(state, self._schema)
            self._proposer = Proposer(self._candidates.space, self._surrogate)
        for trial in state.trials:
            if self._observed.get(trial.number, (None,))[0] is not trial:
                self._observed[trial.number] = trial, observation_of(state, self._schema, trial)
        observations = [observation for _, observation in self._observed.values()]
        if as_paused is not None:
            running = observations[as_paused]
            observations[as_paused] = replace(running, is_training=False, is_waiting=True)
        # All others have speed knobs like the baseline's loader variant, so its time stands in.
        trainings = {self._schema.training_of(trial.knobs) for trial in state.trials[:2]}
        if len(observations) > len(trainings) == 1 and observations[1].log_time is not None:
            observations[0] = replace(observations[0], log_time=observations[1].log_time)
        self._surrogate.learn(observations + self._guides, time_error(state), sampling_error(state))


def _ranks(runnable: Sequence[Trial | Candidate]) -> Array:
    return np.array([it.ranks for it in runnable], np.float64)


def _mean_trial_s(*options: _Options) -> float:
    return float(np.concatenate([it.seconds.next_s + it.seconds.rest_s for it in options]).mean())


def _trials_left(state: SweepState, old: _Options, new: _Options, left_s: float) -> float:
    return left_s * state.slot_count / _mean_trial_s(old, new)


def _time_needed_s(old: _Options, new: _Options, reserve_s: float) -> Array:
    """For each one's next segment, and then for finishing either it or the incumbent."""
    both = (old.seconds, new.seconds)
    needed_s = [it.probe_s + it.next_s + np.maximum(it.rest_s, reserve_s) for it in both]
    return _FINISH_MARGIN * np.concatenate(needed_s)


def _on_slots(
    seconds: RunCosts,
    state: SweepState,
    runnable: Sequence[Trial | Candidate],
    placement: Placement,
) -> RunCosts:
    ranks, domain = _ranks(runnable), state.spec.space.domains.get(RANKS_KNOB)
    reshaping_s = _RESHAPING_S if domain and domain.size > 1 else 0.0
    # While a wide job waits, its slots come free one by one, and stand idle for half that time.
    idle_s = np.array([placement.wait_s(it.ranks) / 2 for it in runnable], np.float64)
    return seconds.on_slots(ranks, idle_s + np.where(ranks != state.latest_ranks, reshaping_s, 0))


def _within(trial: Trial, last_epoch: int, placement: Placement, costs: Costs) -> Segment:
    """A segment, cut short if it only fills the time until a wider job starts."""
    while costs.job_s(trial, last_epoch - len(trial.curve)) > placement.longest_s(trial.ranks):
        last_epoch -= 1
    return Segment(trial, last_epoch)
