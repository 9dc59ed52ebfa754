"""What each step of the walk loses, by Bayesian linear regression on the walk's finished trials.

    merit(trial) = start - sum(increments that the trial takes) + noise

A knob's steps are put in order of speed, and each takes the increments of those before it and one
of its own. So a step that was never trained gets an estimate from its neighbours, and every
combination sharpens the estimates of its parts. Of `n` steps, increment `k` has the prior
`N(s / 2, s²)` with `s ∝ (k² - (k - 1)²) / n²`: the first cut into a knob usually costs least.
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
    def __init__(self, counts: Mapping[str, int], shrinking: set[str], scale: float) -> None:
        """`counts` holds each knob's number of steps, and `scale` the start's lead over chance."""
        self._columns = [(knob, k) for knob, count in counts.items() for k in range(1, count + 1)]
        spreads = [
            scale * _WHOLE_LOSS * (2 * k - 1) / counts[knob] ** 2
            if knob in shrinking
            else scale * _OTHER_LOSS
            for knob, k in self._columns
        ]
        means = [
            spread / 2 if knob in shrinking else 0.0
            for (knob, _), spread in zip(self._columns, spreads, strict=True)
        ]
        # The first coefficient is the start's own error.
        self._mean = np.array([0.0, *means])
        self._covariance = np.diag(np.array([scale, *spreads]) ** 2)
        self._interaction = scale * _INTERACTION

    def learn(self, trials: Sequence[Choices], losses: Sequence[float], noise: float) -> None:
        """`losses` are against the start's one run, and `noise` is the deviation of any one run."""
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
        return np.array(
            [[1, *(it.get(knob, 0) >= k for knob, k in self._columns)] for it in configurations],
            np.float64,
        )
