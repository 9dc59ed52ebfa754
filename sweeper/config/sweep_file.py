"""Space files, sweep files, and their command-line counterparts `--set` and `--baseline`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.base.yaml_tree import YamlNode, parse_yaml, read_yaml
from sweeper.config.data_options import DataOption, OptionValues, parse_options
from sweeper.config.knobs import Knob, KnobValues, parse_integer
from sweeper.config.option import Option, filled, options_of
from sweeper.config.options import CacheSettings, SweepRequest
from sweeper.config.space import Domain, parse_domain

FORMAT = 1
_SETTINGS = (*(option.key for option in options_of(SweepRequest) if option.in_files), "weights")
COMMAND_KEYS = (
    *("command", "folder", "setup", "evaluate", "cleanup", "env", "config", "checkpoint"),
    *("container", "data_items", "inputs", "results", "metric", "goal", "speed_knobs", "hook"),
)
KEYS = ("format", "task", *COMMAND_KEYS, *_SETTINGS, "data_options", "baseline", "knobs")

T = TypeVar("T")


@dataclass(frozen=True)
class SweepFile:
    """A file's top-level entries. Knobs are read later, once the task is known."""

    path: Path
    entries: dict[str, YamlNode]

    def value(self, key: str, parser: Callable[[str], T]) -> T | None:
        return self.entries[key].parse(parser) if key in self.entries else None

    def path_to(self, text: str) -> Path:
        """Paths in a file start from the file's folder, and may be written as on Windows."""
        return self.path.parent / Path(text.replace("\\", "/")).expanduser()

    def domains(self, knobs: Mapping[str, Knob]) -> dict[str, Domain]:
        return parse_domains(self.entries["knobs"], knobs) if "knobs" in self.entries else {}

    def baseline(self, knobs: Mapping[str, Knob]) -> KnobValues:
        return parse_values(self.entries["baseline"], knobs) if "baseline" in self.entries else {}

    def option(self, option: Option) -> Any:
        """The option's value in this file, or None."""
        parser = self.path_to if option.parse is Path else option.parse
        return self.value(option.key, parser) if option.in_files else None

    def cache(self, given: CacheSettings) -> CacheSettings:
        """What the command line has `given` wins."""
        cache = filled(given, self.option)
        return updated(cache, folder=cache.folder and cache.folder.resolve())

    def data_options(self, known: Sequence[DataOption]) -> OptionValues:
        return parse_options(self.entries.get("data_options", YamlNode(None, "")), known)

    def weights(self) -> dict[str, Path]:
        entries = self.entries["weights"].mapping() if "weights" in self.entries else {}
        return {backbone: node.parse(self.path_to) for backbone, node in entries.items()}


def read_sweep_file(path: Path) -> SweepFile:
    """Read a sweep file's top-level entries, refusing unknown ones."""
    root = read_yaml(path)
    if root.value is None:
        raise BadInputError(f"{path} is empty. It needs at least a `knobs:` section.")
    refuse_newer_format(root, FORMAT)
    if "measured" in root.mapping():
        raise BadInputError(f"{path} is a sweep's result. Train it with `sweeper train {path}`.")
    return SweepFile(path, root.mapping("key", KEYS))


def refuse_newer_format(root: YamlNode, newest: int) -> None:
    """Refuse a file that a later release wrote."""
    node = root.mapping().get("format")
    if node and (found := node.parse(lambda text: parse_integer(text, "format", 1))) > newest:
        raise node.error(
            f"this file has format {found}, and this sweeper reads up to {newest}. Upgrade sweeper."
        )


def parse_domains(node: YamlNode, knobs: Mapping[str, Knob]) -> dict[str, Domain]:
    """The domain of each knob in a `knobs` section."""
    entries = _knob_entries(node, knobs)
    return {name: parse_domain(knobs[name], value) for name, value in entries.items()}


def parse_values(node: YamlNode, knobs: Mapping[str, Knob]) -> KnobValues:
    """The single value of each knob in a `baseline` section or a config."""
    entries = _knob_entries(node, knobs)
    return {name: value.parse(knobs[name].parse) for name, value in entries.items()}


def _knob_entries(node: YamlNode, knobs: Mapping[str, Knob]) -> dict[str, YamlNode]:
    for name, value in node.mapping().items():
        if name in _SETTINGS and name not in knobs:
            option = f"--{name.replace('_', '-')}"
            raise value.error(
                f"{name} is not a knob. Pass {option}, or put it at the top level of a file."
            )
    return node.mapping("knob", knobs)


def parse_assignments(option: str, assignments: Sequence[str]) -> YamlNode:
    """Repeated `KNOB=VALUE` options as the mapping that a file would hold."""
    entries: dict[str, YamlNode] = {}
    for assignment in assignments:
        where = f"{option} {assignment}"
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not name:
            raise BadInputError(f"{where}: write it as KNOB=VALUE, such as batch_size=32.")
        if name in entries:
            raise BadInputError(f"{where}: {name} is given twice. Give it once.")
        if "," in value and not value.startswith(("[", "{")):
            if re.fullmatch(r"0,0\d*", value):
                raise BadInputError(f"{where}: write decimals with a point, not a comma.")
            value = f"[{value}]"
        entries[name] = parse_yaml(value, where)
    return YamlNode(entries, option)
