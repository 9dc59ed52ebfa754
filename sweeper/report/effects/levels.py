"""A knob's values, as the groups of trials that are compared."""

from collections.abc import Iterable
from dataclasses import dataclass

from sweeper.config.knobs import KnobValue, format_value
from sweeper.config.space import Choice, Domain, Range

_MOST_LISTED = 8  # whole numbers of a range, each a group of its own
_PARTS = 3


@dataclass(frozen=True)
class Level:
    """One value, or the part of a range from `value` to `up_to`."""

    value: KnobValue
    up_to: float | None = None

    @property
    def label(self) -> str:
        ends = [self.value] if self.up_to is None else [self.value, self.up_to]
        return "\N{EN DASH}".join(map(format_value, ends))

    def holds(self, value: KnobValue) -> bool:
        if self.up_to is None:
            return value == self.value
        return float(self.value) <= float(value) <= self.up_to


def is_continuous(domain: Domain) -> bool:
    """Whether a domain is a range with too many values to compare one by one."""
    return isinstance(domain, Range) and domain.size > _MOST_LISTED


def levels_of(domain: Domain, also: Iterable[KnobValue]) -> list[Level]:
    """Levels that hold the whole domain and `also` these values, such as the baseline's."""
    if isinstance(domain, Choice):
        levels = [Level(value) for value in domain.values]
    elif is_continuous(domain):
        edges = [domain.at(part / _PARTS) for part in range(_PARTS + 1)]
        levels = [Level(edges[part], edges[part + 1]) for part in range(_PARTS)]
    else:
        levels = [Level(value) for value in range(int(domain.low), int(domain.high) + 1)]
    for value in also:
        if not any(level.holds(value) for level in levels):
            levels.append(Level(value))
    return sorted(levels, key=lambda it: it.value) if are_ordered(levels) else levels


def are_ordered(levels: Iterable[Level]) -> bool:
    """Whether the levels are numbers."""
    return not any(isinstance(level.value, bool | str) for level in levels)


def place_of(value: KnobValue, levels: list[Level]) -> int | None:
    """The index of the level that holds `value`. One on the edge of two goes to the first."""
    return next((at for at, level in enumerate(levels) if level.holds(value)), None)
