"""What a file with a `command` means for a sweep, a training or a timing."""

from collections.abc import Sequence

from sweeper.command.task import CommandTask, check_command
from sweeper.core.command_file import parse_command
from sweeper.core.command_knobs import command_knobs
from sweeper.core.errors import BadInputError
from sweeper.core.sweep_file import SweepFile
from sweeper.core.yaml_tree import Node
from sweeper.training.sweepable import AnySweepable
from sweeper.training.task import AnyTask, Task

USUAL_TIMED_EPOCHS = 3


def command_task(file: SweepFile, given: Sequence[Node], has_data: bool) -> CommandTask | None:
    """`given` are the knobs on the command line."""
    if (command := parse_command(file)) is None:
        return None
    own = [file.entries[key] for key in ("baseline", "knobs") if key in file.entries]
    knobs = command_knobs(command, [*own[:-1], *given, *own[-1:]])
    with file.entries["command"].located():
        check_command(command, has_data or "data" in file.entries)
    return CommandTask(command, knobs)


def command_reference(file: SweepFile) -> str:
    """Its name in MLflow, and in that of its sweeps' folders."""
    is_usual = file.path.stem in ("sweep", "sweeper", "config")
    name = (file.path.resolve().parent.name if is_usual else "") or file.path.stem
    return f"command:{name.replace(':', '-')}"


def command_epochs(task: CommandTask, file: SweepFile, given: int | None) -> int | None:
    """None leaves it to the usual default."""
    if given is None and not task.command.placeholders & {"epochs", "stop_epoch"}:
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
