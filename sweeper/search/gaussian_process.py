"""A small Gaussian process over knobs and training progress.

Its covariance is a weighted sum of terms. The weights, and how much each group of columns
matters, are the most probable ones under log-normal priors, which carry the fit while there
are few trials.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

_TOTAL_RELEVANCE, _RELEVANCE_SPREAD = 2.0, 1.25
_FIT_STEPS = 15
_REFIT_GROWTH = 1.2
_MOST_UPDATES_A_FIT = 60
_JITTER = 1e-6
_WIDEST_LOG_STEP = 7.0


@dataclass(frozen=True)
class Normal:
    mean: Array
    spread: Array

    def __getitem__(self, index: slice | Indices) -> "Normal":
        return Normal(self.mean[index], self.spread[index])


@dataclass(frozen=True)
class Points:
    rows: Array
    runs: Indices  # equal for the points of one training run
    stages: Array  # 0 after a run's first epoch, 1 after its last

    @classmethod
    def apart(cls, rows: Array, first_run: int = 0) -> "Points":
        return cls(rows, first_run + np.arange(len(rows)), np.ones(len(rows)))

    def joined(self, other: "Points") -> "Points":
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return Points(*(np.concatenate(pair) for pair in parts))


class Pairs:
    """Every point of one set with every point of another or, if aligned, with its partner."""

    def __init__(self, one: Points, other: Points, is_aligned: bool = False) -> None:
        self._one, self._other, self._is_aligned = one, other, is_aligned
        self.first = one.stages if is_aligned else one.stages[:, None]
        self.second = other.stages
        self.same_run = (one.runs if is_aligned else one.runs[:, None]) == other.runs

    @functools.cached_property
    def product(self) -> Array:
        one, other = self._one.rows, self._other.rows
        return np.asarray((one * other).sum(axis=1) if self._is_aligned else one @ other.T)


@dataclass(frozen=True)
class Term:
    covariance: Callable[[Pairs], Array | NDArray[np.bool_] | float]
    variance: float
    spread: float = 1.0  # of the variance's logarithm
    fades: bool = False  # with the distance between the knobs


class GaussianProcess:
    def __init__(self, terms: Sequence[Term], groups: Indices) -> None:
        self._terms, self._groups = terms, groups
        self._group_count = count = int(groups.max(initial=-1)) + 1
        relevance = [_TOTAL_RELEVANCE / max(count, 1)] * count
        self._centre = self._logs = np.log(relevance + [term.variance for term in terms])
        self._spread = np.array([_RELEVANCE_SPREAD] * count + [term.spread for term in terms])
        self._fitted_count = self._updates = 0
        self._noise: Array | float = 0.0

    def observe(self, points: Points, targets: Array, noise: Array | float = 0.0) -> None:
        """Replaces what was seen before. `noise` is a known variance of each observation.

        Only with one variance for all can runs be assumed or previewed.
        """
        self._noise = noise + _JITTER
        self._updates += 1
        if len(targets) > _REFIT_GROWTH * self._fitted_count or self._updates > _MOST_UPDATES_A_FIT:
            self._fit(points, targets)
            self._fitted_count, self._updates = len(targets), 0
        self._condition(points, targets)

    def assume(self, points: Points) -> None:
        """Count runs under way as if they gave what is expected, so that slots look elsewhere."""
        expected = self.predict(points).mean
        self._condition(self._points.joined(points), np.concatenate([self._targets, expected]))

    def predict(self, points: Points) -> Normal:
        explained = self._explained(points)
        return self._normal(points, explained)

    def preview(self, points: Points, sooner: Points) -> tuple[Normal, Array]:
        """The prediction, and how far its mean may move (one deviation) on seeing `sooner`.

        `sooner` holds the same runs at earlier stages.
        """
        explained, early = self._explained(points), self._explained(sooner)
        prediction = self._normal(points, explained)
        shared = self._aligned(points, sooner) - (explained * early).sum(axis=0)
        seen = np.sqrt(self._normal(sooner, early).spread ** 2 + self._noise)
        return prediction, np.minimum(np.abs(shared) / seen, prediction.spread)

    def _normal(self, points: Points, explained: Array) -> Normal:
        variance = self._aligned(points, points) - (explained**2).sum(axis=0)
        return Normal(self._whitened @ explained, np.sqrt(np.maximum(variance, _JITTER)))

    def _explained(self, points: Points) -> Array:
        cross = self._kernel(self._points, points)
        return np.asarray(solve_triangular(self._factor, cross, lower=True, check_finite=False))

    def _condition(self, points: Points, targets: Array) -> None:
        self._points, self._targets = points, targets
        self._factor = _factored(self._kernel(points, points), self._noise)
        self._whitened = solve_triangular(self._factor, targets, lower=True, check_finite=False)

    def _kernel(self, one: Points, other: Points) -> Array:
        scales = np.exp(self._logs[self._groups] / 2)
        closeness = np.exp(-squared_distances(one.rows * scales, other.rows * scales))
        return self._sum(Pairs(one, other), closeness)

    def _aligned(self, one: Points, other: Points) -> Array:
        return self._sum(Pairs(one, other, is_aligned=True), np.ones(len(one.rows)))

    def _sum(self, pairs: Pairs, closeness: Array) -> Array:
        fading, lasting = np.zeros_like(closeness), np.zeros_like(closeness)
        for term, weight in zip(self._terms, np.exp(self._logs[self._group_count :]), strict=True):
            total = fading if term.fades else lasting
            total += weight * term.covariance(pairs)
        return fading * closeness + lasting

    def _fit(self, points: Points, targets: Array) -> None:
        count, groups, pairs = len(targets), self._group_count, Pairs(points, points)
        columns = [points.rows[:, self._groups == group] for group in range(groups)]
        distances = np.array([squared_distances(it, it) for it in columns]).reshape(-1, count**2)
        terms = np.array(
            [np.broadcast_to(it.covariance(pairs), (count, count)) for it in self._terms], float
        ).reshape(-1, count**2)
        fades = np.array([term.fades for term in self._terms])
        fading_terms, lasting_terms = terms[fades], terms[~fades]

        def loss(logs: Array) -> tuple[float, Array]:
            relevance, weights = np.exp(logs[:groups]), np.exp(logs[groups:])
            closeness = np.exp(-relevance @ distances)
            fading = weights[fades] @ fading_terms * closeness
            kernel = fading + weights[~fades] @ lasting_terms
            factor = _factored(kernel.reshape(count, count), self._noise)
            solved = cho_solve((factor, True), targets, check_finite=False)
            half = lapack.dpotri(factor, lower=True)[0]
            inverse = half + np.tril(half, -1).T
            slope = (inverse - np.outer(solved, solved)).ravel() / 2
            by_term = np.empty(len(weights))
            by_term[fades] = fading_terms @ (slope * closeness)
            by_term[~fades] = lasting_terms @ slope
            by_group = -relevance * (distances @ (slope * fading))
            surprise = (logs - self._centre) / self._spread
            value = targets @ solved / 2 + np.log(np.diag(factor)).sum() + surprise @ surprise / 2
            return value, np.concatenate([by_group, weights * by_term]) + surprise / self._spread

        bounds = [(it - _WIDEST_LOG_STEP, it + _WIDEST_LOG_STEP) for it in self._centre]
        options = {"maxiter": _FIT_STEPS}
        found = minimize(
            loss, self._logs, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        self._logs = found.x


def squared_distances(one: Array, other: Array) -> Array:
    squares = (one**2).sum(axis=1)[:, None] + (other**2).sum(axis=1)
    return np.asarray(np.maximum(squares - 2 * one @ other.T, 0))


def _factored(kernel: Array, noise: Array | float) -> Array:
    return np.asarray(cholesky(kernel + noise * np.eye(len(kernel)), True, check_finite=False))
