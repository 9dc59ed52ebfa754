"""Gaussian process regression over knobs x and training progress s.

The covariance is a weighted sum of separable terms:

    k((x, s), (x', s')) = Σ_j w_j · a_j(x, x') · b_j(s, s')

Each a_j is one of four kernels: constant, linear (x · x'), same run (1 within one training run,
else 0), or RBF with automatic relevance determination, exp(-Σ_g r_g ‖x_g - x'_g‖²) over groups g
of columns. Each b_j is given by its `Term`. With K the covariance of the targets y, noise included,
θ = log(w, r) is the maximum a posteriori estimate, found by a few steps of L-BFGS-B on

    yᵀ K⁻¹ y / 2 + log |K| / 2 + Σ_i ((θ_i - prior mean_i) / prior std_i)² / 2

The priors carry the fit while there are few trials.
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

_TOTAL_RELEVANCE, _RELEVANCE_STD = 2.0, 1.25
_FIT_STEPS = 15
_REFIT_GROWTH = 1.2
_REFIT_EVERY = 60
_JITTER = 1e-6
_WIDEST_LOG_STEP = 7.0


@dataclass(frozen=True)
class Normal:
    """Independent normal distributions, one for each candidate."""

    mean: Array
    std: Array

    def __getitem__(self, index: slice | Indices) -> "Normal":
        return Normal(self.mean[index], self.std[index])


@dataclass(frozen=True)
class Inputs:
    """Where a process is observed or predicted: encoded knobs, in some run, at some progress."""

    rows: Array
    runs: Indices  # equal for the rows of one training run
    progress: Array  # 0 after a run's first epoch, 1 after its last

    @classmethod
    def final(cls, rows: Array, first_run: int = 0) -> "Inputs":
        """Each row as a run of its own, at its last epoch."""
        return cls(rows, first_run + np.arange(len(rows)), np.ones(len(rows)))

    def joined(self, other: "Inputs") -> "Inputs":
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return Inputs(*(np.concatenate(pair) for pair in parts))


@dataclass(frozen=True)
class Term:
    """One term w · a(x, x') · b(s, s') of the covariance."""

    over_knobs: KnobKernel
    variance: float  # the prior's median of its weight
    std: float = 1.0  # of the weight's logarithm
    over_progress: Callable[[Array, Array], Array | NDArray[np.bool_] | float] = lambda *_: 1.0


class GaussianProcess:
    """An exact process with zero mean, which refits its hyperparameters as its data grows."""

    def __init__(self, terms: Sequence[Term], groups: Indices) -> None:
        self._terms, self._groups = terms, groups
        self._group_count = count = int(groups.max(initial=-1)) + 1
        relevance = [_TOTAL_RELEVANCE / max(count, 1)] * count
        self._prior_mean = self._log_params = np.log(relevance + [term.variance for term in terms])
        self._prior_std = np.array([_RELEVANCE_STD] * count + [term.std for term in terms])
        self._fitted_count = self._updates = 0
        self._noise: Array | float = 0.0

    def observe(self, inputs: Inputs, targets: Array, noise: Array | float = 0.0) -> None:
        """Condition on these targets, in place of earlier ones. `noise` is their known variance.

        Only with one variance for all can runs be assumed or previewed.
        """
        self._noise = noise + _JITTER
        self._updates += 1
        if len(targets) > _REFIT_GROWTH * self._fitted_count or self._updates > _REFIT_EVERY:
            self._fit(inputs, targets)
            self._fitted_count, self._updates = len(targets), 0
        self._condition(inputs, targets)

    def assume(self, inputs: Inputs) -> None:
        """Condition on running trials' expected scores (kriging believer), so that slots differ."""
        expected = self.predict(inputs).mean
        self._condition(self._inputs.joined(inputs), np.concatenate([self._targets, expected]))

    def predict(self, inputs: Inputs) -> Normal:
        """The posterior at each input."""
        kernels = self._knob_kernels(self._inputs, inputs)
        return self._normal(inputs, self._projected(inputs, kernels))

    def preview(self, inputs: Inputs, earlier: Inputs) -> tuple[Normal, Array]:
        """The posterior, and the std by which its mean will shift once `earlier` is observed.

        `earlier` holds the same runs at less progress. The shift is |cov(f, y)| / std(y), for the
        value f at `inputs` and the noisy observation y at `earlier`.
        """
        kernels = self._knob_kernels(self._inputs, inputs)
        projected, early = self._projected(inputs, kernels), self._projected(earlier, kernels)
        prediction = self._normal(inputs, projected)
        shared = self._diagonal(inputs, earlier) - (projected * early).sum(axis=0)
        seen = np.sqrt(self._normal(earlier, early).std ** 2 + self._noise)
        return prediction, np.minimum(np.abs(shared) / seen, prediction.std)

    def _normal(self, inputs: Inputs, projected: Array) -> Normal:
        variance = self._diagonal(inputs, inputs) - (projected**2).sum(axis=0)
        return Normal(self._whitened @ projected, np.sqrt(np.maximum(variance, _JITTER)))

    def _projected(self, inputs: Inputs, kernels: dict[KnobKernel, Array]) -> Array:
        # Most often all are equally far, and one column of the progress kernels does for them.
        first = inputs.progress[:1]
        progress = first if (inputs.progress == first).all() else inputs.progress
        return self._whitening @ self._sum(kernels, self._inputs.progress[:, None], progress)

    def _condition(self, inputs: Inputs, targets: Array) -> None:
        self._inputs, self._targets = inputs, targets
        kernels = self._knob_kernels(inputs, inputs)
        kernel = self._sum(kernels, inputs.progress[:, None], inputs.progress)
        self._whitening: Array = lapack.dtrtri(_cholesky(kernel, self._noise), lower=True)[0]
        self._whitened = self._whitening @ targets

    def _knob_kernels(self, one: Inputs, other: Inputs) -> dict[KnobKernel, Array]:
        """Each kernel a, between every input of one set and every input of the other."""
        scales = np.exp(self._log_params[self._groups] / 2)
        return {
            "rbf": np.exp(-squared_distances(one.rows * scales, other.rows * scales)),
            "constant": np.ones(1),
            "linear": one.rows @ other.rows.T,
            "same_run": one.runs[:, None] == other.runs,
        }

    def _diagonal(self, one: Inputs, other: Inputs) -> Array:
        """The covariance of each run with itself, between its progress in the two sets."""
        ones, squares = np.ones(len(one.rows)), (one.rows**2).sum(axis=1)
        kernels: dict[KnobKernel, Array]
        kernels = {"rbf": ones, "constant": ones, "linear": squares, "same_run": ones}
        return self._sum(kernels, one.progress, other.progress)

    def _sum(self, kernels: dict[KnobKernel, Array], first: Array, second: Array) -> Array:
        factors: dict[KnobKernel, Array | float] = dict.fromkeys(kernels, 0.0)
        weights = np.exp(self._log_params[self._group_count :])
        for term, weight in zip(self._terms, weights, strict=True):
            factors[term.over_knobs] += weight * term.over_progress(first, second)
        return np.asarray(sum(kernels[name] * factors[name] for name in kernels))

    def _fit(self, inputs: Inputs, targets: Array) -> None:
        count, groups, progress = len(targets), self._group_count, inputs.progress
        columns = [inputs.rows[:, self._groups == group] for group in range(groups)]
        distances = np.array([squared_distances(it, it) for it in columns]).reshape(-1, count**2)
        # The RBF kernel changes with the relevances, so the loss multiplies it in.
        kernels = self._knob_kernels(inputs, inputs) | {"rbf": np.ones(1)}
        products = (
            kernels[term.over_knobs] * term.over_progress(progress[:, None], progress)
            for term in self._terms
        )
        terms = np.array([np.broadcast_to(it, (count, count)).ravel() for it in products], float)
        is_rbf = np.array([term.over_knobs == "rbf" for term in self._terms])
        rbf_terms, other_terms = terms[is_rbf], terms[~is_rbf]

        def loss(log_params: Array) -> tuple[float, Array]:
            relevance, weights = np.exp(log_params[:groups]), np.exp(log_params[groups:])
            closeness = np.exp(-relevance @ distances)
            rbf_part = weights[is_rbf] @ rbf_terms * closeness
            kernel = rbf_part + weights[~is_rbf] @ other_terms
            factor = _cholesky(kernel.reshape(count, count), self._noise)
            whitening = lapack.dtrtri(factor, lower=True)[0]
            inverse = whitening.T @ whitening
            solved = inverse @ targets
            gradient = (inverse - np.outer(solved, solved)).ravel() / 2
            by_term = np.empty(len(weights))
            by_term[is_rbf] = rbf_terms @ (gradient * closeness)
            by_term[~is_rbf] = other_terms @ gradient
            by_group = -relevance * (distances @ (gradient * rbf_part))
            z = (log_params - self._prior_mean) / self._prior_std
            value = targets @ solved / 2 + np.log(np.diag(factor)).sum() + z @ z / 2
            return value, np.concatenate([by_group, weights * by_term]) + z / self._prior_std

        bounds = [(it - _WIDEST_LOG_STEP, it + _WIDEST_LOG_STEP) for it in self._prior_mean]
        start, options = self._log_params, {"maxiter": _FIT_STEPS}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        self._log_params = found.x


def squared_distances(one: Array, other: Array) -> Array:
    """The squared Euclidean distance from every row of `one` to every row of `other`."""
    squares = (one**2).sum(axis=1)[:, None] + (other**2).sum(axis=1)
    return np.asarray(np.maximum(squares - 2 * one @ other.T, 0))


def _cholesky(kernel: Array, noise: Array | float) -> Array:
    """The lower Cholesky factor. LAPACK is called directly, as SciPy's checks take longer."""
    factor, failure = lapack.dpotrf(kernel + noise * np.eye(len(kernel)), lower=True, clean=True)
    if failure:
        raise LinAlgError("the covariance is not positive definite")
    return np.asarray(factor)
