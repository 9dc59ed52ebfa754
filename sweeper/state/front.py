"""The Pareto front of metric against epoch time, and the pick from it."""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from sweeper.base.errors import unknown_name
from sweeper.config.options import DEFAULT_WITHIN
from sweeper.config.price import Prices
from sweeper.config.variation import is_batch_size
from sweeper.state.sweep import SweepState
from sweeper.state.trial import SAME_TIME, Trial

CostMeasure = Literal["time", "gpu_seconds", "price"]
_DECISIVE_RUNS = 3
_TIED_TIME = 1.02
_FALSE_POSITIVE_RATE = 0.025
_CLEAR_LEAD = 4  # standard errors, which noise does not give even the best of many trials
_ROUNDING = 1e-9  # 0.8 - 0.1 must reach 0.7


@dataclass(frozen=True)
class Point:
    """A trial that was both trained to the end and timed."""

    trial: Trial
    metric: float
    epoch_time_s: float
    credit: float = 0.0  # what its runs besides those behind `metric` add to its objective

    @property
    def objective(self) -> float:
        """The metric, signed so that more is better."""
        return self.trial.sign * self.metric

    def margin(self, within: float) -> float:
        """How far below this a score may lie. A loss has no scale, so there `within` is a share."""
        return within * abs(self.metric) if self.trial.sign < 0 else within


@dataclass(frozen=True)
class PickCriteria:
    """What the user asks of a pick."""

    within: float | None = DEFAULT_WITHIN  # None takes the fastest that meets the rest
    min_metric: float | None = None
    max_epoch_time_s: float | None = None
    max_ram_bytes: int | None = None
    by: CostMeasure = "time"
    prices: Prices | None = None
    max_metric: float | None = None
    weighs_all_runs: bool = False  # else `within` is of the stated scores

    def cost_of(self, point: Point) -> float:
        """What the pick minimises: time, GPU-seconds or price."""
        if self.by == "price":
            assert self.prices is not None
            return self.prices.of(point.trial.ranks, point.epoch_time_s)
        return point.epoch_time_s * (point.trial.ranks if self.by == "gpu_seconds" else 1)

    def objective_of(self, point: Point) -> float:
        """What the pick's margin is measured in."""
        return point.objective + (point.credit if self.weighs_all_runs else 0.0)

    def allow(self, point: Point) -> bool:
        """Whether a point keeps the user's limits."""
        ram = point.trial.usage.peak_ram_bytes
        return (
            (self.min_metric is None or point.metric >= self.min_metric - _ROUNDING)
            and (self.max_metric is None or point.metric <= self.max_metric + _ROUNDING)
            and point.epoch_time_s <= (self.max_epoch_time_s or math.inf)
            and (self.max_ram_bytes is None or (ram is not None and ram <= self.max_ram_bytes))
        )


def parse_cost_measure(text: str) -> CostMeasure:
    """The cost measure that the user named."""
    names: dict[str, CostMeasure] = {it.replace("_", "-"): it for it in get_args(CostMeasure)}
    if (name := text.lower().replace("_", "-")) not in names:
        raise unknown_name("cost", text, names)
    return names[name]


def points_of(trials: Iterable[Trial]) -> list[Point]:
    """The trials that have both a final score and an epoch time, as points."""
    return [
        Point(trial, metric, time_s)
        for trial in trials
        if (metric := trial.metric) is not None and (time_s := trial.epoch_time_s) is not None
    ]


def eligible_points(state: SweepState) -> list[Point]:
    """The sweep's points, without a baseline that a changed space has ruled out."""
    return points_of(trial for trial in state.trials if not state.is_outside(trial))


def front_of(points: Iterable[Point]) -> list[Point]:
    """The points that no other matches or beats on both counts, fastest first."""
    front: list[Point] = []
    for point in sorted(points, key=lambda it: (it.epoch_time_s, -it.objective, it.trial.number)):
        if not front or point.objective > front[-1].objective:
            front.append(point)
    return front


def pick_from(points: Iterable[Point], criteria: PickCriteria) -> Point | None:
    """The allowed point that costs least, of those within the margin of the best allowed."""
    allowed = list(filter(criteria.allow, points))
    best = max(allowed, key=lambda it: it.objective, default=None)
    if best is None:
        return None
    margin = math.inf if criteria.within is None else best.margin(criteria.within)
    margin += _ROUNDING * min(1, abs(best.objective))
    least = max(map(criteria.objective_of, allowed)) - margin

    def is_confirmed_close(point: Point) -> bool:
        # One noisy first run must not outweigh several fresh runs of each that agree.
        runs = min(len(point.trial.confirmed), len(best.trial.confirmed))
        return runs >= _DECISIVE_RUNS and point.objective >= best.objective - margin

    close = [it for it in allowed if criteria.objective_of(it) >= least or is_confirmed_close(it)]
    return min(close, key=lambda it: (criteria.cost_of(it), -it.objective, it.trial.number))


def with_credit(points: list[Point]) -> list[Point]:
    """The points, with each one's first run and its run at the higher fidelity counted in.

    Those have other items or more training, so each kind is first shifted by its mean gap to the
    stated scores.
    """

    def first_run(trial: Trial) -> float | None:
        stated = [score.metric for score in trial.confirmed.values()]
        return trial.search_metric if stated and trial.search_metric not in stated[:1] else None

    def higher_run(trial: Trial) -> float | None:
        return trial.higher_score.metric if trial.higher_score else None

    gaps: list[list[float]] = [[0.0] * (len(it.trial.confirmed) or 1) for it in points]
    for run_of in (first_run, higher_run):
        found = {
            place: point.trial.sign * (metric - point.metric)
            for place, point in enumerate(points)
            if (metric := run_of(point.trial)) is not None
        }
        for place, gap in found.items():
            gaps[place].append(gap - statistics.fmean(found.values()))
    return [replace(it, credit=statistics.fmean(own)) for it, own in zip(points, gaps, strict=True)]


def gap_error(state: SweepState, groups: Sequence[float], others: Sequence[float]) -> float:
    """The standard error of the difference between two runs, from their scores by group of items.

    Items that both runs get right or wrong add nothing. Where the task gives no groups, it comes
    from how retrained trials differ between seeds, and is zero before there are any.
    """
    if len(groups) == len(others) > 1:
        gaps = [one - other for one, other in zip(groups, others, strict=True)]
        mean = statistics.fmean(gaps)
        return math.sqrt(sum((gap - mean) ** 2 for gap in gaps) / (len(gaps) - 1) / len(gaps))
    variances = [
        statistics.variance(score.metric for score in trial.confirmed.values())
        for trial in state.trials
        if len(trial.confirmed) > 1
    ]
    return math.sqrt(2 * statistics.fmean(variances or [0]))


def default_criteria(state: SweepState) -> PickCriteria:
    """The criteria of the sweep's own pick.

    Noise alone would often put a trial that is as good as the best just outside a narrow margin.
    So the default margin grows by the standard error of the gap between the two best scores, up
    to `noise_allowance`, and all of a trial's runs count.
    """
    spec = state.spec
    if not spec.noise_allowance or spec.goal != "maximize":
        return PickCriteria(spec.within)
    trained = [it for it in state.trials if it.status == "complete" and it.curve_from is None]
    best = sorted(trained, key=lambda it: it.curve[-1].metric)[-2:]
    error = gap_error(state, best[0].search_groups, best[-1].search_groups) if best else 0.0
    return PickCriteria(
        state.within + round(min(error, spec.noise_allowance), 3), weighs_all_runs=error > 0
    )


def overruled(state: SweepState) -> list[Trial]:
    """The finalists whose lead did not hold at the higher fidelity.

    Such a one fell clearly behind another. Or it changed the batch size, which subsets misjudge,
    and a faster one with the anchor's batch size has caught up with it.
    """
    scores = {it.number: it.higher_score for it in state.trials if it.higher_score}
    scores = {it: score for it, score in scores.items() if not state.is_outside(state.trials[it])}
    finalists = [
        Point(state.trials[number], score.metric, state.trials[number].epoch_time_s or math.inf)
        for number, score in scores.items()
    ]
    if not finalists:
        return []
    best = max(finalists, key=lambda it: it.objective)
    margin = best.margin(default_criteria(state).within or 0) + _ROUNDING
    least, sign = best.objective - margin, best.trial.sign
    # One that was well behind in its shorter runs too has no lead to lose.
    had_lead = sign * (best.trial.metric or 0) - 2 * margin
    finalists = [
        point
        for point in finalists
        if sign * (point.trial.metric or 0) >= had_lead or point.objective >= least
    ]
    same_batch = [point for point in finalists if has_anchors_batch(state, point.trial)]
    caught_up = [point for point in same_batch if point.objective >= least]

    def is_overruled(point: Point) -> bool:
        groups, best_groups = (scores[it.trial.number].groups for it in (point, best))
        is_caught = any(SAME_TIME * it.epoch_time_s < point.epoch_time_s for it in caught_up)
        is_behind = point.objective + gap_error(state, groups, best_groups) < least
        return is_behind or (is_caught and point not in same_batch)

    return [point.trial for point in finalists if is_overruled(point)]


def contending_points(state: SweepState) -> list[Point]:
    """The finished trials, without those whose claim to the lead the higher fidelity has undone.

    Once a finalist is overruled, short runs have misled, so only the other finalists and the anchor
    may lead. Nor may an untested change of batch size, if the trials had a part of the data.
    """
    points = with_credit(eligible_points(state))
    beaten = {trial.training for trial in overruled(state)}
    if len({it.trial.training for it in points if it.trial.higher_score}) < 2:
        return points

    def may_lead(trial: Trial) -> bool:
        if trial.higher_score or (state.anchor and trial.training == state.anchor.training):
            return trial.training not in beaten
        return not beaten and (state.train_share == 1 or has_anchors_batch(state, trial))

    return _led_by(state, [point for point in points if may_lead(point.trial)], points)


def has_anchors_batch(state: SweepState, trial: Trial) -> bool:
    """Whether a trial keeps the anchor's batch size."""
    assert state.anchor is not None
    own = state.anchor.knobs
    return all(trial.knobs[name] == own[name] for name in own if is_batch_size(name))


def standing_points(state: SweepState) -> list[Point]:
    """The points that the front and the pick are taken from.

    The best of many first runs is partly noise. So once any trial has been retrained, one that has
    not may stand on the front as a faster and worse choice, but may not lead. The exception is
    one whose first run is ahead of the confirmed trials' by far more than noise.
    """
    points = contending_points(state)
    if not any(seed != state.spec.seed for it in points for seed in it.trial.confirmed):
        return points
    confirmed = [point for point in points if point.trial.confirmed]
    confirmed += _far_ahead(state, points, max(confirmed, key=_first_objective))
    points, pick = _led_by(state, confirmed, points), pick_from(confirmed, default_criteria(state))
    assert pick is not None
    # Its other runs may have cost a trial the lead that its stated score would give it.
    return [it for it in points if pick in front_of([pick, it])]


def _far_ahead(state: SweepState, points: list[Point], best: Point) -> list[Point]:
    """The points whose first runs beat that of `best` by more than noise can."""
    # How far retraining moved scores shows the noise too; without item groups, nothing else does.
    moves = [abs(it.objective - _first_objective(it)) for it in points if it.trial.confirmed]
    least_error = max(*moves, best.margin(DEFAULT_WITHIN))
    groups = best.trial.search_groups
    if not groups and state.spec.data.chance is not None:  # as for two unpaired accuracies
        least_error = max(
            least_error, math.sqrt(2 * best.metric * (1 - best.metric) / state.val_items)
        )
    return [
        point
        for point in points
        if (lead := (_first_objective(point) - _first_objective(best)) / _CLEAR_LEAD) > least_error
        and lead > gap_error(state, point.trial.search_groups, groups)
    ]


def _first_objective(point: Point) -> float:
    return point.trial.sign * point.trial.curve[-1].metric


def default_pick(state: SweepState) -> Point | None:
    """The configuration that the sweep recommends, unless the user gives other criteria."""
    return pick_from(standing_points(state), default_criteria(state))


def shown_front(state: SweepState) -> list[Point]:
    """The front for readers: without points that a better one matches in time, all but exactly."""
    front, pick = front_of(standing_points(state)), default_pick(state)
    return [
        point
        for point, better in itertools.zip_longest(front, front[1:])
        if point == pick or better is None or better.epoch_time_s > _TIED_TIME * point.epoch_time_s
    ]


def pick_by_gpu_seconds(state: SweepState, points: list[Point]) -> list[Point]:
    """The pick by GPU-seconds, if there is one. Wider trials may have pushed it off the front."""
    pick = pick_from(points, replace(default_criteria(state), by="gpu_seconds"))
    return [pick] if pick else []


def _led_by(state: SweepState, leaders: list[Point], points: list[Point]) -> list[Point]:
    """`points` without any, other than `leaders`, that come within the pick's margin of them."""
    if not leaders:
        return points
    criteria, best = default_criteria(state), max(leaders, key=lambda it: it.objective)
    least = max(map(criteria.objective_of, leaders)) - best.margin(criteria.within or 0) - _ROUNDING
    numbers = {point.trial.number for point in leaders}
    return [
        point
        for point in points
        if point.trial.number in numbers or criteria.objective_of(point) < least
    ]


def beats_chance(metric: float, chance: float, val_count: int, trials: int) -> bool:
    """Whether an accuracy is more than the best of `trials` random guessers would plausibly get."""
    errors = statistics.NormalDist().inv_cdf(1 - _FALSE_POSITIVE_RATE / trials)
    return metric - 0.5 / val_count > chance + errors * math.sqrt(chance * (1 - chance) / val_count)
