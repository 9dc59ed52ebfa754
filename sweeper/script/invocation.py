"""Fills in a command's placeholders, to run it or to show it."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sweeper.config.command import Command
from sweeper.config.knobs import KnobValues
from sweeper.config.placeholders import fill
from sweeper.config.ranks import ranks_of
from sweeper.config.secrets import (
    SECRET_PREFIX,
    holds_secrets,
    secret_variables,
    secrets_around,
    secrets_of,
)
from sweeper.state.hardware import Gpu

NO_STEP_LIMIT = 10**9  # which means the same to `step >= max_steps` and to any trainer


@dataclass(frozen=True)
class Invocation:
    """A command, with the values that its placeholders take in one run."""

    command: Command
    knobs: KnobValues
    trial_dir: Path
    epochs: int
    seed: int
    cores: tuple[int, ...]
    gpus: tuple[Gpu, ...]
    max_ram_bytes: int
    cid_file: Path
    data_dir: Path | None = None
    data_fraction: float = 1.0
    stop_epoch: int | None = None
    max_steps: int = NO_STEP_LIMIT
    port: int = 29500
    is_shown: bool = False  # and not run, so a secret stays a variable's name
    # Placeholders that a shell is to fill in, each with the name of its variable.
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def config(self) -> Path | None:
        return self.trial_dir / self.command.config.name if self.command.config else None

    @property
    def config_text(self) -> str:
        return fill(self.command.config_text, self.values() | self._secrets(reveals=True))

    @property
    def secret_values(self) -> set[str]:
        """What the program is given, or inherits, and its log must not show."""
        given = {*secrets_of(self.command).values(), *self._secrets(True).values()}
        return given | secrets_around()

    def _secrets(self, reveals: bool) -> dict[str, str]:
        known = os.environ if reveals else {}
        return {
            SECRET_PREFIX + variable: known.get(variable, f"${{{variable}}}")
            for variable in secret_variables(self.command)
        }

    def make_folder(self) -> None:
        """Makes the trial's folder, with its filled-in config file."""
        self.trial_dir.mkdir(parents=True, exist_ok=True)
        if self.config:
            if holds_secrets(self.command):
                self.config.touch(0o600)
            self.config.write_text(self.config_text, encoding="utf-8")

    def latest_checkpoint(self) -> Path | None:
        found = self.trial_dir.glob(self.command.checkpoint or "checkpoint")
        return max(found, key=changed_at, default=None)

    def container_id(self) -> str:
        """The id of the container that the command has started; empty if there is none."""
        with suppress(OSError):
            return self.cid_file.read_text(errors="replace").strip()
        return ""

    def values(self) -> KnobValues:
        """The value of every placeholder, by name."""
        reserved: KnobValues = {
            "epochs": self.epochs,
            "stop_epoch": self.stop_epoch or self.epochs,
            "seed": self.seed,
            "python": sys.executable,
            "trial_dir": str(self.trial_dir),
            "config": str(self.config),
            "port": self.port,
            "data_dir": str(self.data_dir),
            "data_fraction": self.data_fraction,
            "max_steps": self.max_steps,
            "checkpoint": str(self.trial_dir / (self.command.checkpoint or "checkpoint")),
            "resume": str(self.latest_checkpoint() or ""),
            "gpu_ids": ",".join(gpu.visible_as for gpu in self.gpus),
            "gpu_uuids": ",".join(gpu.uuid for gpu in self.gpus),
            "core_ids": ",".join(map(str, self.cores)),
            "threads": len(self.cores),
            "max_ram_bytes": self.max_ram_bytes,
            "cid_file": str(self.cid_file),
            "container_id": self.container_id(),
        }
        by_shell = {name: f"${{{variable}}}" for name, variable in self.variables.items()}
        return self.knobs | self._secrets(not self.is_shown) | reserved | by_shell

    def filled(self, arguments: Sequence[str]) -> list[str]:
        """Fills in arguments. One that is only an empty knob is left out, as a flag must be."""
        values, absent = self.values(), {f"{{{n}}}" for n, it in self.knobs.items() if it == ""}
        return [fill(argument, values) for argument in arguments if argument not in absent]

    def own_environment(self) -> dict[str, str]:
        return {name: fill(text, self.values()) for name, text in self.command.env.items()}

    def environment(self) -> dict[str, str]:
        """The program's variables. Ray's are left out, since it may start a Ray of its own."""
        inherited = {n: it for n, it in os.environ.items() if not n.startswith(("RAY_", "TUNE_"))}
        ours = {
            "CUDA_VISIBLE_DEVICES": ",".join(gpu.visible_as for gpu in self.gpus),
            "OMP_NUM_THREADS": str(max(1, len(self.cores) // ranks_of(self.knobs))),
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",  # for the stacks of a hang
            "TERM": "xterm",  # or Rich, and so Lightning, would draw only a bar's last state
            "PWD": str(self.command.folder),
        }
        return inherited | ours | self.own_environment()

    def shell_lines(self) -> list[str]:
        """The same run, as lines to type into a shell."""
        return [f"cd {shlex.quote(str(self.command.folder))}", *self.shell_steps()]

    def shell_steps(self, more_arguments: str = "") -> list[str]:
        """The lines to run in the command's folder. The training's ends with `more_arguments`."""
        command, variables, values = self.command, self.own_environment(), self.values()
        prefix = "".join(f"{name}={self._quoted(value)} " for name, value in variables.items())
        lines = []
        if command.placeholders & {"trial_dir", "checkpoint", "cid_file"}:
            lines.append(f"mkdir -p {self._quoted(str(values['trial_dir']))}")
        steps = (command.setup, ""), (command.arguments, more_arguments), (command.evaluate, "")
        for step, more in steps:
            if str(self.cid_file) in " ".join(arguments := self.filled(step)):
                lines.append(f"rm -f {shlex.quote(str(self.cid_file))}")
            if arguments:
                lines.append(prefix + " ".join(filter(None, (*map(self._quoted, arguments), more))))
        return lines

    def _quoted(self, word: str) -> str:
        """Quotes for a shell, which is to fill in the variables, and to stop if one is not set."""
        if not (variables := "|".join((*secret_variables(self.command), *self.variables.values()))):
            return shlex.quote(word)
        parts = re.split(rf"\$\{{({variables})\}}", word)
        quoted = (
            f'"${{{part}:?}}"' if at % 2 else part and shlex.quote(part)
            for at, part in enumerate(parts)
        )
        return "".join(quoted) or "''"


def changed_at(path: Path) -> float:
    """When a file, or anything in a folder, last changed."""
    try:
        return max(it.stat().st_mtime for it in (path, *path.rglob("*")))
    except OSError:
        return 0.0
