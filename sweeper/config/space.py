"""The values a sweep may give each knob."""

import itertools
import math
import random
from collections.abc import Iterator

from sweeper.base.errors import BadInputError
from sweeper.base.record import Record
from sweeper.base.yaml_tree import YamlNode
from sweeper.config.knobs import (
    Knob,
    KnobValue,
    KnobValues,
    format_value,
    parse_number,
    parse_switch,
)

RANGE_KEYS = ("low", "high", "log", "step")
_MOST_STEPS = 1000
_NEAR = 0.2  # of a range
_GRID_STEPS = 5


class Choice(Record):
    """One of a few values, numbers in rising order. A single value fixes the knob."""

    values: tuple[KnobValue, ...]

    def __contains__(self, value: KnobValue) -> bool:
        return value in self.values

    def __str__(self) -> str:
        listed = ", ".join(map(format_value, self.values))
        return listed if len(self.values) == 1 else f"[{listed}]"

    @property
    def size(self) -> float:
        return len(self.values)

    def draw(self, rng: random.Random) -> KnobValue:
        return rng.choice(self.values)

    def near(self, value: KnobValue, rng: random.Random) -> KnobValue:
        if not self.is_ordered:
            return self.draw(rng)
        index = self.values.index(value)
        return rng.choice(self.values[max(0, index - 1) : index + 2])

    @property
    def is_ordered(self) -> bool:
        return not isinstance(self.values[0], bool | str)


class Range(Record):
    """Any number from `low` to `high`, both included; a whole one if they are."""

    low: int | float
    high: int | float
    log: bool = False

    def __contains__(self, value: KnobValue) -> bool:
        return not isinstance(value, str) and self.low <= value <= self.high

    def __str__(self) -> str:
        return f"{{low: {self.low:g}, high: {self.high:g}{', log: true' if self.log else ''}}}"

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int)

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.is_whole else math.inf

    @property
    def middle(self) -> KnobValue:
        return self.at(0.5)

    def at(self, share: float) -> int | float:
        """The value that lies this far from `low` to `high`."""
        low, high = self.low, self.high
        return self.tidy(low * (high / low) ** share if self.log else low + share * self._width)

    def draw(self, rng: random.Random) -> KnobValue:
        margin = 0.5 if self.is_whole else 0  # or rounding would halve the chance of each end
        low, high = self.low - margin, self.high + margin
        if self.log:
            return self.tidy(math.exp(rng.uniform(math.log(low), math.log(high))))
        return self.tidy(rng.uniform(low, high))

    def near(self, value: KnobValue, rng: random.Random) -> KnobValue:
        step = rng.gauss(0, _NEAR)
        if self.log:
            return self.tidy(float(value) * (self.high / self.low) ** step)
        return self.tidy(float(value) + step * self._width)

    def tidy(self, number: float) -> int | float:
        """The nearest value in range that is short enough to retype exactly."""
        digits = 3 + max(
            0, math.floor(math.log10(max(abs(self.high), abs(self.low)) / self._width))
        )
        rounded = round(number) if self.is_whole else float(f"{number:.{digits}g}")
        return min(max(rounded, self.low), self.high)

    @property
    def _width(self) -> float:
        return self.high - self.low


Domain = Choice | Range


class Space(Record):
    """A domain for every knob of a task."""

    domains: dict[str, Domain]

    @property
    def swept(self) -> list[str]:
        return [name for name, domain in self.domains.items() if domain.size > 1]

    @property
    def size(self) -> float:
        return math.prod(float(domain.size) for domain in self.domains.values())

    def holds(self, values: KnobValues) -> bool:
        return all(values[name] in domain for name, domain in self.domains.items())

    def draw(self, rng: random.Random) -> KnobValues:
        return {name: domain.draw(rng) for name, domain in self.domains.items()}

    def near(self, values: KnobValues, rng: random.Random) -> KnobValues:
        """`values` with up to four knobs moved a little."""
        moved = rng.sample(self.swept, min(rng.randint(1, 4), len(self.swept)))
        return values | {name: self.domains[name].near(values[name], rng) for name in moved}

    def sample(self, most: int, rng: random.Random) -> Iterator[KnobValues]:
        """Every configuration if there are at most `most`, else that many random ones."""
        if self.size > most:
            return (self.draw(rng) for _ in range(most))
        axes = [
            domain.values
            if isinstance(domain, Choice)
            else range(int(domain.low), int(domain.high) + 1)
            for domain in self.domains.values()
        ]
        return (dict(zip(self.domains, row, strict=True)) for row in itertools.product(*axes))


def fixed(value: KnobValue) -> Choice:
    """The domain of a knob that is not swept."""
    return Choice(values=(value,))


def parse_domain(knob: Knob, node: YamlNode) -> Domain:
    """Read a knob's domain: a list is a choice, `{low, high, log}` a range, a scalar fixed."""
    if isinstance(node.value, dict):
        return _parse_range(knob, node)
    if not isinstance(node.value, list):
        return fixed(node.parse(knob.parse))
    if not node.value:
        raise node.error(f"the list for {knob.name} is empty. Give at least one value.")
    values = list(dict.fromkeys(item.parse(knob.parse) for item in node.value))
    return Choice(values=tuple(sorted(values) if knob.is_number else values))


def _parse_range(knob: Knob, node: YamlNode) -> Domain:
    if not knob.is_number:
        raise node.error(f"{knob.name} is not a number, so it takes a list, not a range.")
    entries = node.mapping("range key", RANGE_KEYS)
    if "low" not in entries or "high" not in entries:
        raise node.error(f"the range for {knob.name} needs both `low` and `high`.")
    low, high = (entries[end].parse(knob.parse) for end in ("low", "high"))
    assert not isinstance(low, str) and not isinstance(high, str)
    log = "log" in entries and entries["log"].parse(lambda text: parse_switch(text, "log"))
    if low > high:
        raise node.error(f"the range for {knob.name} is empty: low {low:g} is above high {high:g}.")
    if log and low <= 0:
        raise node.error(f"the log range for {knob.name} needs a `low` above zero.")
    if "step" in entries:
        if log:
            raise node.error(f"the range for {knob.name} takes `step` or `log`, not both.")
        return entries["step"].parse(lambda text: _in_steps(knob, low, high, text))
    return fixed(low) if low == high else Range(low=low, high=high, log=log)


def _in_steps(knob: Knob, low: float, high: float, written: str) -> Choice:
    step = parse_number(written, "step")
    if step <= 0 or (high - low) / step > _MOST_STEPS:
        raise BadInputError(f"`step` must be above zero, and give at most {_MOST_STEPS:,} values.")
    count = math.floor((high - low) / step + 1e-9) + 1
    return Choice(values=tuple(knob.parse(f"{low + it * step:.12g}") for it in range(count)))


def grid_values(domain: Domain) -> tuple[KnobValue, ...]:
    """The values for a grid search. A range gives its ends and a few evenly between them."""
    if isinstance(domain, Choice):
        return domain.values
    return tuple(sorted({domain.at(step / (_GRID_STEPS - 1)) for step in range(_GRID_STEPS)}))
