"""An Optuna sampler that takes the offer promising the most hypervolume per second.

Optuna's own samplers do not know what a trial costs. In a space that spans a thousandfold in
time they spend their few dozen trials almost at random.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState
from scipy.special import ndtr

from sweeper.search.gaussian_process import Array, GaussianProcess, Points

_SPREAD_TRIALS = 8
_TWIN_DISTANCE = 0.08**2  # as a share of one knob's range, squared
_MOST_TRIALS = 120  # the model takes the best and the latest, as its cost is cubic
_LIKELY_FEASIBLE = 0.75
_TIME_QUANTILES = np.array([-0.97, 0.0, 0.97])  # the middles of a normal's thirds


@dataclass(frozen=True)
class Offer:
    """A configuration that could be tried, with its forecast."""

    params: Mapping[str, Any]
    log_epoch_time: float
    log_epoch_time_spread: float
    cost_s: float


class GainSampler(BaseSampler):
    """For a study that maximises a metric and minimises the logarithm of epoch time."""

    def __init__(
        self, distributions: dict[str, BaseDistribution], offers: Sequence[Offer], seed: int
    ) -> None:
        self._distributions, self._offers = distributions, offers
        self._rng, self._random = np.random.default_rng(seed), RandomSampler(seed)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        ended = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        running = study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        feasible = [it for it in ended if all(value <= 0 for value in it.constraints.values())]
        offered = self._encode([offer.params for offer in self._offers])
        others = [it for it in running if it.number != trial.number]
        tried = self._encode([it.params for it in [*ended[-_MOST_TRIALS:], *others]])
        # At first, the further from all that was tried the better.
        distance = offered.distances(tried).sum(axis=2).min(axis=1, initial=len(search_space))
        gain = distance * self._rng.uniform(0.5, 1, len(offered))
        if len(feasible) >= _SPREAD_TRIALS and len({it.values[0] for it in feasible}) > 1:
            gain = self._expected_gain(offered, _most_telling(feasible), others) + 1e-12 * gain
            # A near twin of a trial can beat it only by luck.
            gain[distance < _TWIN_DISTANCE] *= 1e-6
        chance = self._chance_feasible(offered, ended[-_MOST_TRIALS:])
        score = gain * chance / np.array([offer.cost_s for offer in self._offers])
        # Beyond a limit lies the largest gain, so a small chance alone would not keep us out.
        score[chance < min(_LIKELY_FEASIBLE, chance.max())] = -1
        return dict(self._offers[int(score.argmax())].params)

    def _expected_gain(
        self, offered: Points, feasible: list[FrozenTrial], running: list[FrozenTrial]
    ) -> Array:
        points = self._encode([trial.params for trial in feasible])
        metrics, log_times = np.array([trial.values for trial in feasible]).T
        model = GaussianProcess(points, metrics)
        if running:
            model.assume(self._encode([trial.params for trial in running]))
        # The front as a staircase. The model's scores stand on it, since a run's own may be luck.
        order = np.argsort(log_times)
        levels = np.maximum.accumulate([metrics.min(), *model.predict(points)[0][order]])
        times = np.array([[it.log_epoch_time, it.log_epoch_time_spread] for it in self._offers])
        slowest = max(log_times.max(), times[:, 0].max()) + math.log(2)
        edges = np.array([-np.inf, *log_times[order], slowest])
        starts = times[:, :1] + times[:, 1:] * _TIME_QUANTILES
        widths = np.maximum(edges[1:] - np.maximum(starts[:, :, None], edges[:-1]), 0).mean(axis=1)
        mean, spread = (column[:, None] for column in model.predict(offered))
        lead = (mean - levels) / spread
        rise = spread * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi))
        return np.asarray((widths * rise).sum(axis=1))

    def _chance_feasible(self, offered: Points, ended: list[FrozenTrial]) -> Array:
        chance = np.ones(len(offered))
        points = self._encode([trial.params for trial in ended])
        for name in ended[0].constraints if len(ended) > 1 else ():
            values = np.array([trial.constraints[name] for trial in ended])
            is_met = values <= 0
            if values.min() == values.max():
                continue
            if 1 < is_met.sum() < len(values):
                # A trial stopped at a limit shows only that it would have gone beyond.
                trend, _ = GaussianProcess(points[is_met], values[is_met]).predict(points)
                values = np.where(is_met, values, np.maximum(values, trend))
            mean, spread = GaussianProcess(points, values).predict(offered)
            chance *= ndtr(-mean / spread)
        return chance

    def _encode(self, params: Sequence[Mapping[str, Any]]) -> Points:
        items = self._distributions.items()
        rows = [[_scaled(values[name], kind) for name, kind in items] for values in params]
        is_name = np.array([isinstance(kind, CategoricalDistribution) for _, kind in items], bool)
        return Points(np.array(rows, np.float64).reshape(len(params), len(items)), is_name)


def _scaled(value: Any, distribution: BaseDistribution) -> float:
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        return distribution.to_internal_repr(value)
    scale = math.log if distribution.log else float
    low, high = scale(distribution.low), scale(distribution.high)
    return (scale(value) - low) / (high - low)


def _most_telling(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    if len(trials) <= _MOST_TRIALS:
        return trials
    front, best = set(), -math.inf
    for trial in sorted(trials, key=lambda it: it.values[1]):
        if trial.values[0] > best:
            front.add(trial.number)
            best = trial.values[0]
    return sorted(trials, key=lambda it: (it.number in front, it.number))[-_MOST_TRIALS:]
