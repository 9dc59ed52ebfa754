"""What the search needs to know of a task."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sweeper.config.knobs import Knob, KnobValue, KnobValues
from sweeper.config.ranks import ranks_of


@dataclass(frozen=True)
class Rules:
    knobs: Mapping[str, Knob]
    # A point of the space as it would be trained, or None if it cannot be.
    canonicalise: Callable[[KnobValues], KnobValues | None] = lambda values: values
    relative_cost: Callable[[KnobValues], float] = lambda _: 1.0
    listed: Sequence[KnobValues] | None = None  # if only these points of the space exist

    @cached_property
    def learning(self) -> list[str]:
        return [name for name, knob in self.knobs.items() if not knob.speed_only]

    def log_time_guess(self, values: KnobValues) -> float:
        return math.log(self.relative_cost(values) / ranks_of(values))

    def training_of(self, values: KnobValues) -> tuple[KnobValue, ...]:
        """Equal for configurations that give the same weights."""
        return tuple(map(values.__getitem__, self.learning))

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
