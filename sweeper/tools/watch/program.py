"""A command to diagnose: how to start it, as it is or with some of its knobs changed."""

import os
import re
import shlex
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.yaml_tree import YamlNode
from sweeper.config.knobs import KnobValue, KnobValues, format_value
from sweeper.config.secrets import secrets_around
from sweeper.config.sweep_file import parse_assignments
from sweeper.script.outputs import existing_outputs, outputs_in
from sweeper.script.programs.typed import ROLES, normal_name, read_command

_VARIED = ("workers", "batch_size", "image_size", "amp")
_ON, _OFF = ("on", "true", "yes", "1"), ("off", "false", "no", "0")


@dataclass(frozen=True)
class Launch:
    """One start of a command."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    folder: Path
    secrets: Collection[str]  # which its output may hold, and ours must not


class Program(ABC):
    """A command and its knobs. `roles` names those for workers, batch_size, image_size and amp."""

    folder: Path
    knobs: KnobValues
    roles: Mapping[str, str]
    amp_on: KnobValue | None  # the value that turns mixed precision on
    needs_gpu: Collection[str] = ()  # roles that have no effect on a CPU

    @abstractmethod
    def launch(self, change: KnobValues | None = None) -> AbstractContextManager[Launch]:
        """The run that the user asked for, or with a `change` one whose outputs are not kept."""

    @abstractmethod
    def as_arguments(self, change: KnobValues) -> str:
        """What the user types to make a change."""

    @abstractmethod
    def parsed(self, assignments: YamlNode) -> KnobValues:
        """The values of KNOB=VALUE options. Refuses a knob that the command lacks."""

    def change_from(self, text: str) -> KnobValues:
        """The change that one `--try` asks for."""
        words = re.split(r"[,\s]+(?=[\w.-]+ ?=)", text.strip())
        change = self.parsed(parse_assignments("--try", words))
        if change.items() <= self.knobs.items():
            raise BadInputError(f"--try {text} changes nothing: it is set already.")
        return change

    def value_of(self, role: str) -> KnobValue | None:
        return self.knobs.get(self.roles.get(role, ""))

    def may_change_accuracy(self, change: KnobValues) -> bool:
        return any(name != self.roles.get("workers") for name in change)


def roles_of(names: Collection[str]) -> dict[str, str]:
    """The knobs whose names say what they are for."""
    leaves = {name: normal_name(name).rpartition(".")[2] for name in reversed([*names])}
    pairs = ((role, name) for role in _VARIED for name in leaves)
    return {role: name for role, name in pairs if re.fullmatch(ROLES[role], leaves[name])}


class TypedProgram(Program):
    """The command after `--`. Its knobs are the options that it has, or that its script takes."""

    def __init__(self, arguments: Sequence[str]) -> None:
        if output := next(existing_outputs(arguments, Path()), None):
            raise BadInputError(
                f"{output.option} names {output.path}, which exists, and a run that is cut short "
                "would write over it. Name a new place."
            )
        self.folder = Path.cwd()
        self._command = command = read_command(arguments, self.folder)
        self.knobs = {name: _value(it.value) for name, it in command.settings.items()}
        self.roles = {role: it.name for role in _VARIED if (it := command.find(role))}
        self.needs_gpu = command.format.needs_gpu
        self.amp_on = (command.amp_values() or (None, None))[1]

    @contextmanager
    def launch(self, change: KnobValues | None = None) -> Iterator[Launch]:
        values = {name: format_value(value) for name, value in (change or {}).items()}
        with tempfile.TemporaryDirectory(prefix="sweeper-") as scratch:
            moved = {} if change is None else outputs_in(self._command, scratch, self.folder)
            arguments = self._command.with_values(moved | values)
            yield Launch(arguments, os.environ, self.folder, secrets_around(arguments))

    def as_arguments(self, change: KnobValues) -> str:
        return " ".join(self._as_typed(name, format_value(it)) for name, it in change.items())

    def parsed(self, assignments: YamlNode) -> KnobValues:
        change, command = {}, self._command
        for typed, node in assignments.mapping().items():
            name, text = self._name(typed), node.parse(str)
            # A known program takes more settings than are known of it.
            if name not in command.settings and not command.program:
                raise node.error(
                    f"{unknown_name('knob', typed, {*self.roles, *command.settings})} To change "
                    "another option, give it to the command with its present value."
                )
            is_switch = name in command.settings and command.settings[name].is_switch
            if is_switch or typed == "amp":
                if text.lower() not in _ON + _OFF:
                    raise node.error(f"{typed} is on or off.")
                pair = (typed == "amp" and command.amp_values()) or ("false", "true")
                text = pair[text.lower() in _ON]
            change[name] = _value(text)
        return change

    def _name(self, typed: str) -> str:
        name, settings = normal_name(typed), self._command.settings
        as_typed = (it.name for it in settings.values() if normal_name(it.option) == name)
        return name if name in settings else self.roles.get(name) or next(as_typed, name)

    def _as_typed(self, name: str, text: str) -> str:
        if (setting := self._command.settings.get(name)) is None:
            return shlex.quote(f"{self._command.format.prefix}{name}={text}")
        if setting.is_switch:
            return setting.option if text == "true" else f"without {setting.option}"
        if not setting.option.startswith("-"):
            return shlex.quote(f"{setting.option}={text}")
        return shlex.join([setting.option, *text.split()])


def _value(text: str) -> KnobValue:
    return int(text) if re.fullmatch(r"0|[1-9]\d{0,9}", text, re.ASCII) else text
