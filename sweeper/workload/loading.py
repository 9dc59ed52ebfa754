"""The one configuration that `diagnose`, `scale` or `prepare` is about, with its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.base.yaml_tree import YamlNode, read_yaml
from sweeper.config.config_file import Config, is_config, open_config, parse_config
from sweeper.config.data_options import parse_given_options
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheSettings, needed_side
from sweeper.config.space import Domain
from sweeper.config.spec import Limits
from sweeper.config.sweep_file import parse_assignments, parse_values
from sweeper.data.index import DataIndex
from sweeper.training.custom.dataset_task import own_data
from sweeper.training.registry import absolute_reference, load_task
from sweeper.training.sweepable import AnySweepable
from sweeper.training.task import AnyTask, Task
from sweeper.workload.command_settings import command_reference, command_task, own_task
from sweeper.workload.data import read_data
from sweeper.workload.observer import Observer
from sweeper.workload.request import SweepRequest, WorkloadRequest
from sweeper.workload.settings import read_settings
from sweeper.workload.space import Canonicaliser, baseline_of, default_values

TaskT = TypeVar("TaskT", bound=AnySweepable)

_SIZED_ITEMS = 500


@dataclass(frozen=True)
class WorkloadOf(Generic[TaskT]):
    task: TaskT
    config: Config  # with every knob
    data: DataIndex[Any]
    limits: Limits
    swept: dict[str, Domain]  # what a sweep would vary; empty for a config
    tao_spec: Path | None = None


Workload = WorkloadOf[AnyTask]


def read_workload(request: WorkloadRequest, observer: Observer, trains: bool = True) -> Workload:
    found = read_any_workload(request, observer, trains)
    return WorkloadOf(
        own_task(found.task), found.config, found.data, found.limits, found.swept, found.tao_spec
    )


def read_any_workload(
    request: WorkloadRequest, observer: Observer, trains: bool = True
) -> WorkloadOf[AnySweepable]:
    """A task or a sweep file stands for its baseline."""
    path, assignments = Path(request.reference), parse_assignments("--set", request.assignments)
    if (path / "journal.db").exists() or (
        path.suffix != ".py" and path.is_file() and is_config(path)
    ):
        if request.tao_spec:
            raise BadInputError(f"--spec goes with a task, and {path} has knobs of its own.")
        task, config = read_config(path, request.cache, assignments)
        assigned = parse_values(assignments, task.all_knobs)
        place = request.data or config.data
        options = config.data_options | parse_given_options(request.data_options, task.data_options)
        data = read_data(task, place, config.split_seed, observer.reading_data, options)
        knobs = default_values(task, data) | config.knobs | assigned
        return WorkloadOf(
            task,
            updated(config, data=place, data_options=options, knobs=knobs),
            data,
            request.limits,
            {},
        )

    settings = read_settings(
        SweepRequest(
            request.reference,
            data=request.data,
            limits=request.limits,
            cache=request.cache,
            data_options=request.data_options,
            # A command's knobs take their types from all the values that are given.
            baseline=request.assignments if has_command(request.reference) else (),
            tao_spec=request.tao_spec,
        )
    )
    for note in settings.model_notes * trains + settings.data_notes:
        observer.note(note)
    assigned = parse_values(assignments, settings.task.all_knobs)
    data = read_data(
        settings.task, settings.data, settings.seed, observer.reading_data, settings.data_options
    )
    config = settings.config(baseline_of(settings, data, with_cache=True) | assigned)
    domains = settings.default_domains | settings.domains
    swept = {name: domain for name, domain in domains.items() if name not in assigned}
    return WorkloadOf(settings.task, config, data, settings.limits, swept, settings.tao_spec)


def read_config(path: Path, cache: CacheSettings, given: YamlNode) -> tuple[AnySweepable, Config]:
    """From a config or a sweep's folder. `cache` and the `given` knobs are the command line's."""
    if path.is_dir():
        if not (path / "recommended.yaml").exists():
            raise BadInputError(f"{path} is a folder without a recommended.yaml.")
        path /= "recommended.yaml"
    file = open_config(path)
    reference = absolute_reference(file.value("task", str) or command_reference(file), path.parent)
    task: AnySweepable = command_task(file, [given], has_data=False) or load_task(reference)
    config = parse_config(file, reference, task.all_knobs, task.data_options)
    data = config.data or own_data(task)
    return task, updated(config, cache=file.cache(cache), data=data)


def has_command(reference: str) -> bool:
    """Whether a sweep file, a config or a sweep's folder is for a user's command."""
    path = Path(reference)
    path = path / "recommended.yaml" if path.is_dir() else path
    return path.suffix != ".py" and path.is_file() and "command" in read_yaml(path).mapping()


def without_weights(
    task: AnySweepable, canonicaliser: Canonicaliser, knobs: KnobValues
) -> KnobValues:
    """Starting weights do not change the time, so none are fetched."""
    knobs = canonicaliser.canonicalise(knobs)
    has_weights = isinstance(task, Task) and task.weights_for(knobs)
    return knobs | {"pretrained": False} if has_weights else knobs


def side_for(task: AnyTask, data: DataIndex[Any], knobs: KnobValues) -> int:
    """The shorter side of a copy that these knobs need not enlarge."""
    items = data.train[:: 1 + len(data.train) // _SIZED_ITEMS]
    media = (task.media(item, knobs, "train")[0] for item in items)
    return max(needed_side(it.source.size, it.size) for it in media)
