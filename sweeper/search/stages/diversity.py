"""Caps that keep the race from spending its trials on one configuration.

A continuous learning rate never runs out, and cheap trials have the best gain per second. Without
caps the race would train the smallest model again and again.

- A *family* is the trials that differ only in learning rate or batch size. It gets three trials,
  or a twentieth of all that were trained if that is more.
- A *size* is one setting of the knobs that cost time, such as a backbone, an input size and a
  number of frames. It gets two finished trials, or a third of all finished ones if that is more.
"""

import math
from collections import Counter
from collections.abc import Callable

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.space import grid_values
from sweeper.config.variation import is_tuning_knob
from sweeper.search.schema import KnobSchema
from sweeper.state.sweep import SweepState

_FAMILY_TRIALS, _FAMILY_SHARE = 3, 0.05
_SIZE_TRIALS, _SIZE_SHARE = 2, 1 / 3
_COSTLY_SPAN = math.log(1.5)  # of the task's guess at the time, over one knob's values

_Key = tuple[KnobValue, ...]


class DiversityCaps:
    """Counts trials by family and by size."""

    def __init__(self, state: SweepState, schema: KnobSchema) -> None:
        domains = state.spec.space.domains
        self._family_knobs = [name for name in schema.learning if not is_tuning_knob(name)]
        swept = [name for name in self._family_knobs if domains[name].size > 1]
        # A command does not say which of its knobs cost time, so any of them may.
        self._size_knobs = [name for name in swept if _is_costly(state, schema, name)] or [
            name for name in swept if schema.knobs[name].cost != "none"
        ]

    def counter(self, state: SweepState) -> Callable[[KnobValues, bool], int]:
        """A function of a configuration and whether it has begun training: the caps it would break.

        A trial that has begun already counts towards its family.
        """
        training = state.training_trials
        own = [trial for trial in state.trials if trial.curve_from is None and not trial.has_failed]
        begun = [trial for trial in own if trial.curve or trial.number in training]
        finishing = [it for it in begun if it.status == "complete" or it.number in training]
        most_in_family = max(_FAMILY_TRIALS, _FAMILY_SHARE * len(begun))
        most_of_size = max(_SIZE_TRIALS, _SIZE_SHARE * (len(finishing) + 1))
        families = Counter(self._family(trial.knobs) for trial in begun)
        sizes = Counter(self._size(trial.knobs) for trial in finishing)
        full_families = {key for key, count in families.items() if count + 1 > most_in_family}
        full_sizes = {key for key, count in sizes.items() if count + 1 > most_of_size}

        def caps_broken(knobs: KnobValues, has_begun: bool) -> int:
            in_family = not has_begun and full_families and self._family(knobs) in full_families
            return bool(in_family) + bool(full_sizes and self._size(knobs) in full_sizes)

        return caps_broken

    def _family(self, knobs: KnobValues) -> _Key:
        return tuple(map(knobs.__getitem__, self._family_knobs))

    def _size(self, knobs: KnobValues) -> _Key:
        return tuple(map(knobs.__getitem__, self._size_knobs))


def _is_costly(state: SweepState, schema: KnobSchema, name: str) -> bool:
    if schema.knobs[name].cost != "varies":
        return schema.knobs[name].cost == "grows"
    values = grid_values(state.spec.space.domains[name])
    variants = (schema.canonicalise(state.spec.baseline | {name: value}) for value in values)
    guesses = [math.log(schema.relative_cost(knobs)) for knobs in variants if knobs is not None]
    return max(guesses, default=0) - min(guesses, default=0) >= _COSTLY_SPAN
