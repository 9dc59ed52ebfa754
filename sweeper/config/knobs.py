"""A knob is one setting of a training job."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from sweeper.base.errors import BadInputError, unknown_name

KnobValue = bool | int | float | str
KnobValues = dict[str, KnobValue]

_SWITCHES = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(
    ("false", "off", "no", "0"), False
)
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Knob:
    """One setting that a sweep can vary. It has the type of its default."""

    name: str
    default: KnobValue
    help: str
    choices: tuple[str, ...] = ()  # the only names allowed; empty allows any
    minimum: float = -math.inf
    maximum: float = math.inf
    # True if the knob cannot change the trained weights, so that no epochs are spent on it.
    speed_only: bool = False
    # "grows": a larger value never needs less memory. "none": no effect on time or memory.
    cost: Literal["grows", "varies", "none"] = "varies"
    # For a knob that was added later: what the sweeps and configs from before it trained with.
    formerly: KnobValue | None = None

    @property
    def is_number(self) -> bool:
        return not isinstance(self.default, bool | str)

    def parse(self, text: str) -> KnobValue:
        if isinstance(self.default, bool):
            return parse_switch(text, self.name)
        if isinstance(self.default, int):
            return parse_integer(text, self.name, self.minimum, self.maximum)
        if isinstance(self.default, float):
            return parse_number(text, self.name, self.minimum, self.maximum)
        if not self.choices:
            return text
        for choice in self.choices:
            if choice.lower() == text.lower():
                return choice
        raise unknown_name(self.name, text, self.choices)


def parse_switch(text: str, name: str) -> bool:
    """True or false as people type it. `name` is for the error."""
    if text.lower() not in _SWITCHES:
        raise BadInputError(f"{name} must be true or false, not {text!r}.")
    return _SWITCHES[text.lower()]


def parse_number(
    text: str, name: str, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """A finite number within bounds. `name` is for the error."""
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        hint = " Write decimals with a point, and a list in [brackets]." if "," in text else ""
        raise BadInputError(f"{name} must be a number, not {text!r}.{hint}")
    if number < minimum:
        raise BadInputError(f"{name} must be at least {minimum:.10g}, not {text}.")
    if number > maximum:
        raise BadInputError(f"{name} must be at most {maximum:.10g}, not {text}.")
    return number


def parse_integer(
    text: str, name: str, minimum: float = -math.inf, maximum: float = math.inf
) -> int:
    """A whole number within bounds, which may be written as `1e3`."""
    number = parse_number(text, name, max(minimum, -(2**53)), min(maximum, 2**53))
    if not number.is_integer():
        raise BadInputError(f"{name} must be a whole number, not {text}.")
    return int(number)


def format_value(value: KnobValue) -> str:
    """The value as `--set` takes it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def format_knobs(values: Mapping[str, KnobValue], names: Iterable[str] | None = None) -> str:
    """`name=value` for the `names` given, or else for all."""
    return " ".join(
        f"{name}={format_value(values[name])}" for name in (values if names is None else names)
    )


def identity(values: Mapping[str, KnobValue]) -> frozenset[tuple[str, KnobValue]]:
    """A hashable key that is equal for equal configurations."""
    return frozenset(values.items())
