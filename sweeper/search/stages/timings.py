"""Timing trials alone and in turn, so that their epoch times can be compared."""

from dataclasses import replace

from sweeper.search.costs import COST_MARGIN, Costs
from sweeper.search.job_request import JobRequest
from sweeper.state.front import Point, default_pick, front_of, pick_by_gpu_seconds, standing_points
from sweeper.state.sweep import SweepState
from sweeper.state.trial import SAME_TIME, Quality, Trial

_TIMING_SHARE = 0.1
_TIMING_ROUNDS = 5
_MOST_CHALLENGERS = 3
_NEIGHBOUR_COST = 1.5
_FRONT_CHURN = 1.3  # new scores and times bring other trials onto the front
_SHORTEST_TIMING_S = 8.0
_REPEAT_SWITCHES = 1.5  # the least time left in which a trial is timed once more
_FEWEST_STEPS = 5  # from which a script's epoch is estimated


def final_timing(state: SweepState, left_s: float, has_spare_time: bool) -> JobRequest | None:
    """The next of the rounds that end a sweep."""
    due = [
        trial
        for trial in (*_worth_timing(state), *_challengers(state))
        if trial.timing_jobs < (_TIMING_ROUNDS if has_spare_time else 1 + trial.is_time_in_doubt)
    ]
    return next_timing(state, due, left_s)


def drift_timing(state: SweepState, left_s: float) -> JobRequest | None:
    """A resumed sweep first times its pick again, to learn how the machine's speed has changed."""
    if state.is_pace_known or state.jobs or (pick := default_pick(state)) is None:
        return None
    trial = pick.trial
    is_due = trial.quality >= Quality.ALONE_SCALED_UP and trial.ranks <= state.most_ranks
    is_untouched = not any(it.timing_jobs or it.launch == state.launch for it in state.trials)
    return next_timing(state, [trial], left_s) if is_due and is_untouched else None


def next_timing(state: SweepState, trials: list[Trial], left_s: float) -> JobRequest | None:
    """A timing of the least timed of `trials` that fits, over a whole pass if that fits too."""
    most_s = min(_longest_timing_s(state), 0.8 * left_s)
    due = [trial for trial in trials if COST_MARGIN * _least_timing_s(trial) < left_s]
    due = [trial for trial in due if not state.needs_epochs or _pass_cost_s(trial) <= most_s]
    switch_s = Costs.of(state).switch_s
    due = [trial for trial in due if not trial.timing_jobs or _REPEAT_SWITCHES * switch_s < left_s]
    if not due:
        return None
    trial = min(due, key=lambda it: it.timing_jobs)  # in turn, so that a drift hits all alike
    room_s = 0.8 * max(left_s - (trial.probe_start_s or switch_s), left_s / 4)
    sets_pace = not (state.is_pace_known or state.ablation)
    request = JobRequest(trial.number, "timing", min(most_s, room_s), sets_pace=sets_pace)
    if _pass_cost_s(trial) > most_s:
        return request
    return replace(request, measure_s=min(1.5 * most_s + 1, room_s), is_whole_pass=True)


def _worth_timing(state: SweepState) -> list[Trial]:
    """The pick and the anchor first, since the headline compares them; then the front."""
    if (pick := default_pick(state)) is None:
        return []
    points = standing_points(state)
    front = [
        point.trial for point in (*reversed(front_of(points)), *pick_by_gpu_seconds(state, points))
    ]
    trials = {it.number: it for it in (pick.trial, state.anchor, *front, state.baseline) if it}
    timed = [trial for trial in trials.values() if trial.last_timing]
    return [trial for trial in timed if not (trial.has_failed or trial.cannot_be_timed)]


def _challengers(state: SweepState) -> list[Trial]:
    """Off the front by less than a neighbour's or the machine's noise may have cost them."""
    points = standing_points(state)
    front = front_of(points)

    def lag(point: Point) -> float:
        fastest_s = min(it.epoch_time_s for it in front if it.objective >= point.objective)
        return point.epoch_time_s / fastest_s

    def is_near(point: Point) -> bool:
        if point.trial.timing_jobs:
            return lag(point) < SAME_TIME**2
        return lag(point) < _NEIGHBOUR_COST and point.trial.quality < Quality.ALONE_SCALED_UP

    levels = [it.objective for it in front]
    near = [it for it in points if it.objective not in levels and is_near(it)]
    near = [it for it in near if not it.trial.cannot_be_timed]
    return [point.trial for point in sorted(near, key=lag)[:_MOST_CHALLENGERS]]


def _pass_cost_s(trial: Trial) -> float:
    timing = trial.last_timing
    passes = 2.1 if timing and timing.needs_epochs else 1.3  # with the warm-up
    return (timing.startup_s if timing else 0.0) + passes * (trial.epoch_time_s or 0.0)


def _launch_s(trial: Trial) -> float:
    """What a timing takes before its own start-up, as for CUDA's start, however little it times."""
    startup_s = trial.last_timing.startup_s if trial.last_timing else 0.0
    return max(0.0, (trial.probe_start_s or 0.0) - startup_s)


def _least_timing_s(trial: Trial) -> float:
    """With many workers even the first step takes long."""
    least_s, timing = trial.probe_s or _SHORTEST_TIMING_S, trial.last_timing
    if timing and timing.loader:  # a script's first timing ran it twice, which no later one does
        steps_s = _FEWEST_STEPS * timing.epoch_time_s / timing.loader.steps
        least_s = min(least_s, timing.startup_s + max(_SHORTEST_TIMING_S, steps_s))
    return min(_launch_s(trial) + _pass_cost_s(trial), least_s)


def _longest_timing_s(state: SweepState) -> float:
    # Nothing shorter would fix an ablation's times, or give a resumed sweep its speed-up.
    if state.needs_epochs and (state.ablation or (state.stage == "confirm" and state.launch > 1)):
        return state.budget_s
    return max(_SHORTEST_TIMING_S, _TIMING_SHARE * state.budget_s / 6)


def timing_cost_s(state: SweepState, trial: Trial) -> float:
    """What one timing of a trial takes."""
    measuring_s = min(_pass_cost_s(trial), _longest_timing_s(state))
    return max(_launch_s(trial) + measuring_s, _least_timing_s(trial))


def timing_reserve_s(state: SweepState) -> float:
    """The time to keep for the timings that end a sweep."""
    needed_s = sum(
        timing_cost_s(state, trial)
        for trial in _worth_timing(state)
        if state.stage != "confirm"
        or not trial.timing_jobs
        or trial.quality < Quality.ALONE_SCALED_UP
    )
    return min(_FRONT_CHURN * needed_s, _TIMING_SHARE * state.budget_s)
