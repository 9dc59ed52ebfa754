"""How far the pick's score is too good for having been chosen: a bootstrap of the choice.

The scores are perturbed with noise like their own, and the choice is made again on each draw. The
mean noise of the draws' winners estimates the bias of the real winner (Efron's covariance penalty).

The noise is a multiplier bootstrap over groups of validation items. All runs on the same items
share their multipliers, so it keeps what they have in common: hard items, and items that suit a
configuration on every seed. Retraining does not remove the latter, which is why the choice of the
finalists still counts when they are scored on the search's items again.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sweeper.report.statistics.intervals import possible_scores
from sweeper.report.summary import FEW_SAMPLES, is_repeated
from sweeper.state.front import PickCriteria, Point, contending_points, points_of
from sweeper.state.inheriting import taken_over
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

Matrix = NDArray[np.float64]  # a row for each draw, a column for each trial

_DRAWS = 500  # each is also used with its sign flipped
# Of the real noise. At full size, trials that are clearly behind would win too many draws; at a
# tiny one, the estimate would hang on the gap between the two best scores alone.
_NOISE_SCALE = 0.5
# Perturbed scores spread more than the real ones. With this factor from a winner's noise to its
# bias, the estimate is unbiased where all trials are truly alike, which is where bias is largest.
_BIAS_PER_NOISE = math.hypot(1, _NOISE_SCALE) / _NOISE_SCALE


@dataclass(frozen=True)
class Optimism:
    """What to subtract from the pick's measured figures, in the metric's own units."""

    of_score: float
    of_gain: float  # over the anchor


def optimism_of(state: SweepState, pick: Point, criteria: PickCriteria) -> Optimism | None:
    """The selection bias of the point that `criteria` pick. None without scores by item group."""
    groups = len(pick.trial.search_groups)
    if groups < 2 or not state.spec.has_metric:
        return None
    bootstrap = _Bootstrap(state, groups, _earlier_rivals(state, pick))
    if pick.trial.confirmed and any(is_repeated(state, it) for it in bootstrap.searched):
        bias = bootstrap.bias_of_finalist(pick, criteria)
    else:
        bias = bootstrap.bias_of_first_run(criteria)
    of_score, of_gain = (max(0.0, float(part)) for part in bias)
    most = max(0.0, pick.objective - _least_objective(state, bootstrap.searched))
    kept = most / of_score if of_score > most else 1.0
    return Optimism(pick.trial.sign * kept * of_score, pick.trial.sign * kept * of_gain)


def _earlier_rivals(state: SweepState, pick: Point) -> list[Point]:
    """Finished trials that `--from` left outside the space. The kept ones won against them too.

    One whose time no longer holds competes by its score alone.
    """
    guides = state.inherited.guides if state.inherited else ()
    rivals = [
        replace(taken_over(guide, len(state.trials) + at, pick.trial.sign), curve_from=None)
        for at, guide in enumerate(guides)
        if guide.is_complete and guide.score_holds
    ]
    return [
        Point(rival, rival.metric, rival.epoch_time_s or pick.epoch_time_s)
        for rival in rivals
        if rival.metric is not None
    ]


def _least_objective(state: SweepState, searched: Sequence[Trial]) -> float:
    """Luck cannot explain more of a score than its lead over guessing, or over a blind choice.

    Normal noise knows neither limit, and on a handful of samples it far overstates the real noise.
    """
    limits = [state.spec.data.chance or -math.inf]
    if searched[0].sign > 0:
        limits.append(possible_scores(state)[0])
    if state.val_items < FEW_SAMPLES:
        limits.append(statistics.fmean(it.sign * it.curve[-1].metric for it in searched))
    return max(limits)


class _Bootstrap:
    """Draws of the noise in a sweep's scores. Everything here is signed so that more is better."""

    def __init__(self, state: SweepState, groups: int, rivals: list[Point]) -> None:
        self._points, self._rivals = points_of(state.trials) + rivals, rivals
        self._state, self._rng = state, np.random.default_rng(0)
        self._multipliers: dict[tuple[bool, int], Matrix] = {}
        self._is_held_out = bool(state.plan and state.plan.held_out_items)
        self._anchor = state.anchor.training if state.anchor else None
        points = [it for it in self._points if len(it.trial.search_groups) == groups]
        self.searched = list({point.trial.training: point.trial for point in points}.values())
        self._column = {trial.training: column for column, trial in enumerate(self.searched)}
        self._seed_error = math.sqrt(_whole_run_variance(self.searched))
        self._first_scores = np.array([it.sign * it.curve[-1].metric for it in self.searched])
        self._first_noise = self._item_noise([it.search_groups for it in self.searched], False)
        self._first_noise += self._seed_error * self._normal(len(self.searched))

    def bias_of_first_run(self, criteria: PickCriteria) -> tuple[float, float]:
        """The bias in the score and the gain of a pick that was never trained again."""
        points = [it for it in self._points if it.trial.training in self._column]
        columns = [self._column[point.trial.training] for point in points]
        noise = self._first_noise[:, columns]
        scores = self._first_scores[columns] + _NOISE_SCALE * noise
        return self._bias(points, scores, noise, criteria)

    def bias_of_finalist(self, pick: Point, criteria: PickCriteria) -> tuple[float, float]:
        """The bias from winning among retrained trials, plus what is left from becoming one."""
        points = [pick] + [
            point
            for point in contending_points(self._state) + self._rivals
            if point.trial.confirmed
            and point.trial.training in self._column
            and point.trial.number != pick.trial.number
        ]
        finalists = list({point.trial.training: point.trial for point in points}.values())
        noise = np.column_stack([self._confirmed_noise(trial) for trial in finalists])
        inherited = 0.0
        if not self._is_held_out:
            fresh = [at for at, trial in enumerate(finalists) if trial.training != self._anchor]
            columns = [self._column[finalists[at].training] for at in fresh]
            own = self._first_noise[:, columns] - self._first_noise.mean(axis=1, keepdims=True)
            beyond_common = noise[:, fresh] - self._first_noise.mean(axis=1, keepdims=True)
            persistence = _slope(beyond_common, own)
            noise[:, fresh] -= persistence * own  # which leaves what the first choice never saw
            if pick.trial.training != self._anchor:
                inherited = persistence * self._bias_of_rank(pick.trial)
        places = {trial.training: at for at, trial in enumerate(finalists)}
        noise = noise[:, [places[point.trial.training] for point in points]]
        weights = np.array([self._confirming_weight(point.trial, criteria) for point in points])
        objectives = np.array([criteria.objective_of(point) for point in points])
        scores = objectives + _NOISE_SCALE * weights * noise
        of_score, of_gain = self._bias(points, scores, noise, criteria)
        return of_score + inherited, of_gain + inherited

    def _bias(
        self, points: list[Point], scores: Matrix, noise: Matrix, criteria: PickCriteria
    ) -> tuple[float, float]:
        """The mean noise of the picks by these perturbed scores, and the same less the anchor's."""
        winners = _picks(points, scores, criteria)
        bias = _BIAS_PER_NOISE * noise[np.arange(len(noise)), winners]
        is_anchor = np.array([point.trial.training == self._anchor for point in points])
        if not is_anchor.any():
            return bias.mean(), bias.mean()
        # A draw that the anchor wins states no gain.
        gains = (bias - _BIAS_PER_NOISE * noise[:, is_anchor.argmax()])[~is_anchor[winners]]
        return bias.mean(), gains.mean() if len(gains) else 0.0

    def _bias_of_rank(self, trial: Trial) -> float:
        """The mean bias of the first run that ranks where this trial's does."""
        scores, noise = self._first_scores, self._first_noise
        own = scores[self._column[trial.training]]
        tied_ranks = slice((scores > own).sum(), (scores >= own).sum())
        ranking = np.argsort(-(scores + _NOISE_SCALE * noise), axis=1)
        return _BIAS_PER_NOISE * float(np.take_along_axis(noise, ranking[:, tied_ranks], 1).mean())

    def _confirming_weight(self, trial: Trial, criteria: PickCriteria) -> float:
        """The share that its confirming runs have in the score by which it is chosen."""
        others = (self._state.spec.seed not in trial.confirmed) + bool(trial.higher_score)
        runs = len(trial.confirmed)
        return runs / (runs + others) if criteria.weighs_all_runs else 1.0

    def _confirmed_noise(self, trial: Trial) -> Matrix:
        noise = self._seed_error / math.sqrt(len(trial.confirmed)) * self._normal(1)
        if runs := _grouped_runs(trial):
            noise += self._item_noise([np.mean(runs, axis=0).tolist()], self._is_held_out)
        return noise[:, 0]

    def _item_noise(self, runs: Sequence[Sequence[float]], is_held_out: bool) -> Matrix:
        by_group = self.searched[0].sign * np.array(runs).T
        groups = len(by_group)
        if (is_held_out, groups) not in self._multipliers:
            self._multipliers[is_held_out, groups] = self._normal(groups)
        deviations = (by_group - by_group.mean(axis=0)) / math.sqrt(groups * (groups - 1))
        return np.asarray(self._multipliers[is_held_out, groups] @ deviations)

    def _normal(self, columns: int) -> Matrix:
        """In pairs of opposite sign, so that a trial which wins every draw has no bias at all."""
        draws = self._rng.standard_normal((_DRAWS, columns))
        return np.concatenate([draws, -draws])


def _picks(points: list[Point], scores: Matrix, criteria: PickCriteria) -> NDArray[np.intp]:
    """`front.pick_from` for each row of scores. A row that no point suits takes its best."""
    sign = points[0].trial.sign
    fits = PickCriteria(
        max_epoch_time_s=criteria.max_epoch_time_s, max_ram_bytes=criteria.max_ram_bytes
    )
    scores = np.where([fits.allow(point) for point in points], scores, -np.inf)
    best = scores.max(axis=1, keepdims=True)
    limit = criteria.min_metric if sign > 0 else criteria.max_metric
    least = np.minimum(best, -np.finfo(float).max if limit is None else sign * limit)
    if criteria.within is not None:
        least = np.maximum(least, best - criteria.within * (abs(best) if sign < 0 else 1))
    costs = np.where(scores >= least, [criteria.cost_of(point) for point in points], np.inf)
    is_cheapest = costs == costs.min(axis=1, keepdims=True)
    return np.asarray(np.where(is_cheapest, scores, -np.inf).argmax(axis=1))


def _slope(outcome: Matrix, cause: Matrix) -> float:
    """The least-squares slope through the origin, kept between 0 and 1."""
    spread = float((cause**2).sum())
    return min(1.0, max(0.0, float((outcome * cause).sum()) / spread)) if spread else 0.0


def _whole_run_variance(trials: list[Trial]) -> float:
    """The variance between seeds that moves all items together, which groups cannot show."""
    excess = []
    for trial in trials:
        if len(runs := _grouped_runs(trial)) > 1:
            deviations = np.array(runs) - np.mean(runs, axis=0)
            by_items = deviations.var(axis=1, ddof=1).sum() / len(runs[0])
            between_runs = (deviations.mean(axis=1) ** 2).sum()
            excess += [(between_runs - by_items) / (len(runs) - 1)] * (len(runs) - 1)
    return max(0.0, statistics.fmean(excess or [0]))


def _grouped_runs(trial: Trial) -> list[tuple[float, ...]]:
    """Its confirming runs' scores by item group. Empty unless all have the same several groups."""
    runs = [score.groups for score in trial.confirmed.values()]
    return runs if len({len(run) for run in runs}) == 1 and len(runs[0]) > 1 else []
