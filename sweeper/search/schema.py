"""What the search needs to know of a task."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sweeper.config.knobs import Knob, KnobValue, KnobValues
from sweeper.config.ranks import ranks_of
from sweeper.state.trial import Trial


@dataclass(frozen=True)
class KnobSchema:
    """A task's knobs, which of their combinations can be trained, and its guess at their cost."""

    knobs: Mapping[str, Knob]
    # A point of the space as it would be trained, or None if it cannot be.
    canonicalise: Callable[[KnobValues], KnobValues | None] = lambda values: values
    relative_cost: Callable[[KnobValues], float] = lambda _: 1.0
    listed: Sequence[KnobValues] | None = None  # if only these points of the space exist

    @cached_property
    def learning(self) -> list[str]:
        """The knobs that can change the weights."""
        return [name for name, knob in self.knobs.items() if not knob.speed_only]

    def log_time_guess(self, values: KnobValues) -> float:
        return math.log(self.relative_cost(values) / ranks_of(values))

    def training_of(self, values: KnobValues) -> tuple[KnobValue, ...]:
        """The learning knobs' values. Configurations that share them are *loader variants*."""
        return tuple(map(values.__getitem__, self.learning))

    def loader_variants(self, trials: Sequence[Trial]) -> dict[object, list[Trial]]:
        """The trials by `training_of`: each group differs only in speed knobs."""
        groups = defaultdict[object, list[Trial]](list)
        for trial in trials:
            groups[self.training_of(trial.knobs)].append(trial)
        return groups

    def speed_of(self, values: KnobValues) -> KnobValues:
        return {name: values[name] for name, knob in self.knobs.items() if knob.speed_only}

    def is_no_smaller(self, values: KnobValues, other: KnobValues) -> bool:
        """Whether, speed knobs apart, `values` is certain to need as much as `other`."""
        return all(
            float(values[name]) >= float(other[name])
            if (cost := self.knobs[name].cost) == "grows"
            else cost == "none" or values[name] == other[name]
            for name in self.learning
        )
