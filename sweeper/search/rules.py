"""What the search needs to know of a task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sweeper.core.knobs import Knob, KnobValue, KnobValues, identity


@dataclass(frozen=True)
class Rules:
    knobs: Mapping[str, Knob]
    # A point of the space as it would be trained, or None if it cannot be.
    settle: Callable[[KnobValues], KnobValues | None] = lambda values: values
    relative_cost: Callable[[KnobValues], float] = lambda _: 1.0

    def training_of(self, values: KnobValues) -> frozenset[tuple[str, KnobValue]]:
        """Equal for configurations that give the same weights."""
        return identity(
            {name: it for name, it in values.items() if not self.knobs[name].speed_only}
        )
