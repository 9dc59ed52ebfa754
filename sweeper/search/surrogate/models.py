"""The surrogates: Gaussian processes for epoch time, final score and feasibility.

Epoch time, from the task's guess g at the work of a configuration x:

    log time = c + 0.8 · log g(x) + linear(x) + rbf(x) + noise of the run

Score, as in freeze-thaw Bayesian optimisation one model of whole learning curves. The stage
s = log(epoch) / log(last epoch) runs from 0 to 1, and x includes the log epoch time t:

    score = a + b · s                                      the curve that all runs share
          + (1 + s) / 2 · (rbf(x) + linear(x) + run)       a lead, which widens with training
          + W(s; x) + W(s; run)                            Brownian drift: slow starters
          + noise of the epoch

with a prior mean that rises with t. It learns only from epochs that were validated.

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
    Normal,
    Points,
    Term,
)

UNTRIED = 2**40  # run numbers from here on belong to no trial
_GUESS_POWER = 0.8  # fixed costs make time grow slower than work
_FAN_OUT = 1.0
_WORK_PAYS = 0.5  # until trials show otherwise, a slower configuration is expected to score more
_LEAST_SCALE = 0.2  # of the mean score: that the first trials score alike says little of the rest


def _fanned(first: Array, second: Array) -> Array:
    """A lead after the first epoch widens as training goes on."""
    return (1 + _FAN_OUT * first) / (1 + _FAN_OUT) ** 2 * (1 + _FAN_OUT * second)


# In units of the variance of the scores seen. `np.minimum` is the kernel of Brownian motion.
_SCORE_TERMS = (
    Term("constant", 1.0, spread=0.1, over_stages=lambda first, second: 1 + first * second),
    Term("rbf", 1.0, over_stages=_fanned),
    Term("linear", 0.1, over_stages=_fanned),
    Term("rbf", 0.3, over_stages=np.minimum),
    Term("same_run", 0.3, over_stages=_fanned),
    Term("same_run", 0.1, over_stages=np.minimum),
    Term("same_run", 0.03, spread=1.5, over_stages=np.equal),
)
# Of the logarithm of time.
_TIME_TERMS = (
    Term("constant", 1.0, spread=0.1),
    Term("linear", 0.3),
    Term("rbf", 0.2),
    Term("same_run", 0.01, spread=1.5),
)
_CONSTRAINT_TERMS = (
    Term("rbf", 1.0),
    Term("constant", 1.0),
    Term("linear", 1.0),
    Term("same_run", 0.05, spread=1.5),
)


class TimeModel:
    """Log epoch time, starting from the task's own guess at the work."""

    def __init__(self, groups: Indices) -> None:
        self._process = GaussianProcess(_TIME_TERMS, groups)

    def learn(
        self, rows: Array, runs: Indices, log_guesses: Array, log_times: Array, errors: Array
    ) -> None:
        unexplained = log_times - _GUESS_POWER * log_guesses
        self._centre = unexplained.mean()
        points = Points(rows, runs, np.ones(len(rows)))
        self._process.observe(points, unexplained - self._centre, errors**2)

    def predict(self, rows: Array, runs: Indices, log_guesses: Array) -> Normal:
        found = self._process.predict(Points(rows, runs, np.ones(len(rows))))
        return Normal(found.mean + self._centre + _GUESS_POWER * log_guesses, found.spread)


class ScoreModel:
    """The score after the last epoch, from the knobs and from the curve so far.

    The last column of a row is its log epoch time.
    """

    def __init__(self, groups: Indices, epochs: int) -> None:
        self._process, self._epochs = GaussianProcess(_SCORE_TERMS, groups), epochs

    def learn(
        self, rows: Array, runs: Indices, curves: Sequence[Mapping[int, float]], luck: float
    ) -> None:
        """A curve holds the scores of the validated epochs, by epoch number and in order.

        `luck` is the deviation of a score that comes from the validation samples alone.
        """
        # Three points tell most of a curve, and the model's cost is cubic in their number.
        seen = [
            (index, epoch, curve[epoch])
            for index, curve in enumerate(curves)
            for epoch in sorted({min(curve), *list(curve)[-2:]})
        ]
        indices, epochs, scores = map(np.array, zip(*seen, strict=True))
        self._centre, self._luck = float(scores.mean()), luck
        self._scale = max(float(scores.std()), luck, _LEAST_SCALE * abs(self._centre)) or 1.0
        points = self._points(rows[indices], runs[indices], epochs)
        self._process.observe(
            points,
            (scores - self._centre) / self._scale - _WORK_PAYS * points.rows[:, -1],
            noise=(luck / self._scale) ** 2,
        )

    def assume(self, rows: Array, runs: Indices) -> None:
        self._process.assume(self._points(rows, runs))

    def predict(self, rows: Array, runs: Indices) -> Normal:
        return self._unscaled(self._process.predict(self._points(rows, runs)), rows)

    def preview(self, rows: Array, runs: Indices, epochs: Indices) -> tuple[Normal, Array]:
        """The prediction, and how far it may move once the run has reached `epochs`."""
        final, sooner = self._points(rows, runs), self._points(rows, runs, epochs)
        found, news = self._process.preview(final, sooner)
        # A lead that the validation samples cannot show is no gain.
        shown = found.spread**2 / np.hypot(found.spread, self._luck / self._scale)
        return self._unscaled(Normal(found.mean, shown), rows), self._scale * np.minimum(
            news, shown
        )

    def _unscaled(self, found: Normal, rows: Array) -> Normal:
        mean = found.mean + _WORK_PAYS * rows[:, -1]
        return Normal(self._centre + self._scale * mean, self._scale * found.spread)

    def _points(self, rows: Array, runs: Indices, epochs: Indices | None = None) -> Points:
        if epochs is None or self._epochs == 1:
            return Points(rows, runs, np.ones(len(rows)))
        stages = np.where(epochs == self._epochs, 1.0, np.log(epochs) / math.log(self._epochs))
        return Points(rows, runs, stages)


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
                beyond = met.mean() + met.std() * trend.predict(Points.apart(known, UNTRIED)).mean
                values = np.where(is_met, values, np.maximum(values, beyond))
            self._learnt.append(
                (self._observed(name, known, values), -values.mean() / values.std())
            )

    def chance(self, rows: Array) -> Array:
        chance = np.ones(len(rows))
        for process, zero in self._learnt:
            found = process.predict(Points.apart(rows, UNTRIED))
            chance *= ndtr((zero - found.mean) / found.spread)
        return chance

    def _observed(self, name: str, rows: Array, values: Array) -> GaussianProcess:
        process = self._processes.setdefault(name, GaussianProcess(_CONSTRAINT_TERMS, self._groups))
        process.observe(Points.apart(rows), (values - values.mean()) / values.std())
        return process
