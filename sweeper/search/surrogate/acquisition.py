"""Cost-aware expected improvement of the pick, for work that can be given up half-way.

A sweep ends in one pick: the fastest trial within a margin m of the best score. A candidate with
final score f ~ N(mu, sigma²) and log epoch time t is worth

    gain = E[(f - bar)⁺]                                  a higher best score
         + k · P(f ≥ best - m) · (t_pick - t)⁺            the same score, faster
         + e · E[hypervolume that (f, t) adds]            a fuller front

The first term leads: it is the only one that does not favour cheap trials, which the division by
cost below already does. The small weights k and e decide once a higher score has become unlikely.

A probe shows a candidate's epoch time, and its next epochs shift the posterior of its score. After
each, it is continued only if the result is good. So its rate is

    rate = max over stopping rules of E[gain] / E[seconds spent]

which is the ratio form of a Gittins index. Both results are discretised into five grades.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from sweeper.search.surrogate.gaussian_process import Array, Normal


def _density(deviations: Array) -> Array:
    return np.asarray(np.exp(-(deviations**2) / 2) / math.sqrt(2 * math.pi))


# The grades of a standard normal result, best first: each one's chance, and its mean.
_EDGES = np.array([np.inf, 2.0, 1.2, 0.4, -0.6, -np.inf])
_CHANCES = -np.diff(ndtr(_EDGES))
_GRADES = np.diff(_density(_EDGES)) / _CHANCES
_GRADED_VARIANCE = float(_CHANCES @ _GRADES**2)


@dataclass(frozen=True)
class Staircase:
    """The front: from `edges[i]` to `edges[i + 1]` in log time, its score is `levels[i]`."""

    edges: Array
    levels: Array

    @classmethod
    def of(cls, log_times: Array, scores: Array, floor: float, slowest: float) -> "Staircase":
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
class Prospects:
    """What the surrogate expects of some candidates."""

    score: Normal  # after the last epoch
    shift: Array  # the deviation by which the next epochs will move the expected score
    log_time: Normal  # its spread is how far a probe will move the forecast


@dataclass(frozen=True)
class Work:
    """What candidates cost at their expected epoch time, in seconds."""

    probe_s: Array
    next_s: Array  # until the next look at the curve
    rest_s: Array  # from there to the last epoch

    @classmethod
    def whole(cls, cost_s: Array) -> "Work":
        """Work that cannot be given up half-way."""
        return cls(np.zeros_like(cost_s), cost_s, np.zeros_like(cost_s))

    def on_slots(self, slots: Array, extra_s: Array) -> "Work":
        """In seconds of one slot, with `extra_s` before the next stint."""
        return Work(slots * self.probe_s, slots * (self.next_s + extra_s), slots * self.rest_s)


def gain_rates(target: Target, prospects: Prospects, work: Work) -> Array:
    """Each candidate's expected gain a second, under its best stopping rule."""
    # Axes: candidate, grade of the probe, grade of the next epochs.
    time_shifts = -prospects.log_time.spread[:, None] * _GRADES
    gains = _gains(target, prospects, prospects.log_time.mean[:, None] + time_shifts)
    gains = np.cumsum(gains * _CHANCES, axis=2)
    costs = work.next_s[:, None] + work.rest_s[:, None] * np.cumsum(_CHANCES)
    costs = np.exp(time_shifts)[:, :, None] * costs[:, None, :]
    best = (gains / costs).argmax(axis=2)[:, :, None]
    gain, cost = (np.take_along_axis(it, best, 2)[:, :, 0] * _CHANCES for it in (gains, costs))
    rates = np.cumsum(gain, axis=1) / (work.probe_s[:, None] + np.cumsum(cost, axis=1))
    return np.asarray(np.maximum(rates.max(axis=1), 0))


def _gains(target: Target, prospects: Prospects, log_times: Array) -> Array:
    """The gain of finishing, by candidate, grade of its time and grade of its next epochs."""
    score, shift, front = prospects.score, prospects.shift, target.front
    means = score.mean[:, None] + shift[:, None] * _GRADES
    spread = np.sqrt(score.spread**2 - _GRADED_VARIANCE * shift**2)[:, None]
    rises = _expected_excess(means[:, None, :] - front.levels[:, None], spread[:, :, None])
    widths = front.edges[1:] - np.maximum(log_times[:, :, None], front.edges[:-1])
    gains = target.front_weight * (np.maximum(widths, 0) @ rises)
    if target.bar < math.inf:
        gains += _expected_excess(means - target.bar, spread)[:, None, :]
    saved = target.speed_weight * np.maximum(target.pick_log_time - log_times, 0)
    holds_score = ndtr((means - target.least_score) / spread)
    return np.asarray(gains + saved[:, :, None] * holds_score[:, None, :])


def _expected_excess(mean: Array, spread: Array) -> Array:
    """E[x⁺] for a normal x."""
    deviations = mean / spread
    return np.asarray(spread * (deviations * ndtr(deviations) + _density(deviations)))
