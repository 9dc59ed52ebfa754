"""How the front grew as the budget was spent, and whether more budget would help."""

import math
import statistics
from dataclasses import dataclass

from sweeper.base.text import some_of
from sweeper.base.units import format_duration
from sweeper.report.caveats import unconfirmed_leaders
from sweeper.report.summary import is_repeated, values_outside
from sweeper.state.front import Point, default_pick, front_of
from sweeper.state.sweep import SweepState

_SLOWEST_MARGIN = 1.5  # so that the slowest point counts too
_WORST_MARGIN = 0.1  # of the scores' spread, likewise
_LATE_SHARE = 1 / 3
_STILL_GROWING = 0.02
_FEWEST_FINISHED = 5
_WOULD_HELP = "More budget would likely help"


@dataclass(frozen=True)
class FrontGrowth:
    """The front's hypervolume against the budget spent, and the advice that follows."""

    steps: list[tuple[float, float]]  # budget spent, and the share of the final hypervolume
    until_s: float
    verdict: str
    would_gain: bool


def growth_of(state: SweepState) -> FrontGrowth:
    """How the front grew, by first runs' scores: confirming would seem to shrink it."""
    found = [
        (trial.found_s, Point(trial, trial.search_metric, trial.epoch_time_s))
        for trial in state.trials
        if trial.found_s is not None and trial.search_metric is not None and trial.epoch_time_s
    ]
    found.sort(key=lambda it: it[0])
    steps = _steps(state, found) if found else []
    until_s = max(state.searched_until_s, found[-1][0] if found else 0.0)
    return FrontGrowth(steps, until_s, *_verdict(state, steps, until_s, len(found)))


def hypervolume(front: list[Point], worst_objective: float, slowest_s: float) -> float:
    """The area that a front dominates, over the objective value and log epoch time."""
    volume, level = 0.0, worst_objective
    for point in front:
        volume += max(0.0, point.objective - level) * math.log(slowest_s / point.epoch_time_s)
        level = max(level, point.objective)
    return volume


def _steps(state: SweepState, found: list[tuple[float, Point]]) -> list[tuple[float, float]]:
    objectives = [point.objective for _, point in found]
    usual = statistics.median(objectives)  # one wild loss would dwarf every later gain
    worst = usual - (_WORST_MARGIN * (max(objectives) - usual) or 1.0)
    if (chance := state.spec.data.chance) is not None and chance < max(objectives):
        worst = chance
    slowest_s = _SLOWEST_MARGIN * max(point.epoch_time_s for _, point in found)
    front: list[Point] = []
    steps: list[tuple[float, float]] = []
    for found_s, point in found:
        front = front_of([*front, point])
        volume = hypervolume(front, worst, slowest_s)
        if not steps or volume > steps[-1][1]:
            steps.append((found_s, volume))
    return [(found_s, volume / steps[-1][1]) for found_s, volume in steps]


def _verdict(
    state: SweepState, steps: list[tuple[float, float]], until_s: float, finished: int
) -> tuple[str, bool]:
    if undone := _left_undone(state):
        is_counted_out = state.ended is not None and state.ended.ending == "trials"
        more = "More --trials would likely help" if is_counted_out else _WOULD_HELP
        return f"{more}: {'; '.join(undone)}.", True
    if _is_space_used_up(state):
        return "More budget would not help: no configuration is left to try.", False
    if finished < _FEWEST_FINISHED:
        return "Too few trials have finished to tell whether the front has settled.", True
    late_s = _LATE_SHARE * until_s
    late_gain = 1 - max((it for at_s, it in steps if at_s <= until_s - late_s), default=0.0)
    period = f"the last third of the search ({format_duration(late_s)})"
    if late_gain >= _STILL_GROWING:
        return f"{_WOULD_HELP}: the front was still improving in {period}.", True
    return f"More budget is unlikely to help much: the front hardly moved in {period}.", False


def _left_undone(state: SweepState) -> list[str]:
    """What was never trained, which a level hypervolume says nothing about."""
    baseline, pick, undone = state.baseline, default_pick(state), []
    if baseline and baseline.metric is None and not baseline.has_failed and state.spec.has_metric:
        undone.append("the baseline has no score")
    if _is_space_used_up(state):
        return undone
    # More time does not mend a value that failed.
    tried = [trial for trial in state.trials if trial.curve or trial.has_failed]
    if values := values_outside(state, tried):
        undone.append(f"no trial was trained with {values}")
    leaders = unconfirmed_leaders(state)
    if pick and not is_repeated(state, pick.trial) and not pick.trial.higher_score:
        leaders.append(pick.trial)
    if leaders and state.spec.fresh_seeds and state.spec.has_metric:
        names = some_of([f"trial {number}" for number in sorted({it.number for it in leaders})])
        undone.append(f"of the leaders, {names} went unconfirmed")
    return undone


def _is_space_used_up(state: SweepState) -> bool:
    return state.ended is not None and state.ended.ending == "space"
