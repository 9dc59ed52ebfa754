"""Merging the command line, the user's file and the task's defaults. Quick, so typos fail fast."""

from collections.abc import Mapping
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.python_values import node_of
from sweeper.base.record import updated
from sweeper.base.yaml_tree import YamlNode
from sweeper.config import sweep_file as files
from sweeper.config.data_options import parse_given_options
from sweeper.config.option import filled, is_given
from sweeper.config.options import DEFAULT_WITHIN, EPOCHS, SweepRequest
from sweeper.config.spec import SpaceFile
from sweeper.config.sweep_file import SweepFile, read_sweep_file
from sweeper.script.task import CommandTask
from sweeper.training.custom.dataset_task import DatasetTask, default_space, own_data
from sweeper.training.registry import absolute_reference, load_task
from sweeper.training.sweepable import Sweepable
from sweeper.workload.command_settings import command_epochs, command_reference, command_task
from sweeper.workload.settings import Settings
from sweeper.workload.tao_settings import with_spec


def read_settings(
    request: SweepRequest,
    earlier: Mapping[str, object] | None = None,
    command: CommandTask | None = None,
) -> Settings:
    """Resolve a request without reading its data. Flags beat the file, and that the task.

    An `earlier` sweep's options, by key, come between the file and the task. Its `command` stands
    in for a sweep file.
    """
    reference, file = _task_and_file(request)
    earlier = earlier or {}
    to_set = files.parse_assignments("--set", request.assignments)
    as_baseline = files.parse_assignments("--baseline", request.baseline)
    has_data = bool(request.data or earlier.get("data"))
    if file and not command:
        command = command_task(file, [as_baseline, to_set], has_data)
    task: Sweepable = command or load_task(reference)
    knobs, own, user = task.all_knobs, default_space(task), file or SweepFile(Path(), {})
    suggested = own if "knobs" not in user.entries else SweepFile(Path(), {})
    assigned = files.parse_domains(to_set, knobs)
    baseline = files.parse_values(as_baseline, knobs)
    request = updated(filled(request, user.option), cache=user.cache(request.cache))
    request = filled(request, lambda option: earlier.get(option.key))
    epochs = request.epochs if is_given(request, "epochs") else None
    if command:
        source = SweepFile(user.path, {"command": YamlNode(None, "--from"), **user.entries})
        epochs = command_epochs(command, source, epochs, request.target_epochs)
        # Without {seed}, another run of a command would only repeat the first.
        if not is_given(request, "fresh_seeds") and not _takes_seeds(command):
            request = updated(request, fresh_seeds=0)
    elif isinstance(task, DatasetTask):
        epochs = epochs or own.option(EPOCHS)  # the user wrote the class
    request = updated(request, epochs=epochs or own.option(EPOCHS) or request.epochs)
    settings = Settings(
        **request.option_values(),
        task_reference=reference,
        task=task,
        data=request.data or own_data(task),
        data_options=user.data_options(task.data_options)
        | parse_given_options(request.data_options, task.data_options),
        budget_s=request.budget_s,
        max_trials=request.trials,
        epochs_are_given=epochs is not None,
        noise_allowance=0.0 if is_given(request, "within") else DEFAULT_WITHIN,
        weights=user.weights() | _named_weights(request.weights),
        space_file=describe_space_file(file, task) if file else None,
        default_domains=suggested.domains(knobs),
        default_baseline=(own if own_data(task) else suggested).baseline(knobs),
        domains=user.domains(knobs) | assigned,
        baseline=user.baseline(knobs) | baseline,
    )
    return no_longer_than_target(with_spec(settings, request.tao_spec))


def for_demo_data(settings: Settings) -> Settings:
    """`settings` with the task's small demo sweep in place of its default space and baseline.

    They come back unchanged if the user gave data, a file or weights of their own.
    """
    task = settings.task
    if not task.demo_sweep or settings.data or settings.space_file or settings.weights:
        return settings
    if settings.is_inherited:
        return settings
    demo = SweepFile(
        Path(), node_of(task.demo_sweep, f"{type(task).__name__}.demo_sweep").mapping()
    )
    epochs = None if settings.epochs_are_given else demo.option(EPOCHS)
    small = updated(
        settings,
        epochs=epochs or settings.epochs,
        default_domains=demo.domains(task.all_knobs),
        default_baseline=settings.default_baseline | demo.baseline(task.all_knobs),
    )
    return no_longer_than_target(small)


def no_longer_than_target(settings: Settings) -> Settings:
    """Unless the user asks for it, a trial does not train for longer than the real run will."""
    if settings.epochs_are_given or settings.target_epochs is None:
        return settings
    return updated(settings, epochs=min(settings.epochs, settings.target_epochs))


def describe_space_file(file: SweepFile, task: Sweepable) -> SpaceFile:
    """What a file says of the space, to tell later whether it was edited."""
    return SpaceFile(
        path=file.path.resolve(),
        domains=file.domains(task.all_knobs),
        baseline=file.baseline(task.all_knobs),
        epochs=file.option(EPOCHS),
    )


def _task_and_file(request: SweepRequest) -> tuple[str, SweepFile | None]:
    path = Path(request.task)
    is_file = path.suffix.lower() in (".yaml", ".yml") or (path.suffix != ".py" and path.is_file())
    if is_file and request.space:
        raise BadInputError(f"{path} is a sweep file with its own space. Leave out --space.")
    file_path = path if is_file else request.space
    file = read_sweep_file(file_path) if file_path else None
    if file and "command" in file.entries:
        if "task" in file.entries or not is_file:
            raise file.entries["command"].error("a sweep has a `command` or a task, not both.")
        return command_reference(file), file
    in_file = None
    if file and (written := file.value("task", str)):
        in_file = absolute_reference(written, file.path.parent)
    if is_file:
        if in_file is None:
            raise BadInputError(
                f"{path} names no `task` or `command`. Add one, or pass the file as --space."
            )
        return in_file, file
    reference = absolute_reference(request.task, Path())
    if file and in_file not in (None, reference):
        load_task(reference)  # a misspelt name is the better complaint
        raise file.entries["task"].error(f"this space is for {in_file}, not {request.task}.")
    return reference, file


def _takes_seeds(task: CommandTask) -> bool:
    return task.goal != "none" and "seed" in task.command.placeholders


def _named_weights(options: tuple[str, ...]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for option in options:
        backbone, equals, file = option.partition("=")
        if not equals or Path(option).exists():
            backbone, file = "", option
        if backbone in named:
            raise BadInputError(f"--weights {option}: give each backbone one file: BACKBONE=FILE.")
        named[backbone] = Path(file).expanduser()
    return named
