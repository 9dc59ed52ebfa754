"""Reading the `command` of a sweep file or config, with the knobs and epochs that go with it."""

from collections.abc import Sequence

from sweeper.base.yaml_tree import YamlNode
from sweeper.config.command_file import parse_command
from sweeper.config.command_knobs import command_knobs
from sweeper.config.sweep_file import SweepFile
from sweeper.script.outputs import refuse_existing_outputs
from sweeper.script.task import CommandTask, check_command

USUAL_TIMED_EPOCHS = 3


def command_task(file: SweepFile, given: Sequence[YamlNode], has_data: bool) -> CommandTask | None:
    """The file's command as a task, if it has one. `given` are the command line's knobs."""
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
    """A name for the file's command, for MLflow and for its sweeps' folders."""
    is_usual = file.path.stem in ("sweep", "sweeper", "config")
    name = (file.path.resolve().parent.name if is_usual else "") or file.path.stem
    return f"command:{name.replace(':', '-')}"


def command_epochs(
    task: CommandTask, file: SweepFile, given: int | None, target_epochs: int | None
) -> int | None:
    """The trials' epochs, if the user or the command fixes them. None leaves them to the plan."""
    if target_epochs and not task.command.takes_epochs:
        raise file.entries["command"].error(
            f"this command sets its own length, so it cannot be made to train for {target_epochs} "
            "epochs. Pass {epochs} to it, or leave out --target-epochs and `target_epochs:`."
        )
    if given is None and not task.command.takes_epochs:
        raise file.entries["command"].error(
            "pass {epochs} to the command, or say with `epochs:` how many it is to report. "
            "For one that reports only once, that is 1."
        )
    return given or (USUAL_TIMED_EPOCHS if task.goal == "none" else None)
