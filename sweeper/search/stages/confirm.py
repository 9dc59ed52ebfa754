"""A sweep's last stage: retrain the contenders on fresh seeds, raise the fidelity, and time them.

Each contender gets one fresh run first, so that noise does not choose the finalists. Further seeds
take what time the higher fidelity leaves.
"""

import statistics
from dataclasses import dataclass, replace

from sweeper.search.costs import COST_MARGIN, Costs
from sweeper.search.job_request import Decision, JobRequest
from sweeper.search.stages.budget import CONFIRMING_SHARE, RAISING_SHARE, RESERVE_SHARE
from sweeper.search.stages.finalists import next_higher_run, plan_raise, raising_s
from sweeper.search.stages.timings import final_timing, timing_reserve_s
from sweeper.state.events import RunEnded
from sweeper.state.front import (
    Point,
    contending_points,
    default_criteria,
    eligible_points,
    front_of,
    gap_error,
    pick_by_gpu_seconds,
    pick_from,
    with_credit,
)
from sweeper.state.sweep import SweepState
from sweeper.state.trial import SAME_TIME, Trial

_FIRST_FRESH_SEED = 1000  # past the seeds that people try by hand
_CLOSE_CONTENDERS = _LIKELY_LEADERS = 3
_SPARE_SEEDS = 2  # more, where the budget has time over that no trial would fit
_CHEAP, _RUNS_BEFORE_RAISING = 4, 2  # a cheap run takes that many times less than the raise
_LATER = 1.5  # the handicap of a contender whose run can wait for the higher fidelity
_DEAR_RAISING_SHARE, _LARGEST_RESERVE = 0.28, 0.4  # of the budget


@dataclass(frozen=True)
class _Contender:
    """A trial that may become the pick, or is compared with it."""

    trial: Trial
    handicap: float  # in runs: the one with the fewest goes next
    wanted_runs: int
    runs: int  # confirming ones, finished or under way
    cost_s: float  # of one more


def reserve_s(state: SweepState) -> float:
    """What this stage would take if the search ended now."""
    seeds, points = state.spec.fresh_seeds, _expected_points(state)
    most_s, timing_s = RESERVE_SHARE * state.budget_s, timing_reserve_s(state)
    runs = [
        (contender.trial.ranks, contender.cost_s)
        for contender in _contenders(state, points, seeds)
        if contender.cost_s <= most_s - timing_s
        for _ in range(contender.wanted_runs - contender.runs)
    ]
    raise_s = _raising_reserve_s(state, points, state.budget_s)
    if not runs:
        return timing_s + raise_s
    # A lone leader may be far ahead by noise, and then its rivals show only once it falls back.
    leaders = min(_LIKELY_LEADERS, len(points))
    slots_s = [ranks * cost_s for ranks, cost_s in runs]
    all_s = max(sum(slots_s), leaders * seeds * slots_s[0]) / state.slot_count
    seeds_s = max(min(all_s, most_s - raise_s - timing_s), runs[0][1])
    return min(timing_s + raise_s + seeds_s, _LARGEST_RESERVE * state.budget_s)


def _raising_reserve_s(state: SweepState, points: list[Point], left_s: float) -> float:
    """Its share of the budget. Trials on a subset need the check most, so then it may take more."""
    for share in (RAISING_SHARE, *([_DEAR_RAISING_SHARE] if state.train_share < 1 else [])):
        if raised := plan_raise(state, points, min(share * state.budget_s, left_s)):
            return raising_s(state, raised)
    return 0.0


def confirm(state: SweepState, left_s: float, ending: RunEnded) -> Decision:
    """This stage's next job or event, and `ending` once it has none left."""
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
        return next_higher_run(state, left_s) or _retraining(state, contenders, left_s)
    # The pick must be confirmed whatever that leaves; its rivals only if the raise still fits.
    urgent = [contender for contender in contenders if contender.handicap < _LATER]
    unconfirmed = [contender for contender in urgent if not contender.runs]
    if unconfirmed[:1] == contenders[:1] and (job := _retraining(state, contenders[:1], left_s)):
        return job
    kept_s = _raising_reserve_s(state, points, left_s)
    if job := _retraining(state, unconfirmed, left_s - kept_s / 2):
        return job
    # Cheap runs that may still change the finalists come before the dear ones that test them.
    cheap = [it for it in urgent if _CHEAP * it.cost_s < kept_s and it.runs < _RUNS_BEFORE_RAISING]
    if job := _retraining(state, cheap, left_s - kept_s):
        return job
    if state.jobs and kept_s:  # their scores may change the finalists
        return _retraining(state, contenders, (left_s - kept_s) / 2)
    most_s = max(kept_s, left_s - CONFIRMING_SHARE * state.budget_s)
    return plan_raise(state, points, most_s) or _retraining(state, contenders, left_s)


def _retraining(state: SweepState, contenders: list[_Contender], left_s: float) -> Decision:
    due = [it for it in contenders if it.runs < it.wanted_runs and it.cost_s <= left_s]
    due = [it for it in due if not any(run.failure for run in it.trial.retrainings)]
    first = min(due, key=lambda it: it.runs + it.handicap, default=None)
    return retraining_request(state, first.trial) if first else None


def retraining_request(state: SweepState, trial: Trial) -> JobRequest:
    """A confirming run of a trial, on the first fresh seed that it has not had."""
    taken = _seeds_of(state, trial)
    fresh = ((state.spec.seed + _FIRST_FRESH_SEED + it) % 2**32 for it in range(len(taken) + 1))
    seed = next(it for it in fresh if it not in taken)
    return JobRequest(trial.number, "retrain", seed=seed, wants_score=True)


def _expected_points(state: SweepState) -> list[Point]:
    """The trials that may lead, each with the score that it has or is expected to be confirmed at.

    A first run's score moves as the confirmed trials' did: by its noise, and by how much harder
    the held-out items are.
    """
    points = contending_points(state) if state.has_raised else with_credit(eligible_points(state))
    moves = [it.metric - it.trial.curve[-1].metric for it in points if it.trial.confirmed]
    move = statistics.fmean(moves or [0])
    return [it if it.trial.confirmed else replace(it, metric=it.metric + move) for it in points]


def _contenders(state: SweepState, points: list[Point], seeds: int) -> list[_Contender]:
    """The trials to retrain, the pick first. As scores are confirmed, others may take the lead."""
    criteria, front = default_criteria(state), front_of(points)
    if (pick := pick_from(points, criteria)) is None or not seeds:
        return []
    best, costs = front[-1], Costs.of(state)
    least = best.objective - best.margin(criteria.within or 0)
    error = gap_error(state, pick.trial.search_groups, best.trial.search_groups)
    close = [it for it in points if it.objective >= least - error and it != pick]
    close.sort(key=lambda it: -it.objective)
    faster = [it for it in close if SAME_TIME * it.epoch_time_s < pick.epoch_time_s]
    anchor = [it for it in points if it.trial is state.anchor]
    # The best sets the bar. Where the anchor is as good, its run has done that already.
    sets_bar = not any(it.trial.confirmed and it.objective >= least for it in anchor)
    # If the pick is the confirmed anchor, the open question is whether a cheaper trial is as good.
    is_settled = anchor and pick.trial.training == anchor[0].trial.training and pick.trial.confirmed
    by_gpu_seconds = [it for it in pick_by_gpu_seconds(state, points) if it != pick]
    found: dict[int, _Contender] = {}
    for group, handicap, wanted_runs in (
        ([pick], _LATER if is_settled else 0.0, seeds),
        ([best] if sets_bar else [], 0.0, seeds),
        (faster[:_CLOSE_CONTENDERS] + by_gpu_seconds, 0.5, seeds),
        ([best], _LATER, seeds),
        (close[:_CLOSE_CONTENDERS] + anchor, _LATER, max(1, seeds - 1)),
        ([it for it in front if it.epoch_time_s < pick.epoch_time_s][-1:], _LATER + 1, 1),
    ):
        for point in group:
            variants = (it for it in points if it.trial.training == point.trial.training)
            fastest = min(variants, key=lambda it: it.epoch_time_s).trial
            runs, cost_s = runs_of(state, fastest), COST_MARGIN * costs.retraining_s(fastest)
            contender = _Contender(fastest, handicap, wanted_runs, runs, cost_s)
            found.setdefault(fastest.training, contender)
    return [it for it in found.values() if it.trial.ranks <= state.most_ranks]


def runs_of(state: SweepState, trial: Trial) -> int:
    """How many confirming runs a trial has, those under way included."""
    return len(_seeds_of(state, trial))


def _seeds_of(state: SweepState, trial: Trial) -> set[int]:
    jobs = [it for it in state.jobs.values() if state.trials[it.trial].training == trial.training]
    running = (it.seed for it in jobs if it.seed is not None and not state.is_higher_run(it.seed))
    return {*trial.confirmed, *running}
