"""Expected hypervolume per second, for work that can be given up half-way.

A probe shows a candidate's epoch time, and its next epochs show something of its final score.
After each, it is continued only if the news is good. Its rate is the expected gain over the
expected cost under the best such rule (a Gittins index).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from sweeper.search.gaussian_process import Array, Normal


def _density(deviations: Array) -> Array:
    return np.asarray(np.exp(-(deviations**2) / 2) / math.sqrt(2 * math.pi))


# News comes in a few grades, the best first: each one's chance, and its mean in deviations.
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


def gain_rates(front: Staircase, score: Normal, news: Array, log_time: Normal, work: Work) -> Array:
    """`news` is the deviation by which the next epochs will move the expected score."""
    # Axes: candidate, news of the time, news of the score, step of the front.
    means = score.mean[:, None] + news[:, None] * _GRADES
    spread = np.sqrt(score.spread**2 - _GRADED_VARIANCE * news**2)[:, None, None]
    lead = (means[:, :, None] - front.levels) / spread
    rises = spread * (lead * ndtr(lead) + _density(lead))
    shifts = -log_time.spread[:, None] * _GRADES
    starts = (log_time.mean[:, None] + shifts)[:, :, None]
    widths = np.maximum(front.edges[1:] - np.maximum(starts, front.edges[:-1]), 0)
    gains = np.cumsum(widths @ rises.transpose(0, 2, 1) * _CHANCES, axis=2)
    costs = work.next_s[:, None] + work.rest_s[:, None] * np.cumsum(_CHANCES)
    costs = np.exp(shifts)[:, :, None] * costs[:, None, :]
    best = (gains / costs).argmax(axis=2)[:, :, None]
    gain, cost = (np.take_along_axis(it, best, 2)[:, :, 0] * _CHANCES for it in (gains, costs))
    rates = np.cumsum(gain, axis=1) / (work.probe_s[:, None] + np.cumsum(cost, axis=1))
    return np.asarray(np.maximum(rates.max(axis=1), 0))
