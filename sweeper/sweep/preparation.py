"""Everything that is checked and fetched before Ray starts, for a new sweep or a resumed one."""

import platform
import uuid
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from sweeper import __version__
from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.record import updated
from sweeper.base.units import format_duration
from sweeper.config.knobs import KnobValues
from sweeper.config.options import Limits
from sweeper.config.ranks import RANKS_KNOB, rank_counts
from sweeper.config.space import Space, fixed
from sweeper.config.spec import SweepSpec, open_knobs
from sweeper.data.cache.store import CacheStore
from sweeper.data.index import OnProgress
from sweeper.results.sweep import Sweep
from sweeper.search.schema import KnobSchema
from sweeper.standalone.task_check import check_task
from sweeper.state.hardware import Hardware
from sweeper.state.resuming import resumed_spec
from sweeper.store.folder import SweepFolder
from sweeper.sweep.changes import changed, refuse_edited_file
from sweeper.sweep.clock import BudgetClock
from sweeper.sweep.machines import Machines
from sweeper.sweep.node_data import NodePaths
from sweeper.sweep.setup_notes import amp_notes, compile_notes, warn_of_limits, weights_notes
from sweeper.system.slots import refuse_too_many_ranks
from sweeper.tracking.uri import redacted
from sweeper.workload.card import weakest_card
from sweeper.workload.data import describe_changes
from sweeper.workload.gpu_defaults import demo_for_card, for_card
from sweeper.workload.loading import open_runner, own_loop, stored_task
from sweeper.workload.lossy import choose_lossy, describe_lossy
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import for_demo_data
from sweeper.workload.request import ResumeRequest
from sweeper.workload.runner import Runner
from sweeper.workload.settings import Settings
from sweeper.workload.space import (
    backbones_to_leave_out,
    build_space,
    fixed_values,
    outside_notes,
    without_backbones,
    workable_configurations,
)
from sweeper.workload.weights import Weights

_DOWNLOAD_SHARE = 0.25  # of the budget
_TAO_CACHE_NOTE = (
    "The search has no cache, since TAO has none. `sweeper diagnose --spec` measures what "
    "`sweeper prepare` or our own trainer would gain."
)
_NO_CACHE_NOTE = (
    "The cache's folder cannot be written to, so every trial runs with cache=false. "
    "--cache-dir names another."
)
_LIBRARIES = ("torch", "torchvision", "timm", "av", "ray", "optuna")


@dataclass(frozen=True)
class Prepared:
    """A sweep that is ready for its first job."""

    spec: SweepSpec
    runner: Runner
    hardware: Hardware
    weights: Weights
    machines: Machines
    node_paths: dict[str, NodePaths]  # by node

    @property
    def slot_ram_bytes(self) -> int:
        """A slot's share of the free RAM, on the node where that is least."""
        nodes = self.hardware.by_name.values()
        return min(self.node_paths[node.name].ram_bytes // len(node.slots) for node in nodes)

    @property
    def schema(self) -> KnobSchema:
        task = self.runner.task
        return KnobSchema(task.all_knobs, self.canonicalise_or_none, task.relative_cost)

    def canonicalise(self, drawn: KnobValues) -> KnobValues:
        """What a point of the space really trains, on this hardware and with these weights."""
        return self.runner.canonicalise(drawn, self.hardware.device, self.weights.missing)

    def canonicalise_or_none(self, drawn: KnobValues) -> KnobValues | None:
        return self.runner.canonicalise_or_none(drawn, self.hardware.device, self.weights.missing)

    def shared_knobs(self) -> KnobValues:
        """The values that every trial will really have, such as `pretrained` without weights."""
        drawn = _configurations(self.runner, self.spec.space, self.spec.baseline)
        first, *others = filter(None, map(self.canonicalise_or_none, drawn))
        return {
            name: value
            for name, value in first.items()
            if all(it.get(name) == value for it in others)
        }

    def ready_cache(self) -> str | None:
        configurations = _configurations(self.runner, self.spec.space, self.spec.baseline)
        return self.machines.ready_cache(configurations, len(self.hardware.slots[0]))


def prepare_new(
    settings: Settings,
    storage: Path | None,
    tracking_uri: str | None,
    machines: Machines,
    clock: BudgetClock,
    observer: Observer,
    earlier: Sweep | None = None,
) -> Prepared:
    """Find the hardware, read the data, fix the space and fetch the weights of a new sweep."""
    task, counts = settings.task, _rank_counts(settings)
    hardware = _hardware_for(counts, machines, settings.gpus, settings.cpu_slots)
    if settings.prices:
        settings.prices.refuse_gaps(counts)
    runner = _with_data(settings, earlier, _within_budget(clock, observer))
    notes = _check_runner(runner, settings.limits, hardware, machines, storage)
    settings, space, baseline = _settings_and_space(settings, runner, hardware)
    notes = [*settings.space_notes, *notes, *outside_notes(settings, baseline)]
    if task.has_media and not hardware.nodes and not _can_cache(settings):
        notes.append(_NO_CACHE_NOTE)
        space = Space(domains=space.domains | {"cache": fixed(False)})
        baseline |= {"cache": False}
    configurations = _configurations(runner, space, baseline)
    space, baseline, lossy_notes = _with_lossy_storage(
        settings, runner, space, baseline, configurations
    )
    notes += lossy_notes
    named = _named_weights(settings, runner, configurations)
    weights = runner.gather_weights(configurations, named, _download_s(clock))
    left_out = backbones_to_leave_out(settings, runner, space, baseline, weights)
    space = without_backbones(space, left_out)
    notes += [*settings.model_notes, *settings.data_notes]
    notes += [_TAO_CACHE_NOTE] if settings.tao_spec else []
    notes += [
        *weights_notes(weights, set(left_out.values())),
        *amp_notes(runner, space, baseline, hardware),
        *compile_notes(runner, space, baseline, hardware),
    ]
    stored = updated(
        settings,
        data_fraction=runner.data_fraction(settings.data_fraction),
        tracking_uri=tracking_uri and redacted(tracking_uri),
    )
    spec = _new_spec(stored, runner, space, baseline, weights, notes)
    spec = updated(spec, decoded_sizes=runner.decoded_sizes(configurations))
    prepared = _on_every_node(spec, runner, hardware, weights, machines, observer)
    if not machines.address:
        check_task(runner, spec, hardware, clock.left_s, observer)
    return prepared


def prepare_again(
    request: ResumeRequest,
    folder: SweepFolder,
    spec: SweepSpec,
    machines: Machines,
    clock: BudgetClock,
    observer: Observer,
) -> Prepared:
    """Prepare a stored sweep to go on. Refuses unless new results would compare with the old."""
    task = stored_task(spec)
    if removed := sorted(set(spec.space.domains) - set(task.all_knobs)):
        raise changed(
            "the task's knobs have", f"it no longer has {', '.join(removed)}", folder.path
        )
    gpus = spec.gpus if request.gpus is None else request.gpus
    counts = rank_counts(spec.space.domains.get(RANKS_KNOB), spec.baseline)
    hardware = _hardware_for(counts, machines, gpus, None if gpus else spec.cpu_slots)
    refuse_edited_file(spec, task, folder.path)
    path = request.data or spec.data.path
    if request.data and spec.is_demo:
        raise BadInputError("this sweep ran on demo data. Start a new one for your own data.")
    if path and not request.data and not path.exists():
        raise BadInputError(f"the data is no longer at {path}. Pass its new place as --data.")
    before, on_progress = folder.read_manifest(), _within_budget(clock, observer)
    runner = open_runner(
        task, path, spec.seed, on_progress, spec.data.options, before, spec.data.fingerprint
    )
    _check_runner(runner, spec.limits, hardware, machines, folder.storage)
    if runner.summary.fingerprint != spec.data.fingerprint:
        how = describe_changes(before, runner.manifest()) if before else None
        raise changed(
            "the data has", how, folder.path, ["--data", str(path)] if request.data else []
        )
    defaults = runner.default_knobs() | task.former_values
    added = {name: value for name, value in defaults.items() if name not in spec.baseline}
    spec = resumed_spec(spec, str(request.data.absolute()) if request.data else None, added)
    weights = _same_weights(spec, runner, hardware, _download_s(clock), folder.path)
    return _on_every_node(spec, runner, hardware, weights, machines, observer)


def _with_data(settings: Settings, earlier: Sweep | None, on_progress: OnProgress) -> Runner:
    """Data that an earlier sweep had is read and split as it was then."""
    arguments = settings.task, settings.data, settings.seed, on_progress, settings.data_options
    if earlier:
        spec = earlier.state.spec
        if (spec.seed, spec.data.options) == (settings.seed, settings.data_options):
            with suppress(BadInputError):
                manifest = earlier.folder.read_manifest()
                runner = open_runner(*arguments, manifest, spec.data.fingerprint)
                if runner.summary.fingerprint == spec.data.fingerprint:
                    return runner
    return open_runner(*arguments)


def _named_weights(
    settings: Settings, runner: Runner, configurations: list[KnobValues]
) -> dict[str, Path]:
    """The user's files, with an earlier sweep's for the backbones that are still in the space."""
    used = set() if "" in settings.weights else set(map(runner.weights_name, configurations))
    earlier = {name: file for name, file in settings.earlier_weights.items() if name in used}
    return earlier | settings.weights


def _new_spec(
    settings: Settings,
    runner: Runner,
    space: Space,
    baseline: KnobValues,
    weights: Weights,
    notes: list[str],
) -> SweepSpec:
    task = runner.task
    has_own_baseline = settings.baseline or settings.tao_spec or getattr(task, "baseline", None)
    speed_knobs = (it for it in open_knobs(space, baseline) if task.all_knobs[it].speed_only)
    return SweepSpec(
        **settings.option_values(),
        id=uuid.uuid4().hex,
        task=settings.task_reference,
        command=runner.command,
        metric_name=task.metric_name,
        goal=task.goal,
        data=runner.summary,
        space=space,
        space_file=settings.space_file,
        baseline=baseline,
        baseline_is_default=not has_own_baseline,
        epochs_are_given=settings.epochs_are_given,
        noise_allowance=settings.noise_allowance,
        speed_knobs=tuple(speed_knobs),
        weights=weights.origins,
        versions={"sweeper": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        notes=tuple(notes),
    )


def _same_weights(
    spec: SweepSpec, runner: Runner, hardware: Hardware, timeout_s: float, sweep: Path
) -> Weights:
    """The weights that the sweep began with, fetched again."""
    missing = {name for name, origin in spec.weights.items() if origin.missing_because}
    configurations = (
        runner.canonicalise(knobs, hardware.device, missing)
        for knobs in _configurations(runner, spec.space, spec.baseline)
    )
    named = {name: origin.file for name, origin in spec.weights.items() if origin.file}
    weights = runner.gather_weights(configurations, named, timeout_s)
    for name, origin in weights.origins.items():
        if origin.sha256 != spec.weights[name].sha256:
            how = origin.missing_because or origin.source
            raise changed(f"the weights of {name} have", how, sweep)
    return Weights(spec.weights, weights.files)


def _check_runner(
    runner: Runner, limits: Limits, hardware: Hardware, machines: Machines, storage: Path | None
) -> list[str]:
    """Refuses what cannot run, and returns notes. A cluster's nodes check their own programs."""
    if hardware.nodes:
        runner.check_cluster(storage)
    else:
        runner.check_installed()
    if storage:
        machines.check_storage(storage)
    return runner.check_limits(limits, hardware)


def _settings_and_space(
    settings: Settings, runner: Runner, hardware: Hardware
) -> tuple[Settings, Space, KnobValues]:
    """The demo's narrow space gives way to the default one if the user's values do not fit it."""
    card = weakest_card(hardware)
    if (demo := for_demo_data(settings)) is not settings:
        demo = demo_for_card(demo, card)
        with suppress(BadInputError):
            return demo, *build_space(demo, runner, hardware)
    settings = for_card(settings, runner, card)
    return settings, *build_space(settings, runner, hardware)


def _with_lossy_storage(
    settings: Settings,
    runner: Runner,
    space: Space,
    baseline: KnobValues,
    configurations: list[KnobValues],
) -> tuple[Space, KnobValues, list[str]]:
    """Fix lossy knobs for all trials, the baseline too, where that pays; and say so."""
    if not runner.task.has_media:
        return space, baseline, []
    given = {*settings.domains, *settings.baseline, *settings.default_domains}
    cached = [knobs for knobs in configurations if knobs["cache"]]
    choice = choose_lossy(
        own_loop(runner).task, own_loop(runner).data, cached, settings.cache, given
    )
    if choice:
        domains = {name: fixed(value) for name, value in choice.knobs.items()}
        space, baseline = Space(domains=space.domains | domains), baseline | choice.knobs
    varying = open_knobs(space, baseline)
    shared = {name: value for name, value in baseline.items() if name not in varying}
    notice = describe_lossy(shared, choice.reason if choice else "")
    return space, baseline, [notice] if notice else []


def _can_cache(settings: Settings) -> bool:
    """A folder that the user named is refused later, if need be."""
    return settings.cache.folder is not None or CacheStore(settings.cache).is_usable()


def _on_every_node(
    spec: SweepSpec,
    runner: Runner,
    hardware: Hardware,
    weights: Weights,
    machines: Machines,
    observer: Observer,
) -> Prepared:
    node_paths = machines.take_data(spec, runner)
    if lost := [name for name in hardware.by_name if name not in node_paths]:
        raise SweeperError(f"node {lost[0]} was lost before the sweep began. Start it again.")
    prepared = Prepared(spec, runner, hardware, weights, machines, node_paths)
    warn_of_limits(spec.limits, hardware, prepared.slot_ram_bytes, observer)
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


def _configurations(runner: Runner, space: Space, baseline: KnobValues) -> list[KnobValues]:
    return [runner.canonicalise(it) for it in (baseline, *workable_configurations(runner, space))]


def _download_s(clock: BudgetClock) -> float:
    return max(5.0, _DOWNLOAD_SHARE * clock.left_s)


def _within_budget(clock: BudgetClock, observer: Observer) -> OnProgress:
    def on_progress(done: int, total: int) -> None:
        observer.reading_data(done, total)
        if clock.left_s < 0 and done != total:
            raise SweeperError(
                f"the budget ran out while reading the data ({done:,} files in "
                f"{format_duration(clock.elapsed_s)}). Pass a larger --budget, or first run "
                "`sweeper inspect` on it. Files that were read are not opened again."
            )

    return on_progress
