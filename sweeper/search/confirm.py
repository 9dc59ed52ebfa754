"""A sweep's last stage: retrain the contenders on fresh seeds, raise the fidelity, and time them.

Each contender gets one fresh run first, so that luck does not choose the finalists. Further seeds
take what time the higher fidelity leaves.
"""

import statistics
from dataclasses import dataclass, replace

from sweeper.core.events import RunEnded
from sweeper.core.front import (
    Point,
    contending_points,
    front_of,
    pick_from,
    points_of,
    thriftiest,
    usual_wishes,
)
from sweeper.core.noise import gap_error
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial
from sweeper.search.budget import CONFIRMING_SHARE, RAISING_SHARE, RESERVE_SHARE
from sweeper.search.costs import Costs
from sweeper.search.finalists import next_higher_run, plan_raise, raising_s
from sweeper.search.order import Decision, Order
from sweeper.search.timings import final_timing, timing_reserve_s

_FIRST_FRESH_SEED = 1000  # past the seeds that people try by hand
_CLOSE_CONTENDERS = _LIKELY_LEADERS = 3
_SPARE_SEEDS = 2  # more, where the budget has time over that no trial would fit
_COST_MARGIN = 1.15


@dataclass(frozen=True)
class _Contender:
    trial: Trial
    handicap: float  # in runs: the one with the fewest goes next
    wanted_runs: int


def reserve_s(state: SweepState) -> float:
    """What this stage would take if the search ended now."""
    costs, seeds, points = Costs.of(state), state.spec.fresh_seeds, _expected_points(state)
    most_s, timing_s = RESERVE_SHARE * state.budget_s, timing_reserve_s(state)
    runs = [
        (it.trial.ranks, cost_s)
        for it in _contenders(state, points, seeds)
        if (cost_s := retraining_cost_s(costs, it.trial)) <= most_s - timing_s
        for _ in range(it.wanted_runs - runs_of(state, it.trial))
    ]
    raise_s = raising_s(state, plan_raise(state, points, RAISING_SHARE * state.budget_s))
    if not runs:
        return timing_s + raise_s
    # A lone leader may be far ahead by luck, and then its rivals show only once it falls back.
    leaders = min(_LIKELY_LEADERS, len(points))
    slots_s = [ranks * cost_s for ranks, cost_s in runs]
    all_s = max(sum(slots_s), leaders * seeds * slots_s[0]) / state.slot_count
    seeds_s = max(min(all_s, most_s - raise_s - timing_s), runs[0][1])
    return min(timing_s + raise_s + seeds_s, most_s)


def confirm(state: SweepState, left_s: float, ending: RunEnded) -> Decision:
    has_spare_time = ending.ending == "budget"
    is_timing = any(trial.timing_jobs for trial in state.trials)
    work_s = left_s - timing_reserve_s(state)
    if not is_timing and (decision := _next_run(state, work_s, has_spare_time)):
        return decision
    if state.jobs:
        return None
    return final_timing(state, left_s, has_spare_time) or ending


def _next_run(state: SweepState, left_s: float, has_spare_time: bool) -> Decision:
    seeds, points = state.spec.fresh_seeds, _expected_points(state)
    seeds += _SPARE_SEEDS if has_spare_time and seeds else 0
    contenders = _contenders(state, points, seeds)
    if state.has_raised:
        if order := next_higher_run(state, left_s):
            return order
        return _retraining(state, contenders, left_s)
    # The pick must be confirmed whatever that leaves; its rivals only if the raise still fits.
    unconfirmed = [it for it in contenders if not runs_of(state, it.trial)]
    if unconfirmed[:1] == contenders[:1] and (order := _retraining(state, contenders[:1], left_s)):
        return order
    kept_s = raising_s(
        state, plan_raise(state, points, min(RAISING_SHARE * state.budget_s, left_s))
    )
    if order := _retraining(state, unconfirmed, left_s - kept_s):
        return order
    if state.jobs and kept_s:  # their scores may change the finalists
        return _retraining(state, contenders, (left_s - kept_s) / 2)
    most_s = max(kept_s, left_s - CONFIRMING_SHARE * state.budget_s)
    return plan_raise(state, points, most_s) or _retraining(state, contenders, left_s)


def _retraining(state: SweepState, contenders: list[_Contender], left_s: float) -> Order | None:
    costs = Costs.of(state)
    due = [
        it
        for it in contenders
        if runs_of(state, it.trial) < it.wanted_runs
        and retraining_cost_s(costs, it.trial) <= left_s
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


def _expected_points(state: SweepState) -> list[Point]:
    """The trials that may lead, each with the score that it has or is expected to be confirmed at.

    A first run's score moves as the confirmed trials' did: by its luck, and by how much harder
    the held-out items are.
    """
    points = contending_points(state) if state.has_raised else points_of(state.trials)
    moves = [it.metric - it.trial.curve[-1].metric for it in points if it.trial.confirmed]
    move = statistics.fmean(moves or [0])
    return [it if it.trial.confirmed else replace(it, metric=it.metric + move) for it in points]


def _contenders(state: SweepState, points: list[Point], seeds: int) -> list[_Contender]:
    """The pick first. As scores are confirmed, others may take the lead."""
    wishes, front = usual_wishes(state), front_of(points)
    if (pick := pick_from(points, wishes)) is None or not seeds:
        return []
    best = front[-1]
    error = gap_error(state, pick.trial.search_groups, front[0].trial.search_groups)
    close = best.merit - best.margin(wishes.within or 0) - error
    rivals = sorted((it for it in points if it.merit >= close), key=lambda it: -it.merit)
    rivals = [it for it in rivals if it not in (pick, best)][:_CLOSE_CONTENDERS]
    anchor = [it for it in points if it.trial is state.anchor]
    thrifty = [it for it in thriftiest(state, points) if it != pick]
    next_faster = front[: front.index(pick)][-1:]
    found: dict[int, _Contender] = {}
    for group, handicap, wanted_runs in (
        ([pick, best], 0.0, seeds),
        (rivals + anchor + thrifty, 0.5, max(1, seeds - 1)),
        (next_faster, 1.5, 1),
    ):
        for point in group:
            twins = (it for it in points if it.trial.training == point.trial.training)
            fastest = min(twins, key=lambda it: it.epoch_time_s).trial
            found.setdefault(fastest.training, _Contender(fastest, handicap, wanted_runs))
    return [it for it in found.values() if it.trial.ranks <= state.most_ranks]


def runs_of(state: SweepState, trial: Trial) -> int:
    return len({*trial.confirmed, *_seeds_under_way(state, trial)})


def _seeds_under_way(state: SweepState, trial: Trial) -> list[int]:
    return [
        job.seed
        for job in state.jobs.values()
        if job.seed is not None
        and not state.is_higher_run(job.seed)
        and state.trials[job.trial].training == trial.training
    ]


def retraining_cost_s(costs: Costs, trial: Trial) -> float:
    return _COST_MARGIN * costs.retraining_s(costs.paid_epoch_s(trial))
