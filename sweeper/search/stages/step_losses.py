"""Step-loss regression: what each step of the walk loses, as a Bayesian linear model.

    loss(trial) = b_0 + Σ increments that the trial takes + N(0, noise² + interaction²)

The loss is against the start's one run, whose own error is b_0 ~ N(0, scale²). A knob's steps are
put in order of speed, and each takes the increments of those before it and one of its own. So a
step that was never trained gets an estimate from its neighbours, and every combination sharpens the
estimates of its parts. Increment k of a knob's n has the prior

    N(s / 2, s²) with s = 0.15 · scale · (2k - 1) / n²     if the knob shrinks the model or input
    N(0, (0.03 · scale)²)                                  if it only happens to be faster

since the first cut into a knob usually costs least. `scale` is the start's lead over chance.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from sweeper.search.surrogate.gaussian_process import Array, Normal

Choices = Mapping[str, int]  # by knob, how many of its steps a configuration goes down

# As shares of the start's score above chance.
_WHOLE_LOSS = 0.15  # of going down all the way in a knob that shrinks the model or its input
_OTHER_LOSS = 0.03  # of a step that only happens to be faster, such as mixed precision
_INTERACTION = 0.005


class StepLosses:
    """The Gaussian posterior over the increments."""

    def __init__(self, counts: Mapping[str, int], shrinking: set[str], scale: float) -> None:
        """`counts` holds each knob's number of steps."""
        self._columns = [(knob, k) for knob, count in counts.items() for k in range(1, count + 1)]
        stds = [
            scale * _WHOLE_LOSS * (2 * k - 1) / counts[knob] ** 2
            if knob in shrinking
            else scale * _OTHER_LOSS
            for knob, k in self._columns
        ]
        shrinks = [knob in shrinking for knob, _ in self._columns]
        self._mean = np.array([0.0, *np.where(shrinks, np.array(stds) / 2, 0)])
        self._covariance = np.diag(np.array([scale, *stds]) ** 2)
        self._interaction = scale * _INTERACTION

    def learn(self, trials: Sequence[Choices], losses: Sequence[float], noise: float) -> None:
        """Condition on the losses of some trials. `noise` is the std of any one run."""
        rows = self._rows(trials)
        shared = self._covariance @ rows.T
        errors = (noise**2 + self._interaction**2) * np.eye(len(rows))
        gain = np.linalg.solve(rows @ shared + errors, shared.T).T
        self._mean = self._mean + gain @ (np.array(losses) - rows @ self._mean)
        self._covariance = self._covariance - gain @ shared.T

    def against(self, configurations: Sequence[Choices], other: Choices) -> Normal:
        """What each configuration loses against `other`."""
        gaps = self._rows(configurations) - self._rows([other])
        variances = ((gaps @ self._covariance) * gaps).sum(axis=1)
        return Normal(gaps @ self._mean, np.sqrt(np.maximum(variances, 0) + self._interaction**2))

    def _rows(self, configurations: Sequence[Choices]) -> Array:
        rows = [[1, *(it.get(knob, 0) >= k for knob, k in self._columns)] for it in configurations]
        return np.array(rows, np.float64)
