"""From a task, a sweep file or a config to a `Runner` with its data read, and one configuration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.base.yaml_tree import YamlNode, read_yaml
from sweeper.config.config_file import Config, is_config, open_config, parse_config
from sweeper.config.data_options import OptionValues, parse_given_options
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import needed_side
from sweeper.config.options import CacheSettings, Limits, SweepRequest
from sweeper.config.space import Domain, fixed
from sweeper.config.spec import SweepSpec
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.data.index import DataIndex, Manifest, OnProgress
from sweeper.script.task import CommandTask
from sweeper.state.hardware import Hardware
from sweeper.training.custom.dataset_task import own_data
from sweeper.training.registry import absolute_reference, load_task
from sweeper.training.sweepable import Sweepable
from sweeper.training.task import AnyTask, Task
from sweeper.workload.card import weakest_card
from sweeper.workload.command_runner import CommandRunner
from sweeper.workload.command_settings import command_reference, command_task
from sweeper.workload.data import read_data
from sweeper.workload.gpu_defaults import card_here, for_card, has_gpu_defaults
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings
from sweeper.workload.runner import Runner
from sweeper.workload.space import baseline_of

_SIZED_ITEMS = 500


@dataclass(frozen=True)
class Workload:
    """The one configuration that `diagnose`, `scale` or `prepare` is about."""

    runner: Runner
    config: Config  # with every knob
    limits: Limits
    swept: dict[str, Domain]  # what a sweep would vary; empty for a config
    tao_spec: Path | None = None

    @property
    def task(self) -> AnyTask:
        """For the tools that work only with sweeper's own loop. Refuses a command."""
        return own_loop(self.runner).task

    @property
    def data(self) -> DataIndex[Any]:
        """Likewise, the index of the task's data."""
        return own_loop(self.runner).data


def open_runner(
    task: Sweepable,
    path: Path | None,
    seed: int,
    on_progress: OnProgress,
    options: OptionValues,
    manifest: Manifest | None = None,
    fingerprint: str | None = None,
) -> Runner:
    """Read the data, and pair it with what trains on it. The arguments are `read_data`'s."""
    if isinstance(task, CommandTask):
        return CommandRunner(task, path)
    assert isinstance(task, Task)
    data = read_data(task, path, seed, on_progress, options, manifest, fingerprint)
    return LoopRunner(task, data, path, options)


def stored_task(spec: SweepSpec) -> Sweepable:
    """The task or command of a sweep that has begun."""
    return CommandTask.of(spec) if spec.command else load_task(spec.task)


def own_loop(runner: Runner) -> LoopRunner:
    """Refuse a user's command, for what only sweeper's own loop can do."""
    if not isinstance(runner, LoopRunner):
        raise BadInputError(
            "this needs a task of sweeper's own loop, and the file has a `command`."
        )
    return runner


def read_workload(
    request: SweepRequest, observer: Observer, trains: bool = True, found: Hardware | None = None
) -> Workload:
    """Resolve a config or a sweep's pick. A task or a sweep file stands for its baseline, which is
    the one that a sweep would have on the `found` hardware, or else on this machine.
    """
    path, assignments = Path(request.task), parse_assignments("--set", request.assignments)
    if (path / "journal.db").exists() or (
        path.suffix != ".py" and path.is_file() and is_config(path)
    ):
        if request.tao_spec:
            raise BadInputError(f"--spec goes with a task, and {path} has knobs of its own.")
        task, config = read_config(path, request.cache, assignments)
        assigned = parse_values(assignments, task.all_knobs)
        place = request.data or config.data
        options = config.data_options | parse_given_options(request.data_options, task.data_options)
        # A resized copy is for new sweeps, which read it by today's rules.
        is_stored = trains and not request.data_options
        stored = stored_fingerprint(path, config, bool(request.data)) if is_stored else None
        seed, on_progress = config.split_seed, observer.reading_data
        runner = open_runner(task, place, seed, on_progress, options, fingerprint=stored)
        knobs = runner.default_knobs() | config.knobs | assigned
        config = updated(config, data=place, data_options=options, knobs=knobs)
        return Workload(runner, config, request.limits, {})

    # A command's knobs take their types from all the values that are given.
    baseline = request.assignments if has_command(request.task) else ()
    settings = read_settings(updated(request, assignments=(), baseline=baseline))
    for note in (*(settings.model_notes if trains else ()), *settings.data_notes):
        observer.note(note)
    assigned = parse_values(assignments, settings.task.all_knobs)
    runner = open_runner(
        settings.task, settings.data, settings.seed, observer.reading_data, settings.data_options
    )
    if has_gpu_defaults(settings):
        card = weakest_card(found) if found else card_here(request.gpus)
        as_set = settings.domains | {name: fixed(value) for name, value in assigned.items()}
        fitted = for_card(updated(settings, domains=as_set), runner, card)
        settings = updated(fitted, domains=settings.domains)
    config = Config(
        task=settings.task_reference,
        command=runner.command,
        data=settings.data,
        data_options=settings.data_options,
        epochs=settings.epochs,
        seed=settings.seed,
        split_seed=settings.seed,
        cores=None,
        cache=settings.cache,
        knobs=baseline_of(settings, runner, with_cache=True) | assigned,
    )
    domains = settings.default_domains | settings.domains
    swept = {name: domain for name, domain in domains.items() if name not in assigned}
    return Workload(runner, config, settings.limits, swept, settings.tao_spec)


def read_config(path: Path, cache: CacheSettings, given: YamlNode) -> tuple[Sweepable, Config]:
    """Read a config, or a sweep folder's. `cache` and the `given` knobs are the command line's."""
    if path.is_dir():
        if not (path / "recommended.yaml").exists():
            raise BadInputError(f"{path} is a folder without a recommended.yaml.")
        path /= "recommended.yaml"
    file = open_config(path)
    reference = absolute_reference(file.value("task", str) or command_reference(file), path.parent)
    task: Sweepable = command_task(file, [given], has_data=False) or load_task(reference)
    config = parse_config(file, reference, task.all_knobs, task.data_options)
    if "format" in file.entries:  # sweeper wrote it, with every knob that there was then
        config = updated(config, knobs=task.former_values | config.knobs)
    return task, updated(config, cache=file.cache(cache), data=config.data or own_data(task))


def stored_fingerprint(path: Path, config: Config, has_other_data: bool) -> str | None:
    """The `fingerprint` with which `read_data` reads the data of the config at `path`."""
    if config.measured:
        return config.measured.data_fingerprint
    # If sweeper wrote it, its data passed the checks that there were then.
    is_ours = path.is_file() and "format" in open_config(path).entries
    return "" if is_ours and not has_other_data else None


def has_command(reference: str) -> bool:
    """Whether a sweep file, a config or a sweep's folder is for a user's command."""
    path = Path(reference)
    path = path / "recommended.yaml" if path.is_dir() else path
    return path.suffix != ".py" and path.is_file() and "command" in read_yaml(path).mapping()


def side_for(task: AnyTask, data: DataIndex[Any], knobs: KnobValues) -> int:
    """The shorter side of a copy that these knobs need not enlarge."""
    items = data.train[:: 1 + len(data.train) // _SIZED_ITEMS]
    media = (task.media(item, knobs, "train")[0] for item in items)
    return max(needed_side(it.source.size, it.size) for it in media)
