"""Gaussian process regression over knobs x and training progress s.

The covariance is a weighted sum of separable terms:

    k((x, s), (x', s')) = Σ_j w_j · a_j(x, x') · b_j(s, s')

Each a_j is one of four kernels: constant, linear (x · x'), same run (1 within one training run,
else 0), or RBF with automatic relevance determination, exp(-Σ_g r_g ‖x_g - x'_g‖²) over groups g
of columns. The weights w and relevances r are maximum a posteriori under log-normal priors, which
carry the fit while there are few trials.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, lapack
from scipy.optimize import minimize

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
KnobKernel = Literal["constant", "linear", "rbf", "same_run"]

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


@dataclass(frozen=True)
class Term:
    """One term of the covariance."""

    over_knobs: KnobKernel
    variance: float  # the prior's median of its weight
    spread: float = 1.0  # of the weight's logarithm
    over_stages: Callable[[Array, Array], Array | NDArray[np.bool_] | float] = lambda *_: 1.0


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
        return self._normal(
            points, self._explained(points, self._knob_kernels(self._points, points))
        )

    def preview(self, points: Points, sooner: Points) -> tuple[Normal, Array]:
        """The prediction, and how far its mean may move (one deviation) on seeing `sooner`.

        `sooner` holds the same runs at earlier stages.
        """
        kernels = self._knob_kernels(self._points, points)
        explained, early = self._explained(points, kernels), self._explained(sooner, kernels)
        prediction = self._normal(points, explained)
        shared = self._aligned(points, sooner) - (explained * early).sum(axis=0)
        seen = np.sqrt(self._normal(sooner, early).spread ** 2 + self._noise)
        return prediction, np.minimum(np.abs(shared) / seen, prediction.spread)

    def _normal(self, points: Points, explained: Array) -> Normal:
        variance = self._aligned(points, points) - (explained**2).sum(axis=0)
        return Normal(self._whitened @ explained, np.sqrt(np.maximum(variance, _JITTER)))

    def _explained(self, points: Points, kernels: dict[KnobKernel, Array]) -> Array:
        # Most often all are at one stage, and one column of the stage kernels does for them.
        stages = points.stages[:1] if (points.stages == points.stages[:1]).all() else points.stages
        return self._whitening @ self._sum(kernels, self._points.stages[:, None], stages)

    def _condition(self, points: Points, targets: Array) -> None:
        self._points, self._targets = points, targets
        kernel = self._sum(
            self._knob_kernels(points, points), points.stages[:, None], points.stages
        )
        self._whitening: Array = lapack.dtrtri(_factored(kernel, self._noise), lower=True)[0]
        self._whitened = self._whitening @ targets

    def _knob_kernels(self, one: Points, other: Points) -> dict[KnobKernel, Array]:
        """Every point of one set with every point of the other."""
        scales = np.exp(self._logs[self._groups] / 2)
        return {
            "rbf": np.exp(-squared_distances(one.rows * scales, other.rows * scales)),
            "constant": np.ones(1),
            "linear": one.rows @ other.rows.T,
            "same_run": one.runs[:, None] == other.runs,
        }

    def _aligned(self, one: Points, other: Points) -> Array:
        """The covariance of each run with itself, between its stages in the two sets."""
        ones, squares = np.ones(len(one.rows)), (one.rows**2).sum(axis=1)
        kernels: dict[KnobKernel, Array]
        kernels = {"rbf": ones, "constant": ones, "linear": squares, "same_run": ones}
        return self._sum(kernels, one.stages, other.stages)

    def _sum(self, kernels: dict[KnobKernel, Array], first: Array, second: Array) -> Array:
        factors: dict[KnobKernel, Array | float] = dict.fromkeys(kernels, 0.0)
        for term, weight in zip(self._terms, np.exp(self._logs[self._group_count :]), strict=True):
            factors[term.over_knobs] += weight * term.over_stages(first, second)
        return np.asarray(sum(kernels[name] * factors[name] for name in kernels))

    def _fit(self, points: Points, targets: Array) -> None:
        count, groups, stages = len(targets), self._group_count, points.stages
        columns = [points.rows[:, self._groups == group] for group in range(groups)]
        distances = np.array([squared_distances(it, it) for it in columns]).reshape(-1, count**2)
        # The RBF kernel changes with the relevances, so the loss multiplies it in.
        kernels = self._knob_kernels(points, points) | {"rbf": np.ones(1)}
        products = (
            kernels[term.over_knobs] * term.over_stages(stages[:, None], stages)
            for term in self._terms
        )
        terms = np.array([np.broadcast_to(it, (count, count)).ravel() for it in products], float)
        fades = np.array([term.over_knobs == "rbf" for term in self._terms])
        fading_terms, lasting_terms = terms[fades], terms[~fades]

        def loss(logs: Array) -> tuple[float, Array]:
            relevance, weights = np.exp(logs[:groups]), np.exp(logs[groups:])
            closeness = np.exp(-relevance @ distances)
            fading = weights[fades] @ fading_terms * closeness
            kernel = fading + weights[~fades] @ lasting_terms
            factor = _factored(kernel.reshape(count, count), self._noise)
            whitening = lapack.dtrtri(factor, lower=True)[0]
            inverse = whitening.T @ whitening
            solved = inverse @ targets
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
    """The lower Cholesky factor. LAPACK is called directly, as SciPy's checks take longer."""
    factor, failure = lapack.dpotrf(kernel + noise * np.eye(len(kernel)), lower=True, clean=True)
    if failure:
        raise LinAlgError("the covariance is not positive definite")
    return np.asarray(factor)
