"""`{name}` in a command's arguments, environment and config file."""

import math
import re
from collections.abc import Iterator, Mapping

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import KnobValue

NAME = r"[A-Za-z_][\w.@/-]*"
# A number in proportion to another, as a warm-up is to the epochs: {floor(epochs*5/300)}.
_SCALED = re.compile(rf"(?:(floor|ceil)\()?({NAME})\*(\d+(?:\.\d+)?)/([1-9]\d*)(?(1)\))")
_RATIO = rf"{NAME}\*\d+(?:\.\d+)?/[1-9]\d*"
_INSIDE = rf"(?:{NAME}|{_RATIO}|(?:floor|ceil)\({_RATIO}\))"
# `${...}` belongs to Hydra or a shell, also with one more inside it. `{{name}}` is a plain {name}.
_TOKEN = re.compile(
    rf"\$\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}|\{{(\{{{_INSIDE}\}})\}}|\{{({_INSIDE})\}}"
)

BUILT_IN = (
    *("epochs", "stop_epoch", "seed", "python", "trial_dir", "config", "port"),
    *("data_dir", "data_fraction", "max_steps", "checkpoint", "resume"),
    *("gpu_ids", "gpu_uuids", "core_ids", "threads", "max_ram_bytes", "cid_file", "container_id"),
)


def names_in(template: str) -> Iterator[str]:
    """The placeholders of a template, in order."""
    insides = (match[2] for match in _TOKEN.finditer(template) if match[2])
    return (scaled[2] if (scaled := _SCALED.fullmatch(it)) else it for it in insides)


def scaled_names_in(template: str) -> Iterator[str]:
    """The placeholders that are computed with, and so must be numbers when they are filled in."""
    insides = (_SCALED.fullmatch(match[2] or "") for match in _TOKEN.finditer(template))
    return (scaled[2] for scaled in insides if scaled)


def fill(template: str, values: Mapping[str, KnobValue]) -> str:
    """Put values in a template's placeholders. Braces within a value stay as they are."""
    return _TOKEN.sub(lambda it: _value(it[2], values) if it[2] else it[1] or it[0], template)


def _value(inside: str, values: Mapping[str, KnobValue]) -> str:
    if not (scaled := _SCALED.fullmatch(inside)):
        return as_text(values[inside])
    rounding, name, times, over = scaled.groups()
    if isinstance(value := values[name], str):
        raise BadInputError(f"{{{inside}}} needs a number, and {name} is {value!r}.")
    number = round(value * float(times) / int(over), 9)
    if rounding is None:
        return as_text(number)
    return str(math.floor(number) if rounding == "floor" else math.ceil(number))


def as_template(text: str) -> str:
    """Escape a text, so that `fill` gives it back unchanged."""
    return _TOKEN.sub(lambda it: f"{{{it[0]}}}" if it[1] or it[2] else it[0], text)


def as_text(value: KnobValue) -> str:
    """A value as both a command line and a YAML file will read it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):  # YAML 1.1 takes 1e-05 for a word
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))
    return str(value)
