"""The acquisition function: cost-aware expected improvement, of the pick and of the hypervolume.

A sweep ends in one pick: the fastest trial within a margin m of the best score. A candidate with
final score f ~ N(mu, sigma²) and log epoch time t is worth

    gain = E[(f - bar)⁺]                                  expected improvement of the best score
         + k · P(f ≥ best - m) · (t_pick - t)⁺            the same score, faster
         + e · Σ_i width_i(t) · E[(f - level_i)⁺]         expected hypervolume improvement

where step i of the front has score level_i, and width_i(t) is its extent in log time beyond t. The
first term leads: it is the only one that does not favour cheap trials, which the division by cost
below already does. The small weights k and e decide once a higher score has become unlikely.

A probe shows a candidate's epoch time, and its next segment of epochs shifts the posterior of its
score. After each, it is continued only if the result is good. So its value is

    max over stopping rules of E[gain] / E[seconds spent]

which is the ratio form of a Gittins index. Both results are discretised into five bins, and a
stopping rule continues in the best so many of them.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from sweeper.search.surrogate.gaussian_process import Array, Normal


def _density(z: Array) -> Array:
    return np.asarray(np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))


# The bins of a standard normal result, best first: each one's chance, and its mean.
_BIN_EDGES = np.array([np.inf, 2.0, 1.2, 0.4, -0.6, -np.inf])
_BIN_CHANCES = -np.diff(ndtr(_BIN_EDGES))
_BIN_MEANS = np.diff(_density(_BIN_EDGES)) / _BIN_CHANCES
_BINNED_VARIANCE = float(_BIN_CHANCES @ _BIN_MEANS**2)


@dataclass(frozen=True)
class Staircase:
    """The front: from `edges[i]` to `edges[i + 1]` in log time, its score is `levels[i]`."""

    edges: Array
    levels: Array

    @classmethod
    def of(cls, log_times: Array, scores: Array, floor: float, slowest: float) -> Self:
        """The front of some points, up to the hypervolume's reference (`slowest`, `floor`)."""
        order = np.argsort(log_times)
        levels = np.maximum.accumulate([floor, *scores[order]])
        rises = np.diff(levels) > 0
        edges = np.array([-np.inf, *log_times[order][rises], slowest])
        return cls(edges, np.array([floor, *levels[1:][rises]]))


@dataclass(frozen=True)
class Target:
    """What a candidate must beat, with the weights of the module's formula.

    The defaults leave plain expected hypervolume improvement.
    """

    front: Staircase
    front_weight: float = 1.0  # e
    bar: float = math.inf  # the score above which a candidate raises the best
    least_score: float = math.inf  # best - m
    pick_log_time: float = -math.inf
    speed_weight: float = 0.0  # k: the score that one unit of log time is worth


@dataclass(frozen=True)
class Posterior:
    """What the surrogate expects of some candidates."""

    score: Normal  # after the last epoch
    shift: Array  # the std by which the next segment will move the expected score
    log_time: Normal  # its std is how far a probe will move the forecast


@dataclass(frozen=True)
class RunCosts:
    """What candidates cost at their expected epoch time, in seconds."""

    probe_s: Array
    next_s: Array  # until the next look at the curve
    rest_s: Array  # from there to the last epoch

    @classmethod
    def whole(cls, cost_s: Array) -> Self:
        """The costs of a run that cannot be stopped half-way."""
        return cls(np.zeros_like(cost_s), cost_s, np.zeros_like(cost_s))

    def on_slots(self, slots: Array, extra_s: Array) -> Self:
        """In seconds of one slot, with `extra_s` before the next segment."""
        next_s = self.next_s + extra_s
        return type(self)(slots * self.probe_s, slots * next_s, slots * self.rest_s)


def acquisition_values(target: Target, posterior: Posterior, seconds: RunCosts) -> Array:
    """Each candidate's expected gain per second, under its best stopping rule."""
    # Axes: candidate, bin of the probe, bin of the next epochs.
    time_shifts = -posterior.log_time.std[:, None] * _BIN_MEANS
    gains = _gains(target, posterior, posterior.log_time.mean[:, None] + time_shifts)
    gains = np.cumsum(gains * _BIN_CHANCES, axis=2)
    costs = seconds.next_s[:, None] + seconds.rest_s[:, None] * np.cumsum(_BIN_CHANCES)
    costs = np.exp(time_shifts)[:, :, None] * costs[:, None, :]
    best = (gains / costs).argmax(axis=2)[:, :, None]
    gain, cost = (np.take_along_axis(it, best, 2)[:, :, 0] * _BIN_CHANCES for it in (gains, costs))
    values = np.cumsum(gain, axis=1) / (seconds.probe_s[:, None] + np.cumsum(cost, axis=1))
    return np.asarray(np.maximum(values.max(axis=1), 0))


def _gains(target: Target, posterior: Posterior, log_times: Array) -> Array:
    """The gain of finishing, by candidate, bin of its time and bin of its next epochs."""
    score, shift, front = posterior.score, posterior.shift, target.front
    means = score.mean[:, None] + shift[:, None] * _BIN_MEANS
    std = np.sqrt(score.std**2 - _BINNED_VARIANCE * shift**2)[:, None]
    rises = _expected_excess(means[:, None, :] - front.levels[:, None], std[:, :, None])
    widths = front.edges[1:] - np.maximum(log_times[:, :, None], front.edges[:-1])
    gains = target.front_weight * (np.maximum(widths, 0) @ rises)
    if target.bar < math.inf:
        gains += _expected_excess(means - target.bar, std)[:, None, :]
    saved = target.speed_weight * np.maximum(target.pick_log_time - log_times, 0)
    holds_score = ndtr((means - target.least_score) / std)
    return np.asarray(gains + saved[:, :, None] * holds_score[:, None, :])


def _expected_excess(mean: Array, std: Array) -> Array:
    """E[x⁺] for a normal x."""
    z = mean / std
    return np.asarray(std * (z * ndtr(z) + _density(z)))
