"""Predicting the epoch time of a configuration from those that were measured."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sweeper.core.knobs import Knob, KnobValues

_NOISE = 0.15  # all spreads are of the logarithm
_NUMBER_SPREAD = 0.4
_NAME_SPREAD = 0.5
_GUESS_POWER, _GUESS_SPREAD = 0.8, 0.15  # fixed costs make time grow slower than work


@dataclass(frozen=True)
class Prediction:
    value: float
    spread: float  # of its logarithm


class TimeModel:
    """Bayesian regression of log time on the knobs, starting from the task's own guess."""

    def __init__(
        self,
        knobs: Mapping[str, Knob],
        measured: Sequence[tuple[KnobValues, float]],
        guess: Callable[[KnobValues], float],
    ) -> None:
        self._guess = guess
        costly = [knob for knob in knobs.values() if knob.cost != "none"]
        self._numbers = [knob.name for knob in costly if knob.is_number]
        self._names = [
            (knob.name, value)
            for knob in costly
            if not knob.is_number
            for value in dict.fromkeys(values[knob.name] for values, _ in measured)
        ]
        self._name_knobs = sum(not knob.is_number for knob in costly)
        spreads = np.array(
            [1e3, _GUESS_SPREAD]
            + [_NUMBER_SPREAD] * len(self._numbers)
            + [_NAME_SPREAD] * len(self._names)
        )
        prior = np.zeros(len(spreads))
        prior[1] = _GUESS_POWER
        rows = np.array([self._features(values) for values, _ in measured])
        targets = np.log([cost for _, cost in measured])
        self._covariance = np.linalg.inv(np.diag(spreads**-2) + rows.T @ rows / _NOISE**2)
        self._weights = prior + self._covariance @ rows.T @ (targets - rows @ prior) / _NOISE**2

    def predict(self, values: KnobValues) -> Prediction:
        row = np.array(self._features(values))
        unseen = self._name_knobs - sum(values[name] == value for name, value in self._names)
        variance = max(0.0, row @ self._covariance @ row) + unseen * _NAME_SPREAD**2
        return Prediction(math.exp(min(row @ self._weights, 100)), math.sqrt(variance))

    def _features(self, values: KnobValues) -> list[float]:
        return [
            1.0,
            math.log(self._guess(values)),
            *(math.asinh(float(values[name])) for name in self._numbers),
            *(float(values[name] == value) for name, value in self._names),
        ]


def needs_at_least(values: KnobValues, other: KnobValues, knobs: Mapping[str, Knob]) -> bool:
    """Whether `values` is certain to need as much memory as `other`."""
    return all(
        float(values[name]) >= float(other[name])
        if knob.cost == "grows"
        else knob.cost == "none" or values[name] == other[name]
        for name, knob in knobs.items()
    )
