"""A small Gaussian process over knobs, with one learnt relevance a knob."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

Array = NDArray[np.float64]

# Log-normal priors, on standardised targets. They carry the fit while there are few trials.
_TOTAL_RELEVANCE, _RELEVANCE_SPREAD = 2.0, 1.0
_SIGNAL, _SIGNAL_SPREAD = 1.5, 1.0
_NOISE, _NOISE_SPREAD = 0.05, 1.5
_FIT_STEPS = 25


@dataclass(frozen=True)
class Points:
    """A row a configuration: numbers scaled to 0..1, and names as their index."""

    rows: Array
    is_name: NDArray[np.bool_]

    def __getitem__(self, index: NDArray[np.bool_] | NDArray[np.intp]) -> "Points":
        return Points(self.rows[index], self.is_name)

    def __len__(self) -> int:
        return len(self.rows)

    def joined(self, other: "Points") -> "Points":
        return Points(np.concatenate([self.rows, other.rows]), self.is_name)

    def distances(self, other: "Points") -> Array:
        gaps = self.rows[:, None, :] - other.rows[None, :, :]
        return np.asarray(np.where(self.is_name, 0.5 * (gaps != 0), gaps**2), dtype=np.float64)


class GaussianProcess:
    def __init__(self, points: Points, targets: Array) -> None:
        self._centre, self._scale = float(targets.mean()), float(targets.std()) or 1.0
        standard = (targets - self._centre) / self._scale
        *relevance, self._signal, self._noise = np.exp(_fit(points.distances(points), standard))
        self._relevance = np.array(relevance)
        self._condition(points, standard)

    def predict(self, points: Points) -> tuple[Array, Array]:
        """The mean and standard deviation, without the noise of a single run."""
        cross = self._kernel(points, self._points)
        explained = (cross * cho_solve(self._factor, cross.T).T).sum(axis=1)
        spread = np.sqrt(np.maximum(self._signal - explained, 1e-12))
        return self._centre + self._scale * (cross @ self._weights), self._scale * spread

    def assume(self, points: Points) -> None:
        """Count runs under way as if they gave what is expected, so that slots look elsewhere."""
        expected = self._kernel(points, self._points) @ self._weights
        self._condition(self._points.joined(points), np.concatenate([self._targets, expected]))

    def _kernel(self, one: Points, other: Points) -> Array:
        return np.asarray(self._signal * np.exp(-one.distances(other) @ self._relevance))

    def _condition(self, points: Points, targets: Array) -> None:
        self._points, self._targets = points, targets
        covariance = self._kernel(points, points) + self._noise * np.eye(len(points))
        self._factor = cho_factor(covariance, lower=True)
        self._weights = cho_solve(self._factor, targets)


def _fit(distances: Array, targets: Array) -> Array:
    """The most probable log relevances, log signal and log noise."""
    count, _, knobs = distances.shape
    centre = np.log([_TOTAL_RELEVANCE / max(knobs, 1)] * knobs + [_SIGNAL, _NOISE])
    spread = np.array([_RELEVANCE_SPREAD] * knobs + [_SIGNAL_SPREAD, _NOISE_SPREAD])

    def loss(logs: Array) -> tuple[float, Array]:
        relevance, signal, noise = np.exp(logs[:knobs]), *np.exp(logs[knobs:])
        kernel = signal * np.exp(-distances @ relevance)
        factor = cho_factor(kernel + noise * np.eye(count), lower=True)
        weights = cho_solve(factor, targets)
        slope = (cho_solve(factor, np.eye(count)) - np.outer(weights, weights)) / 2
        by_knob = -relevance * np.tensordot(slope * kernel, distances, axes=2)
        gradient = np.array([*by_knob, (slope * kernel).sum(), noise * np.trace(slope)])
        surprise = (logs - centre) / spread
        value = targets @ weights / 2 + np.log(np.diag(factor[0])).sum() + surprise @ surprise / 2
        return float(value), gradient + surprise / spread

    bounds = [(-8.0, 5.0)] * (knobs + 1) + [(math.log(1e-5), 1.0)]
    options = {"maxiter": _FIT_STEPS}
    found = minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(found.x, dtype=np.float64)
