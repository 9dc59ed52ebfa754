"""From what the user said to the space and baseline that are searched."""

import math
import random
from collections.abc import Collection, Mapping
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import KnobValues
from sweeper.config.space import Choice, Domain, Space, fixed, grid_values
from sweeper.data.index import DataIndex
from sweeper.state.hardware import Hardware
from sweeper.system.cores import cpu_has_bf16
from sweeper.training.knobs import canonicalise_loop_knobs
from sweeper.training.sweepable import AnySweepable
from sweeper.training.task import Task
from sweeper.workload.settings import Settings

_SAMPLE_SIZE = 4096
_LARGEST_GRID = 200_000  # Optuna lists the whole grid for each point


class Canonicaliser:
    """Turns a point of the space into the configuration that is really trained here."""

    def __init__(
        self,
        task: AnySweepable,
        data: DataIndex[Any],
        device: str,
        without_weights: Collection[str] = (),
    ) -> None:
        self._task, self._data = task, data
        self._device, self._without_weights = device, without_weights
        self.has_amp = device == "cuda" or cpu_has_bf16()

    def canonicalise(self, drawn: KnobValues) -> KnobValues:
        if not isinstance(self._task, Task):
            return drawn
        knobs = canonicalise_loop_knobs(
            self._task.canonicalise(self._data, drawn),
            self._device,
            self.has_amp,
            self._task.has_media,
        )
        source = self._task.weights_for(knobs) if self._without_weights else None
        if source and source.backbone in self._without_weights:
            return self.canonicalise(drawn | {"pretrained": False})
        return knobs

    def canonicalise_or_none(self, drawn: KnobValues) -> KnobValues | None:
        try:
            return self.canonicalise(drawn)
        except BadInputError:
            return None


def default_values(task: AnySweepable, data: DataIndex[Any]) -> KnobValues:
    return {name: knob.default for name, knob in task.all_knobs.items()} | task.defaults_for(data)


def fixed_values(domains: Mapping[str, Domain]) -> KnobValues:
    return {
        name: domain.values[0]
        for name, domain in domains.items()
        if isinstance(domain, Choice) and domain.size == 1
    }


def baseline_of(settings: Settings, data: DataIndex[Any], with_cache: bool = False) -> KnobValues:
    """A knob that the user has fixed holds for the baseline too, unless their baseline names it.

    Not so the cache: the baseline stands for what they run today.
    """
    kept = {
        name: it
        for name, it in fixed_values(settings.domains).items()
        if with_cache or name != "cache"
    }
    return (
        default_values(settings.task, data) | settings.default_baseline | kept | settings.baseline
    )


def build_space(
    settings: Settings, data: DataIndex[Any], hardware: Hardware
) -> tuple[Space, KnobValues]:
    """The space and the baseline, each with a value for every knob."""
    task = settings.task
    baseline = baseline_of(settings, data)
    domains: dict[str, Domain] = {name: fixed(value) for name, value in baseline.items()}
    if task.has_media:  # no one should have to know of the cache to gain by it
        domains["cache"] = Choice(values=(False, True))
    domains |= _fitted(settings.default_domains, hardware) | settings.domains
    for name, domain in domains.items():
        for value in {baseline[name], *(domain.values if isinstance(domain, Choice) else ())}:
            task.check_value(name, value)
    space = Space(domains=domains)
    _refuse_vast_grid(settings, space)
    usable = workable_configurations(task, data, space)
    _refuse_unusable_values(settings, data, space, usable)
    return space, _workable_baseline(settings, data, baseline, space)


def workable_configurations(
    task: AnySweepable, data: DataIndex[Any], space: Space
) -> list[KnobValues]:
    """Those points of a survey of the space whose values go together."""
    workable, complaint = [], None
    for drawn in space.profile(_SAMPLE_SIZE, random.Random(0)):
        try:
            task.canonicalise(data, drawn)
        except BadInputError as error:
            complaint = error
        else:
            workable.append(drawn)
    if not workable:
        raise BadInputError(f"no configuration in the space can be trained: {complaint}")
    return workable


def _fitted(domains: dict[str, Domain], hardware: Hardware) -> dict[str, Domain]:
    """The default space, without more workers than a slot has cores to run."""
    workers = domains.get("workers")
    if not isinstance(workers, Choice):
        return domains
    cores = len(hardware.slots[0])
    kept = tuple(count for count in workers.values if int(count) <= cores) or workers.values[:1]
    return domains | {"workers": Choice(values=kept)}


def _refuse_vast_grid(settings: Settings, space: Space) -> None:
    learning = [name for name, knob in settings.task.all_knobs.items() if not knob.speed_only]
    size = math.prod(len(grid_values(space.domains[name])) for name in learning)
    if settings.sampler == "grid" and size > _LARGEST_GRID:
        raise BadInputError(
            f"the grid has {size:,} points, and --sampler grid takes up to {_LARGEST_GRID:,}. "
            "Fix some knobs with --set, or use another sampler."
        )


def _refuse_unusable_values(
    settings: Settings, data: DataIndex[Any], space: Space, usable: list[KnobValues]
) -> None:
    """A value that the user listed must not be dropped in silence."""
    for name, domain in settings.domains.items():
        for value in domain.values if isinstance(domain, Choice) and domain.size <= 100 else ():
            if not any(drawn[name] == value for drawn in usable):
                narrowed = Space(domains=space.domains | {name: fixed(value)})
                try:
                    workable_configurations(settings.task, data, narrowed)
                except BadInputError as error:
                    raise BadInputError(f"with {name}={value}, {error}") from None


def _workable_baseline(
    settings: Settings, data: DataIndex[Any], baseline: KnobValues, space: Space
) -> KnobValues:
    """Where the user's values do not go with a default, that default gives way."""
    try:
        settings.task.canonicalise(data, baseline)
    except BadInputError as error:
        for name, domain in space.domains.items():
            if name in settings.baseline or not isinstance(domain, Choice):
                continue
            for value in domain.values:
                if Canonicaliser(settings.task, data, "cpu").canonicalise_or_none(
                    baseline | {name: value}
                ):
                    return baseline | {name: value}
        raise BadInputError(f"the baseline cannot be trained: {error}") from None
    return baseline
