"""`{name}` in a command's arguments, environment and config file."""

import re
from collections.abc import Iterator, Mapping

from sweeper.config.knobs import KnobValue

NAME = r"[A-Za-z_][\w.@/-]*"
# `${...}` belongs to Hydra or a shell, also with one more inside it. `{{name}}` is a plain {name}.
_TOKEN = re.compile(rf"\$\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}|\{{(\{{{NAME}\}})\}}|\{{({NAME})\}}")

BUILT_IN = (
    *("epochs", "stop_epoch", "seed", "python", "trial_dir", "config", "port"),
    *("data_dir", "data_fraction", "max_steps", "checkpoint", "resume"),
    *("gpu_ids", "gpu_uuids", "core_ids", "threads", "max_ram_bytes", "cid_file", "container_id"),
)


def names_in(template: str) -> Iterator[str]:
    """The placeholders of a template, in order."""
    return (match[2] for match in _TOKEN.finditer(template) if match[2])


def fill(template: str, values: Mapping[str, KnobValue]) -> str:
    """Put values in a template's placeholders. Braces within a value stay as they are."""
    return _TOKEN.sub(lambda it: as_text(values[it[2]]) if it[2] else it[1] or it[0], template)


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
