"""The surrogates: Gaussian processes for epoch time, final score and feasibility.

Epoch time, from the task's guess g at the work of a configuration x:

    log time = c + 0.8 · log g(x) + linear(x) + rbf(x) + noise of the run

Score, as in freeze-thaw Bayesian optimisation one model of whole learning curves. The progress
s = log(epoch) / log(last epoch) runs from 0 to 1, and x includes the log epoch time t:

    score = a + b · s                                      the curve that all runs share
          + (1 + s) / 2 · (rbf(x) + linear(x) + run)       a lead, which widens with training
          + W(s; x) + W(s; run)                            Brownian drift: slow starters
          + noise of the epoch

with a prior mean that rises with t, and W of covariance min(s, s'). It learns only from epochs
that were validated. Acquisition is given its std as std² / √(std² + validation noise²).

Feasibility is the product, over the constraints c, of P(c(x) ≤ 0).
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtr

from sweeper.search.surrogate.gaussian_process import (
    Array,
    GaussianProcess,
    Indices,
    Inputs,
    Normal,
    Term,
)

UNTRIED = 2**40  # run numbers from here on belong to no trial
_GUESS_POWER = 0.8  # fixed costs make time grow slower than work
_TIME_SLOPE = 0.5  # until trials show otherwise, a slower configuration is expected to score more
_LEAST_SCALE = 0.2  # of the mean score: that the first trials score alike says little of the rest


def _widening(first: Array, second: Array) -> Array:
    """A lead after the first epoch widens as training goes on."""
    return (1 + first) / 4 * (1 + second)


# In units of the variance of the scores seen. `np.minimum` is the kernel of Brownian motion.
_SCORE_TERMS = (
    Term("constant", 1.0, std=0.1, over_progress=lambda first, second: 1 + first * second),
    Term("rbf", 1.0, over_progress=_widening),
    Term("linear", 0.1, over_progress=_widening),
    Term("rbf", 0.3, over_progress=np.minimum),
    Term("same_run", 0.3, over_progress=_widening),
    Term("same_run", 0.1, over_progress=np.minimum),
    Term("same_run", 0.03, std=1.5, over_progress=np.equal),
)
# Of the logarithm of time.
_TIME_TERMS = (
    Term("constant", 1.0, std=0.1),
    Term("linear", 0.3),
    Term("rbf", 0.2),
    Term("same_run", 0.01, std=1.5),
)
_CONSTRAINT_TERMS = (
    Term("rbf", 1.0),
    Term("constant", 1.0),
    Term("linear", 1.0),
    Term("same_run", 0.05, std=1.5),
)


class TimeModel:
    """Log epoch time, starting from the task's own guess at the work."""

    def __init__(self, groups: Indices) -> None:
        self._process = GaussianProcess(_TIME_TERMS, groups)

    def learn(
        self, rows: Array, runs: Indices, log_guesses: Array, log_times: Array, errors: Array
    ) -> None:
        """Fit to measured log times, each with its std in `errors`."""
        unexplained = log_times - _GUESS_POWER * log_guesses
        self._centre = unexplained.mean()
        inputs = Inputs(rows, runs, np.ones(len(rows)))
        self._process.observe(inputs, unexplained - self._centre, errors**2)

    def predict(self, rows: Array, runs: Indices, log_guesses: Array) -> Normal:
        found = self._process.predict(Inputs(rows, runs, np.ones(len(rows))))
        return Normal(found.mean + self._centre + _GUESS_POWER * log_guesses, found.std)


class ScoreModel:
    """The score after the last epoch, from the knobs and from the curve so far.

    The last column of a row is its log epoch time.
    """

    def __init__(self, groups: Indices, epochs: int) -> None:
        self._process, self._epochs = GaussianProcess(_SCORE_TERMS, groups), epochs

    def learn(
        self, rows: Array, runs: Indices, curves: Sequence[Mapping[int, float]], noise: float
    ) -> None:
        """Fit to curves, each the scores of the validated epochs by epoch number and in order.

        `noise` is the std of a score that comes from the validation samples alone.
        """
        # Three points tell most of a curve, and the model's cost is cubic in their number.
        seen = [
            (index, epoch, curve[epoch])
            for index, curve in enumerate(curves)
            for epoch in sorted({min(curve), *list(curve)[-2:]})
        ]
        indices, epochs, scores = map(np.array, zip(*seen, strict=True))
        self._centre, self._noise = float(scores.mean()), noise
        self._scale = max(float(scores.std()), noise, _LEAST_SCALE * abs(self._centre)) or 1.0
        inputs = self._inputs(rows[indices], runs[indices], epochs)
        targets = (scores - self._centre) / self._scale - _TIME_SLOPE * inputs.rows[:, -1]
        self._process.observe(inputs, targets, noise=(noise / self._scale) ** 2)

    def assume(self, rows: Array, runs: Indices) -> None:
        self._process.assume(self._inputs(rows, runs))

    def predict(self, rows: Array, runs: Indices) -> Normal:
        return self._unscaled(self._process.predict(self._inputs(rows, runs)), rows)

    def preview(self, rows: Array, runs: Indices, epochs: Indices) -> tuple[Normal, Array]:
        """The posterior, and the std of its mean's shift once each run has reached `epochs`."""
        final, sooner = self._inputs(rows, runs), self._inputs(rows, runs, epochs)
        found, shift = self._process.preview(final, sooner)
        # A lead that the validation samples cannot show is no gain.
        shown = found.std**2 / np.hypot(found.std, self._noise / self._scale)
        score = self._unscaled(Normal(found.mean, shown), rows)
        return score, self._scale * np.minimum(shift, shown)

    def _unscaled(self, found: Normal, rows: Array) -> Normal:
        mean = found.mean + _TIME_SLOPE * rows[:, -1]
        return Normal(self._centre + self._scale * mean, self._scale * found.std)

    def _inputs(self, rows: Array, runs: Indices, epochs: Indices | None = None) -> Inputs:
        if epochs is None or self._epochs == 1:
            return Inputs(rows, runs, np.ones(len(rows)))
        progress = np.where(epochs == self._epochs, 1.0, np.log(epochs) / math.log(self._epochs))
        return Inputs(rows, runs, progress)


class ConstraintModel:
    """The chance that a configuration keeps every constraint at or below zero."""

    def __init__(self, groups: Indices) -> None:
        self._groups = groups
        self._processes: dict[str, GaussianProcess] = {}
        self._learnt: list[tuple[GaussianProcess, float]] = []  # each with the level of zero

    def learn(self, rows: Array, constraints: Sequence[Mapping[str, float]]) -> None:
        self._learnt = []
        for name in sorted({name for found in constraints for name in found}):
            has_it = np.array([name in found for found in constraints])
            known, values = rows[has_it], np.array([it[name] for it in constraints if name in it])
            is_met = values <= 0
            if values.min() == values.max():
                continue
            if 1 < is_met.sum() < len(values) and np.ptp(values[is_met]):
                # A trial stopped at a limit shows only that it would have gone beyond.
                met = values[is_met]
                trend = self._observed(f"{name} where met", known[is_met], met)
                beyond = met.mean() + met.std() * trend.predict(Inputs.final(known, UNTRIED)).mean
                values = np.where(is_met, values, np.maximum(values, beyond))
            zero = -values.mean() / values.std()
            self._learnt.append((self._observed(name, known, values), zero))

    def chance(self, rows: Array) -> Array:
        chance = np.ones(len(rows))
        for process, zero in self._learnt:
            found = process.predict(Inputs.final(rows, UNTRIED))
            chance *= ndtr((zero - found.mean) / found.std)
        return chance

    def _observed(self, name: str, rows: Array, values: Array) -> GaussianProcess:
        process = self._processes.setdefault(name, GaussianProcess(_CONSTRAINT_TERMS, self._groups))
        process.observe(Inputs.final(rows), (values - values.mean()) / values.std())
        return process
