"""The one configuration that `diagnose`, `scale` or `prepare` is about, with its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from sweeper.core.config import Config, is_config, open_config, parse_config
from sweeper.core.data_options import parse_given_options
from sweeper.core.errors import BadInputError
from sweeper.core.knobs import KnobValues
from sweeper.core.loading import CacheSettings
from sweeper.core.space import Domain
from sweeper.core.spec import Limits
from sweeper.core.sweep_file import parse_assignments, parse_values
from sweeper.core.yaml_tree import Node, read_yaml
from sweeper.data.index import DataIndex
from sweeper.sweep.command_settings import command_reference, command_task, own_task
from sweeper.sweep.data import read_data
from sweeper.sweep.observer import Observer
from sweeper.sweep.request import SubjectRequest, SweepRequest
from sweeper.sweep.settings import read_settings
from sweeper.sweep.space import Settler, baseline_of, default_values
from sweeper.training.dataset_task import own_data
from sweeper.training.registry import absolute_reference, load_task
from sweeper.training.sweepable import AnySweepable
from sweeper.training.task import AnyTask, Task

TaskT = TypeVar("TaskT", bound=AnySweepable)


@dataclass(frozen=True)
class SubjectOf(Generic[TaskT]):
    task: TaskT
    config: Config  # with every knob
    data: DataIndex[Any]
    limits: Limits
    swept: dict[str, Domain]  # what a sweep would vary; empty for a config
    tao_spec: Path | None = None


Subject = SubjectOf[AnyTask]


def read_subject(request: SubjectRequest, observer: Observer, trains: bool = True) -> Subject:
    found = read_any_subject(request, observer, trains)
    return SubjectOf(
        own_task(found.task), found.config, found.data, found.limits, found.swept, found.tao_spec
    )


def read_any_subject(
    request: SubjectRequest, observer: Observer, trains: bool = True
) -> SubjectOf[AnySweepable]:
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
        return SubjectOf(
            task,
            config.model_copy(update={"data": place, "data_options": options, "knobs": knobs}),
            data,
            request.limits,
            {},
        )

    settings = read_settings(
        SweepRequest(
            request.reference,
            request.data,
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
    return SubjectOf(settings.task, config, data, settings.limits, swept, settings.tao_spec)


def read_config(path: Path, cache: CacheSettings, given: Node) -> tuple[AnySweepable, Config]:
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
    return task, config.model_copy(update={"cache": file.cache(cache), "data": data})


def has_command(reference: str) -> bool:
    """Whether a sweep file, a config or a sweep's folder is for a user's command."""
    path = Path(reference)
    path = path / "recommended.yaml" if path.is_dir() else path
    return path.suffix != ".py" and path.is_file() and "command" in read_yaml(path).mapping()


def without_weights(task: AnySweepable, settler: Settler, knobs: KnobValues) -> KnobValues:
    """Starting weights do not change the time, so none are fetched."""
    knobs = settler.settle(knobs)
    has_weights = isinstance(task, Task) and task.weights_for(knobs)
    return knobs | {"pretrained": False} if has_weights else knobs
