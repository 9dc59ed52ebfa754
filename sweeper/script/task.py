"""A command as something to sweep, and what is checked before it first runs."""

import os
import shutil
from pathlib import Path
from typing import Self

from sweeper.base.errors import BadInputError
from sweeper.config.command import Command
from sweeper.config.command_knobs import knob_like
from sweeper.config.knobs import Knob
from sweeper.config.options import Limits
from sweeper.config.placeholders import names_in
from sweeper.config.secrets import secret_variables
from sweeper.config.space import Range
from sweeper.config.spec import SweepSpec
from sweeper.state.hardware import Hardware
from sweeper.training.sweepable import Sweepable


class CommandTask(Sweepable):
    """A command's knobs and metric."""

    def __init__(self, command: Command, knobs: tuple[Knob, ...]) -> None:
        self.command, self.knobs = command, knobs
        self.metric_name, self.goal = command.metric_name, command.goal

    @classmethod
    def of(cls, spec: SweepSpec) -> Self:
        """The task of a stored sweep. Its knobs take their types from the stored values."""
        command = spec.command
        assert command is not None
        spaces = spec.space.domains, spec.space_file.domains if spec.space_file else {}
        ranges = {name for space in spaces for name, it in space.items() if isinstance(it, Range)}
        knobs = (
            knob_like(name, value, name in command.speed_knobs, name in ranges)
            for name, value in spec.baseline.items()
        )
        return cls(command, tuple(knobs))


def check_command(command: Command, has_data: bool) -> None:
    """Refuse a command whose placeholders do not go with the rest of its file."""
    used = command.placeholders
    if has_data != ("data_dir" in used):
        raise BadInputError(
            "the command would not get the data. Put {data_dir} where it takes its folder."
            if has_data
            else "{data_dir} needs the data's folder. Add `data:`, or pass --data."
        )
    if ("config" in used) != bool(command.config) and not (command.config and "trial_dir" in used):
        raise BadInputError("`config: FILE` and the placeholder {config} need each other.")
    if command.can_pause and not used & {"checkpoint", "trial_dir"}:
        raise BadInputError("{resume} needs a checkpoint. Let the command save to {checkpoint}.")
    if "checkpoint" in used and set(command.checkpoint or "") & set("*?["):
        raise BadInputError("`checkpoint` is a pattern, so pass {trial_dir}, not {checkpoint}.")
    if command.results.file and not used & {"trial_dir", "checkpoint", "config"}:
        raise BadInputError(
            f"{command.results.file} is looked for in each trial's own folder. Pass {{trial_dir}} "
            "to the command as the place for its output."
        )
    if command.evaluate and command.goal == "none":
        raise BadInputError("`evaluate` gives a metric, but the file says `metric: none`.")
    if "container_id" in used:
        raise BadInputError("{container_id} is known only afterwards, so it is for `cleanup`.")
    if "cid_file" not in used and any("{container_id}" in it for it in command.cleanup):
        raise BadInputError("{container_id} is read from {cid_file}. Add --cidfile {cid_file}.")
    if command.is_container and not command.cleanup:
        raise BadInputError(
            "a container outlives the command that started it, so it needs a `cleanup`, such as "
            '[docker, rm, -f, "{container_id}"], with --cidfile {cid_file} in the command.'
        )


def check_limits(command: Command, limits: Limits, hardware: Hardware) -> list[str]:
    """Refuse limits that cannot be enforced in a container, and say what cannot be seen there."""
    if not command.is_container:
        return []
    used, slots = command.placeholders, sum(len(it.slots) for it in hardware.by_name.values())
    if limits.max_ram_bytes and "max_ram_bytes" not in used:
        raise BadInputError(
            "--max-ram cannot be enforced in a container. Add --memory {max_ram_bytes} to the "
            "command."
        )
    if hardware.gpus and slots > 1 and not used & {"gpu_ids", "gpu_uuids"}:
        raise BadInputError(
            "trials would share their GPUs, as a container does not get CUDA_VISIBLE_DEVICES. "
            """Add --gpus '"device={gpu_uuids}"' to the command, or pass --gpus 1."""
        )
    lacks = {
        "cid_file": "The container's RAM is unknown. --cidfile {cid_file} would show it.",
        "core_ids": "Containers share all cores. --cpuset-cpus {core_ids} gives each its own.",
    }
    return [note for name, note in lacks.items() if name not in used]


def find_programs(command: Command) -> None:
    """Refuse unless the command's folder, programs and secrets are on this machine."""
    if not command.folder.is_dir():
        raise BadInputError(f"the command's folder {command.folder} does not exist.")
    if unset := sorted(secret_variables(command) - set(os.environ)):
        raise BadInputError(
            f"the command takes a secret from the variable {unset[0]}, which is not set. "
            f"Run `export {unset[0]}=...` first."
        )
    path = command.env.get("PATH", os.environ.get("PATH"))
    for program, *arguments in filter(None, (command.setup or command.arguments, command.cleanup)):
        found = str(command.folder / program) if "/" in program else program
        if not any(names_in(program)) and not shutil.which(found, path=path):
            hint = " Variables go under `env`." if "=" in program else ""
            if program.startswith("python"):
                hint = ' "{python}" is the one that runs sweeper.' + hint
            raise BadInputError(
                f"there is no program {program!r} to run from {command.folder}.{hint}"
            )
        script = Path(arguments[0] if arguments and "python" in program else "")
        is_named = script.suffix == ".py" and not any(names_in(str(script)))
        if is_named and not (command.folder / script).exists():
            raise BadInputError(
                f"there is no {script} in {command.folder}, where the command runs."
            )
