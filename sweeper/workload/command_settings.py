"""What a file with a `command` means for a sweep, a training or a timing."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.yaml_tree import YamlNode
from sweeper.config.command import Command
from sweeper.config.command_file import parse_command
from sweeper.config.command_knobs import command_knobs
from sweeper.config.spec import Limits
from sweeper.config.sweep_file import SweepFile
from sweeper.data.index import DataIndex
from sweeper.script.kept_files import keeping_files
from sweeper.script.outputs import refuse_existing_outputs
from sweeper.script.task import CommandTask, check_command, check_limits, find_programs
from sweeper.state.hardware import Hardware
from sweeper.training.sweepable import AnySweepable
from sweeper.training.task import AnyTask, Task
from sweeper.workload.observer import Observer

USUAL_TIMED_EPOCHS = 3


def command_task(file: SweepFile, given: Sequence[YamlNode], has_data: bool) -> CommandTask | None:
    """`given` are the knobs on the command line."""
    if (command := parse_command(file)) is None:
        return None
    own = [file.entries[key] for key in ("baseline", "knobs") if key in file.entries]
    knobs = command_knobs(command, [*own[:-1], *given, *own[-1:]])
    with file.entries["command"].located():
        check_command(command, has_data or "data" in file.entries)
        if not command.is_container:  # whose paths are not ours
            refuse_existing_outputs(command.arguments, command.folder, command.inputs)
    return CommandTask(command, knobs)


def command_reference(file: SweepFile) -> str:
    """Its name in MLflow, and in that of its sweeps' folders."""
    is_usual = file.path.stem in ("sweep", "sweeper", "config")
    name = (file.path.resolve().parent.name if is_usual else "") or file.path.stem
    return f"command:{name.replace(':', '-')}"


def takes_epochs(command: Command) -> bool:
    """Whether sweeper can set how long the command trains."""
    return bool(command.placeholders & {"epochs", "stop_epoch"})


def command_epochs(
    task: CommandTask, file: SweepFile, given: int | None, target_epochs: int | None
) -> int | None:
    """The trials' epochs, if the user or the command fixes them. None leaves them to the plan."""
    if target_epochs and not takes_epochs(task.command):
        raise file.entries["command"].error(
            f"this command sets its own length, so it cannot be made to train for {target_epochs} "
            "epochs. Pass {epochs} to it, or leave out --target-epochs and `target_epochs:`."
        )
    if given is None and not takes_epochs(task.command):
        raise file.entries["command"].error(
            "pass {epochs} to the command, or say with `epochs:` how many it is to report. "
            "For one that reports only once, that is 1."
        )
    return given or (USUAL_TIMED_EPOCHS if task.goal == "none" else None)


def own_task(task: AnySweepable) -> AnyTask:
    if not isinstance(task, Task):
        raise BadInputError(
            "this needs a task of sweeper's own loop, and the file has a `command`."
        )
    return task


def command_notes(
    command: Command, limits: Limits, hardware: Hardware, storage: Path | None
) -> list[str]:
    """Refuses what cannot run."""
    if not hardware.nodes:
        find_programs(command)
    elif storage is None:
        raise BadInputError("on a cluster, a command's trials need --storage for their folders.")
    return check_limits(command, limits, hardware)


def guarding_files(
    command: Command | None, observer: Observer, puts_back: bool = True
) -> AbstractContextManager[None]:
    """For as long as the command runs."""
    return keeping_files(command.folder, observer.note, puts_back) if command else nullcontext()


def data_fraction_for(
    task: AnySweepable, data: DataIndex[Any], asked: float | None
) -> float | None:
    if not isinstance(task, CommandTask) or task.takes_parts(data):
        return asked
    if asked not in (None, 1):
        raise BadInputError(
            "this command cannot train on a part of the data. Pass it {data_fraction}, or a "
            "{data_dir} of images, videos or `data_items`."
        )
    return 1.0
