"""Confirming: retrain the closest contenders on fresh seeds, then time the front alone."""

from dataclasses import dataclass

from sweeper.core.events import RunEnded
from sweeper.core.front import Point, Wishes, front_of, pick_from, points_of
from sweeper.core.state import SweepState
from sweeper.core.trial import BASELINE, SAME_TIME, Trial, Trust
from sweeper.search.budget import RESERVE_SHARE
from sweeper.search.costs import Costs
from sweeper.search.evidence import sampling_error
from sweeper.search.order import Decision, Order

_FIRST_FRESH_SEED = 1000  # past the seeds that people try by hand
_CLOSE_CONTENDERS = _LIKELY_LEADERS = 3
_SPARE_SEEDS = 2  # more, where the budget has time over that no trial would fit
_COST_MARGIN = 1.15
_TIMING_SHARE = 0.1
_TIMING_ROUNDS = 5
_NEIGHBOUR_COST = 1.5
_FRONT_CHURN = 1.3  # new scores and times bring other trials onto the front
_SHORTEST_TIMING_S = 8.0


@dataclass(frozen=True)
class _Contender:
    trial: Trial
    handicap: float  # in runs: the one with the fewest goes next
    wanted_runs: int


def reserve_s(state: SweepState) -> float:
    """What confirming would take if the search ended now."""
    costs, seeds = Costs.of(state), state.spec.fresh_seeds
    most_s, timing_s = RESERVE_SHARE * state.budget_s, _timing_reserve_s(state)
    runs = [
        (it.trial.ranks, cost_s)
        for it in _contenders(state, seeds)
        if (cost_s := retraining_cost_s(costs, it.trial)) <= most_s - timing_s
        for _ in range(it.wanted_runs - runs_of(state, it.trial))
    ]
    if not runs:
        return timing_s
    # A lone leader may be far ahead by luck, and then its rivals show only once it falls back.
    leaders = min(_LIKELY_LEADERS, len(points_of(state.trials)))
    slots_s = [ranks * cost_s for ranks, cost_s in runs]
    all_s = max(sum(slots_s), leaders * seeds * slots_s[0])
    return min(timing_s + max(all_s / state.slot_count, *(it for _, it in runs)), most_s)


def confirm(state: SweepState, left_s: float, ending: RunEnded) -> Decision:
    has_spare_time = ending.ending == "budget"
    is_timing = any(trial.timing_jobs for trial in state.trials)
    if not is_timing and (order := _retraining(state, left_s, has_spare_time)):
        return order
    if state.jobs:
        return None
    due = [
        trial
        for trial in (*_worth_timing(state), *_challengers(state))
        if trial.timing_jobs < (_TIMING_ROUNDS if has_spare_time else 1 + trial.is_time_in_doubt)
    ]
    return next_timing(state, due, left_s) or ending


def next_timing(state: SweepState, trials: list[Trial], left_s: float) -> Order | None:
    most_s = min(_longest_timing_s(state), 0.8 * left_s)
    due = [
        trial
        for trial in trials
        if _COST_MARGIN * _least_timing_s(trial) < left_s
        and (not state.needs_epochs or _pass_cost_s(trial) <= most_s)
    ]
    if not due:
        return None
    trial = min(due, key=lambda it: it.timing_jobs)  # in turn, so that a drift hits all alike
    if _pass_cost_s(trial) > most_s:
        return Order(trial.number, "timing", most_s)
    return Order(trial.number, "timing", min(1.5 * most_s + 1, 0.8 * left_s), is_whole_pass=True)


def _retraining(state: SweepState, left_s: float, has_spare_time: bool) -> Order | None:
    costs, seeds = Costs.of(state), state.spec.fresh_seeds
    seeds += _SPARE_SEEDS if has_spare_time and seeds else 0
    left_s -= _timing_reserve_s(state)
    due = [
        it
        for it in _contenders(state, seeds)
        if (runs := runs_of(state, it.trial)) < it.wanted_runs
        # Another run may cost a leader its lead, and then there must be time for its successor.
        and retraining_cost_s(costs, it.trial) * (2 if runs else 1) <= left_s
        and not any(run.failure for run in it.trial.retrainings)
    ]
    if not due:
        return None
    contender = min(due, key=lambda it: runs_of(state, it.trial) + it.handicap)
    return retraining_order(state, contender.trial)


def retraining_order(state: SweepState, trial: Trial) -> Order:
    taken = {*trial.confirmed, *_seeds_under_way(state, trial)}
    fresh = ((state.spec.seed + _FIRST_FRESH_SEED + it) % 2**32 for it in range(len(taken) + 1))
    seed = next(it for it in fresh if it not in taken)
    return Order(trial.number, "retrain", seed=seed, wants_score=True)


def _contenders(state: SweepState, seeds: int) -> list[_Contender]:
    """The pick first. As scores are confirmed, others may take the lead."""
    points = points_of(state.trials)
    pick, front = pick_from(points, Wishes(state.spec.within)), front_of(points)
    if pick is None or not seeds:
        return []
    close = front[-1].merit - front[-1].margin(state.spec.within) - sampling_error(state)
    rivals = sorted((it for it in points if it.merit >= close), key=lambda it: -it.merit)
    rivals = [it for it in rivals if it not in (pick, front[-1])][:_CLOSE_CONTENDERS]
    baseline = [it for it in points if it.trial.is_baseline]
    thrifty = [it for it in _thriftiest(state) if it != pick]
    next_faster = front[: front.index(pick)][-1:]
    found: dict[int, _Contender] = {}
    for group, handicap, wanted_runs in (
        ([pick, front[-1]], 0.0, seeds),
        (rivals + baseline + thrifty, 0.5, max(1, seeds - 1)),
        (next_faster, 1.5, 1),
    ):
        for point in group:
            twins = (it for it in points if it.trial.training == point.trial.training)
            fastest = min(twins, key=lambda it: it.epoch_time_s).trial
            found.setdefault(fastest.training, _Contender(fastest, handicap, wanted_runs))
    return [it for it in found.values() if it.trial.ranks <= state.most_ranks]


def _thriftiest(state: SweepState) -> list[Point]:
    """The pick by GPU-seconds, which wider trials may have pushed off the front."""
    wishes = Wishes(state.spec.within, by="gpu_seconds")
    return list(filter(None, [pick_from(points_of(state.trials), wishes)]))


def runs_of(state: SweepState, trial: Trial) -> int:
    return len({*trial.confirmed, *_seeds_under_way(state, trial)})


def _seeds_under_way(state: SweepState, trial: Trial) -> list[int]:
    return [
        job.seed
        for job in state.jobs.values()
        if job.seed is not None and state.trials[job.trial].training == trial.training
    ]


def retraining_cost_s(costs: Costs, trial: Trial) -> float:
    return _COST_MARGIN * costs.training_s(costs.paid_epoch_s(trial))


def _worth_timing(state: SweepState) -> list[Trial]:
    """The front, most accurate first, and the baseline."""
    trials = [point.trial for point in reversed(front_of(points_of(state.trials)))]
    trials += [point.trial for point in _thriftiest(state) if point.trial not in trials]
    baseline = state.trials[BASELINE]
    if trials and baseline.last_timing and not baseline.has_failed and baseline not in trials:
        trials.append(baseline)
    return [trial for trial in trials if not trial.cannot_be_timed]


def _challengers(state: SweepState) -> list[Trial]:
    """Off the front by less than a neighbour's or the machine's noise may have cost them."""
    points = points_of(state.trials)
    front = front_of(points)

    def lag(point: Point) -> float:
        return point.epoch_time_s / min(it.epoch_time_s for it in front if it.merit >= point.merit)

    def is_near(point: Point) -> bool:
        if point.trial.timing_jobs:
            return lag(point) < SAME_TIME**2
        return lag(point) < _NEIGHBOUR_COST and point.trial.trust < Trust.ALONE_SCALED_UP

    levels = [it.merit for it in front]
    near = [it for it in points if it.merit not in levels and is_near(it)]
    near = [it for it in near if not it.trial.cannot_be_timed]
    return [point.trial for point in sorted(near, key=lag)[:_CLOSE_CONTENDERS]]


def _pass_cost_s(trial: Trial) -> float:
    timing = trial.last_timing
    passes = 2.1 if timing and timing.needs_epochs else 1.3  # with the warm-up
    return (timing.startup_s if timing else 0.0) + passes * (trial.epoch_time_s or 0.0)


def _least_timing_s(trial: Trial) -> float:
    """With many workers even the first step takes long."""
    return min(_pass_cost_s(trial), trial.probe_s or _SHORTEST_TIMING_S)


def _longest_timing_s(state: SweepState) -> float:
    if state.ladder and state.needs_epochs:  # nothing shorter would settle the times
        return state.budget_s
    return max(_SHORTEST_TIMING_S, _TIMING_SHARE * state.budget_s / 6)


def timing_cost_s(state: SweepState, trial: Trial) -> float:
    return max(min(_pass_cost_s(trial), _longest_timing_s(state)), _least_timing_s(trial))


def _timing_reserve_s(state: SweepState) -> float:
    needed_s = sum(
        timing_cost_s(state, trial)
        for trial in _worth_timing(state)
        if state.stage != "confirm" or not trial.timing_jobs or trial.trust < Trust.ALONE_SCALED_UP
    )
    return min(_FRONT_CHURN * needed_s, _TIMING_SHARE * state.budget_s)
