"""What one knob does in trials that differ in many, with the others allowed for.

A linear model with a free term for each of the knob's values. The other knobs' terms are shrunk
towards zero, since there are often more of them than trials. How hard is averaged over, so where
the trials cannot tell two knobs apart the interval grows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sweeper.config.knobs import KnobValues
from sweeper.report.effects.levels import Level, are_ordered, place_of
from sweeper.report.statistics.intervals import t_quantile

Array = NDArray[np.float64]

LEAST_TRIALS = 2  # with a value
_LEAST_FREEDOM = 4
_SHRINKAGES = np.logspace(-3, 1, 9)  # the noise's variance over that of another knob's term
_BEND = 0.5  # how far an ordered knob's values may stray from its trend


@dataclass(frozen=True)
class KnobSample:
    """A configuration and the score or log time that it gave."""

    knobs: KnobValues
    value: float


class Design:
    """The design matrix of some samples, with each knob's values as places among its levels."""

    def __init__(self, samples: Sequence[KnobSample], levels: Mapping[str, list[Level]]) -> None:
        self.values = np.array([it.value for it in samples])
        self.levels = levels
        self.places: dict[str, NDArray[np.intp]] = {}
        self.terms: dict[str, Array] = {}
        for name, own in levels.items():
            places = np.array([place_of(it.knobs[name], own) for it in samples], np.intp)
            terms = (places[:, None] == np.unique(places)).astype(float)
            if are_ordered(own) and len(own) > 2:
                terms = np.column_stack([_BEND * terms, 2 * places / (len(own) - 1)])
            self.places[name], self.terms[name] = places, terms


class Regression:
    """A Bayesian ridge regression in which one knob's terms are left unshrunk."""

    def __init__(self, design: Design, knob: str) -> None:
        self._design, self._knob, self._places = design, knob, design.places[knob]
        self._present = [int(place) for place in np.unique(self._places)]
        self._freedom = len(self._places) - len(self._present)
        if self._freedom >= _LEAST_FREEDOM:
            self._fit()

    def count(self, place: int) -> int:
        """How many samples have the level at this place."""
        return int((self._places == place).sum())

    def confounders(self, one: int, other: int) -> list[str]:
        """Knobs that changed whenever this one did, and never so by themselves."""
        found = []
        for name, places in self._design.places.items():
            by_level = {it: set(places[self._places == it].tolist()) for it in self._present}
            before, after = by_level[one], by_level[other]
            changed_alone = any(it & before and it & after for it in by_level.values())
            if name != self._knob and not changed_alone:
                found.append(name)
        return found

    def difference(self, one: int, other: int) -> tuple[float, float] | None:
        """The change from `one` to `other` and its interval's half-width, given enough samples."""
        if self._freedom < _LEAST_FREEDOM or min(self.count(one), self.count(other)) < LEAST_TRIALS:
            return None
        contrast = np.array([(it == other) - (it == one) for it in self._present], float)
        centres = self._means @ contrast
        centre = float(self._weights @ centres)
        variances = self._covariances @ contrast @ contrast + (centres - centre) ** 2
        return centre, t_quantile(self._freedom) * math.sqrt(self._weights @ variances)

    def _fit(self) -> None:
        design, free = self._design, len(self._present)
        others = [terms for name, terms in design.terms.items() if name != self._knob]
        terms = np.column_stack([self._places[:, None] == self._present, *others]).astype(float)
        values = design.values - design.values.mean()
        gram, products = terms.T @ terms, terms.T @ values
        is_shrunk = np.arange(len(gram)) >= free
        means, covariances, log_evidence = [], [], []
        for shrinkage in _SHRINKAGES:
            precision = gram + np.diag(shrinkage * is_shrunk)
            inverse = np.linalg.inv(precision)
            mean = inverse @ products
            squares = max(float(values @ values - mean @ products), 1e-300)
            means.append(mean[:free])
            covariances.append(squares / self._freedom * inverse[:free, :free])
            log_evidence.append(
                is_shrunk.sum() * math.log(shrinkage)
                - np.linalg.slogdet(precision).logabsdet
                - self._freedom * math.log(squares)
            )
        weights = np.exp((np.array(log_evidence) - max(log_evidence)) / 2)
        self._means, self._covariances = np.array(means), np.array(covariances)
        self._weights = weights / weights.sum()
