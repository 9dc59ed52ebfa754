"""Everything that is checked and fetched before Ray starts, for a new sweep or a resumed one."""

import platform
import uuid
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from sweeper import __version__
from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.record import updated
from sweeper.base.units import format_bytes, format_duration
from sweeper.config.knobs import KnobValues
from sweeper.config.ranks import RANKS_KNOB, rank_counts
from sweeper.config.space import Space, fixed
from sweeper.config.spec import NO_AMP_NOTICE, Limits, SweepSpec, open_knobs
from sweeper.data.cache.store import CacheStore
from sweeper.data.index import DataIndex, OnProgress
from sweeper.script.task import CommandTask
from sweeper.standalone.task_check import check_task
from sweeper.state.hardware import Hardware
from sweeper.state.resuming import resumed_spec
from sweeper.store.folder import SweepFolder
from sweeper.sweep.changes import changed, refuse_edited_file
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.machines import Machines
from sweeper.sweep.node_data import NodePaths
from sweeper.tracking.uri import redacted
from sweeper.training.registry import load_task
from sweeper.training.sweepable import AnySweepable
from sweeper.training.task import Task
from sweeper.worker.hardware import refuse_too_many_ranks
from sweeper.workload.command_settings import command_notes, data_fraction_for
from sweeper.workload.data import describe_changes, read_data, summarise
from sweeper.workload.observer import Observer
from sweeper.workload.request import ResumeRequest, SweepRequest
from sweeper.workload.settings import Settings, for_demo_data
from sweeper.workload.space import (
    Canonicaliser,
    build_space,
    default_values,
    fixed_values,
    workable_configurations,
)
from sweeper.workload.weights import Weights, gather_weights

_DOWNLOAD_SHARE = 0.25  # of the budget
_TAO_CACHE_NOTE = (
    "The search has no cache, since TAO has none. `sweeper diagnose --spec` measures what "
    "`sweeper prepare` or our own trainer would gain."
)
_LIBRARIES = ("torch", "torchvision", "timm", "av", "ray", "optuna")


@dataclass(frozen=True)
class Prepared:
    spec: SweepSpec
    task: AnySweepable
    data: DataIndex[Any]
    hardware: Hardware
    weights: Weights
    machines: Machines
    sites: dict[str, NodePaths]  # by node

    @property
    def slot_ram_bytes(self) -> int:
        nodes = self.hardware.by_name.values()
        return min(self.sites[node.name].ram_bytes // len(node.slots) for node in nodes)

    @property
    def canonicaliser(self) -> Canonicaliser:
        return Canonicaliser(self.task, self.data, self.hardware.device, self.weights.missing)

    def ready_cache(self) -> str | None:
        configurations = _configurations(self.task, self.data, self.spec.space, self.spec.baseline)
        cores = len(self.hardware.slots[0])
        return self.machines.ready_cache(configurations, cores)


def prepare_new(
    request: SweepRequest,
    settings: Settings,
    tracking_uri: str | None,
    machines: Machines,
    clock: BudgetClock,
    observer: Observer,
) -> Prepared:
    task, counts = settings.task, _rank_counts(settings)
    hardware = _hardware_for(counts, machines, request.gpus, request.cpu_slots)
    command = task.command if isinstance(task, CommandTask) else None
    notes = command_notes(command, settings.limits, hardware, request.storage) if command else []
    if settings.prices:
        settings.prices.refuse_gaps(counts)
    data = read_data(
        task, settings.data, settings.seed, _within_budget(clock, observer), settings.data_options
    )
    settings, space, baseline = _settings_and_space(settings, data, hardware)
    if task.has_media and not hardware.nodes and not _can_cache(settings):
        notes.append(
            "The cache's folder cannot be written to, so every trial runs with cache=false. "
            "--cache-dir names another."
        )
        space = Space(domains=space.domains | {"cache": fixed(False)})
        baseline |= {"cache": False}
    weights = gather_weights(
        task,
        data,
        _configurations(task, data, space, baseline),
        settings.weights,
        _download_s(clock),
    )
    stored = updated(
        settings,
        data_fraction=data_fraction_for(task, data, settings.data_fraction),
        tracking_uri=tracking_uri and redacted(tracking_uri),
    )
    spec = SweepSpec(
        **stored.option_values(),
        id=uuid.uuid4().hex,
        task=settings.task_reference,
        command=command,
        metric_name=task.metric_name,
        goal=task.goal,
        data=summarise(task, settings.data, settings.data_options, data),
        space=space,
        space_file=settings.space_file,
        baseline=baseline,
        baseline_is_default=not (
            settings.baseline or settings.tao_spec or getattr(task, "baseline", None)
        ),
        epochs_are_given=settings.epochs_are_given,
        noise_allowance=settings.noise_allowance,
        speed_knobs=tuple(
            it for it in open_knobs(space, baseline) if task.all_knobs[it].speed_only
        ),
        weights=weights.origins,
        versions={"sweeper": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        notes=(
            *notes,
            *settings.model_notes,
            *settings.data_notes,
            *([_TAO_CACHE_NOTE] if settings.tao_spec else []),
            *_weights_notes(weights),
            *_hardware_notes(task, data, space, baseline, hardware),
        ),
    )
    prepared = _stocked(spec, task, data, hardware, weights, machines, observer)
    if not machines.address:
        check_task(task, spec, data, hardware, prepared.sites[""].cache, clock.left_s, observer)
    return prepared


def prepare_again(
    request: ResumeRequest,
    folder: SweepFolder,
    spec: SweepSpec,
    machines: Machines,
    clock: BudgetClock,
    observer: Observer,
) -> Prepared:
    """Refuses unless new results would be comparable with the old."""
    task = CommandTask.of(spec) if spec.command else load_task(spec.task)
    if removed := sorted(set(spec.space.domains) - set(task.all_knobs)):
        raise changed("the task's knobs have", f"it no longer has {', '.join(removed)}")
    gpus = spec.gpus if request.gpus is None else request.gpus
    counts = rank_counts(spec.space.domains.get(RANKS_KNOB), spec.baseline)
    hardware = _hardware_for(counts, machines, gpus, None if gpus else spec.cpu_slots)
    if spec.command:
        command_notes(spec.command, spec.limits, hardware, folder.storage)
    refuse_edited_file(spec, task)
    path = request.data or spec.data.path
    if request.data and spec.is_demo:
        raise BadInputError("this sweep ran on demo data. Start a new one for your own data.")
    if path and not request.data and not path.exists():
        raise BadInputError(f"the data is no longer at {path}. Pass its new place as --data.")
    before, on_progress = folder.read_manifest(), _within_budget(clock, observer)
    data = read_data(task, path, spec.seed, on_progress, spec.data.options, before)
    if data.fingerprint() != spec.data.fingerprint:
        raise changed("the data has", describe_changes(before, data.manifest()) if before else None)

    added = {
        name: it for name, it in default_values(task, data).items() if name not in spec.baseline
    }
    spec = resumed_spec(spec, str(request.data.absolute()) if request.data else None, added)
    missing = {name for name, origin in spec.weights.items() if origin.missing_because}
    canonicaliser = Canonicaliser(task, data, hardware.device, missing)
    configurations = map(
        canonicaliser.canonicalise, _configurations(task, data, spec.space, spec.baseline)
    )
    named = {name: origin.file for name, origin in spec.weights.items() if origin.file}
    weights = gather_weights(task, data, configurations, named, _download_s(clock))
    for name, origin in weights.origins.items():
        if origin.sha256 != spec.weights[name].sha256:
            raise changed(f"the weights of {name} have", origin.missing_because or origin.source)
    weights = Weights(spec.weights, weights.files)
    return _stocked(spec, task, data, hardware, weights, machines, observer)


def _settings_and_space(
    settings: Settings, data: DataIndex[Any], hardware: Hardware
) -> tuple[Settings, Space, KnobValues]:
    """The demo's narrow space gives way to the default one if the user's values do not fit it."""
    if (demo := for_demo_data(settings)) is not settings:
        with suppress(BadInputError):
            return demo, *build_space(demo, data, hardware)
    return settings, *build_space(settings, data, hardware)


def _can_cache(settings: Settings) -> bool:
    """A folder that the user named is refused later, if need be."""
    return settings.cache.folder is not None or CacheStore(settings.cache).is_usable()


def _stocked(
    spec: SweepSpec,
    task: AnySweepable,
    data: DataIndex[Any],
    hardware: Hardware,
    weights: Weights,
    machines: Machines,
    observer: Observer,
) -> Prepared:
    sites = machines.take_data(spec, task, data)
    if lost := [name for name in hardware.by_name if name not in sites]:
        raise SweeperError(f"node {lost[0]} was lost before the sweep began. Start it again.")
    prepared = Prepared(spec, task, data, hardware, weights, machines, sites)
    _warn_of_limits(spec.limits, hardware, prepared.slot_ram_bytes, observer)
    return prepared


def _rank_counts(settings: Settings) -> set[int]:
    domains = settings.default_domains | settings.domains
    given = settings.default_baseline | fixed_values(settings.domains) | settings.baseline
    return rank_counts(domains.get(RANKS_KNOB), given)


def _hardware_for(
    counts: set[int], machines: Machines, gpus: int | None, cpu_slots: int | None
) -> Hardware:
    hardware = machines.find_hardware(gpus, cpu_slots, max(counts))
    refuse_too_many_ranks(max(counts), hardware, f"{RANKS_KNOB}={max(counts)}")
    return hardware


def _configurations(
    task: AnySweepable, data: DataIndex[Any], space: Space, baseline: KnobValues
) -> list[KnobValues]:
    return [
        task.canonicalise(data, drawn)
        for drawn in (baseline, *workable_configurations(task, data, space))
    ]


def _download_s(clock: BudgetClock) -> float:
    return max(5.0, _DOWNLOAD_SHARE * clock.left_s)


def _within_budget(clock: BudgetClock, observer: Observer) -> OnProgress:
    def on_progress(done: int, total: int) -> None:
        observer.reading_data(done, total)
        if clock.left_s < 0 and done != total:
            raise SweeperError(
                f"the budget ran out while reading the data ({done:,} files in "
                f"{format_duration(clock.elapsed_s)}). Pass a larger --budget."
            )

    return on_progress


def _weights_notes(weights: Weights) -> list[str]:
    return [
        f"No pretrained weights for {name}: {weights.origins[name].missing_because}. It starts "
        f"from scratch and is recorded as pretrained=false (--weights {name}=FILE gives it some)."
        for name in sorted(weights.missing)
    ]


def _hardware_notes(
    task: AnySweepable, data: DataIndex[Any], space: Space, baseline: KnobValues, hardware: Hardware
) -> list[str]:
    notes = []
    wants_amp = isinstance(task, Task) and (baseline["amp"] or True in space.domains["amp"])
    if wants_amp and not Canonicaliser(task, data, hardware.device).has_amp:
        notes.append(NO_AMP_NOTICE)
    return notes


def _warn_of_limits(limits: Limits, hardware: Hardware, share: int, observer: Observer) -> None:
    if limits.max_vram_bytes and not hardware.gpus:
        observer.note("--max-vram has no effect: this sweep uses no GPU.")
    if limits.max_ram_bytes and limits.max_ram_bytes > share:
        observer.note(
            f"--max-ram is above a slot's share of free RAM ({format_bytes(share)}). A trial over "
            "its share is stopped if the machine runs short."
        )
