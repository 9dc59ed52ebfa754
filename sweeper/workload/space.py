"""From what the user said to the space and baseline that are searched."""

import itertools
import math
import random
from collections.abc import Collection, Mapping

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import KnobValue, KnobValues, format_knobs
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.space import Choice, Domain, Space, fixed, grid_values
from sweeper.state.hardware import Hardware
from sweeper.training.task import Task
from sweeper.workload.runner import Runner
from sweeper.workload.settings import Settings
from sweeper.workload.weights import Weights

_AS_TODAY = ("cache", RANKS_KNOB)  # lists of these ask what is gained over having none, or one
_SAMPLE_SIZE = 4096
_LARGEST_GRID = 200_000  # Optuna lists the whole grid for each point
_MOST_GIVING_WAY = 3  # of the baseline's defaults; an MViT sets the input type, frames and size


def fixed_values(domains: Mapping[str, Domain]) -> KnobValues:
    """The knobs whose domain is a single value."""
    return {
        name: domain.values[0]
        for name, domain in domains.items()
        if isinstance(domain, Choice) and domain.size == 1
    }


def baseline_of(settings: Settings, runner: Runner, with_cache: bool = False) -> KnobValues:
    """The baseline, with a value for every knob.

    A knob that the user has fixed holds for it too, unless their baseline names it. Not so the
    cache: the baseline stands for what they run today. Sweeper's own defaults also move to the
    nearest value that the user has listed.
    """
    kept = {
        name: value
        for name, value in fixed_values(settings.domains).items()
        if with_cache or name != "cache"
    }
    defaults = runner.default_knobs() | settings.default_baseline
    if settings.default_domains and settings.task.space_file and not settings.tao_spec:
        listed = {name: it for name, it in settings.domains.items() if name not in _AS_TODAY}
        defaults |= {name: _nearest(domain, defaults[name]) for name, domain in listed.items()}
    return defaults | kept | settings.baseline


def outside_notes(settings: Settings, baseline: KnobValues) -> list[str]:
    """Say where a knob's default, which the user may never have seen, is not among their values."""
    task = settings.task
    if settings.tao_spec or not isinstance(task, Task):
        return []
    named = {*settings.baseline, *getattr(task, "baseline", ()), *_AS_TODAY}
    outside = [
        name
        for name, domain in settings.domains.items()
        if name not in named
        and baseline[name] not in domain
        and not task.all_knobs[name].speed_only
    ]
    if not outside:
        return []
    return [
        f"The baseline has {format_knobs(baseline, outside)} by default, outside the values that "
        "you listed. --baseline KNOB=VALUE changes that."
    ]


def _nearest(domain: Domain, value: KnobValue) -> KnobValue:
    if value in domain:
        return value
    if not isinstance(domain, Choice):
        return domain.low if float(value) < domain.low else domain.high
    if not domain.is_ordered:
        return domain.values[0]
    return min(domain.values, key=lambda listed: abs(float(listed) - float(value)))


def build_space(settings: Settings, runner: Runner, hardware: Hardware) -> tuple[Space, KnobValues]:
    """The space and the baseline, each with a value for every knob."""
    task = settings.task
    baseline = baseline_of(settings, runner)
    domains: dict[str, Domain] = {name: fixed(value) for name, value in baseline.items()}
    if task.has_media:  # no one should have to know of the cache to gain by it
        domains["cache"] = Choice(values=(False, True))
    domains |= _fitted(settings.default_domains, hardware) | settings.domains
    for name, domain in domains.items():
        for value in {baseline[name], *(domain.values if isinstance(domain, Choice) else ())}:
            task.check_value(name, value)
    space = Space(domains=domains)
    if hardware.device != "cuda" or True not in domains.get("pretrained", ()):
        space = without_backbones(space, _unasked_gpu_backbones(settings))
    _refuse_vast_grid(settings, space)
    usable = workable_configurations(runner, space)
    _refuse_unusable_values(settings, runner, space, usable)
    return space, _workable_baseline(settings, runner, baseline, space)


def workable_configurations(runner: Runner, space: Space) -> list[KnobValues]:
    """A sample of the space, without the points whose values do not go together."""
    workable, complaint = [], None
    for drawn in space.sample(_SAMPLE_SIZE, random.Random(0)):
        try:
            runner.canonicalise(drawn)
        except BadInputError as error:
            complaint = error
        else:
            workable.append(drawn)
    if not workable:
        raise BadInputError(f"no configuration in the space can be trained: {complaint}")
    return workable


def backbones_to_leave_out(
    settings: Settings, runner: Runner, space: Space, baseline: KnobValues, weights: Weights
) -> dict[KnobValue, str]:
    """The values of `backbone` that would take trials from pretrained ones, each with the name of
    the weights that it lacks.

    The baseline's stays, since the search starts from it. All stay if the user lists
    `pretrained: false`, or if no other has weights either.
    """
    if not weights.missing or "backbone" not in space.swept:
        return {}
    names = {
        drawn["backbone"]: name
        for drawn in workable_configurations(runner, space)
        if (name := runner.weights_name(runner.canonicalise(drawn)))
    }
    own = runner.weights_name(runner.canonicalise(baseline | {"pretrained": True}))
    lacking = {value: name for value, name in names.items() if name in weights.missing - {own}}
    listed = (settings.default_domains if settings.is_inherited else {}) | settings.domains
    wants_scratch = False in listed.get("pretrained", ())
    if wants_scratch or weights.files.keys().isdisjoint(names.values()):
        unasked = _unasked_gpu_backbones(settings)
        return {value: name for value, name in lacking.items() if value in unasked}
    return lacking


def without_backbones(space: Space, backbones: Collection[KnobValue]) -> Space:
    """The space without these values of `backbone`."""
    if not backbones or not isinstance(domain := space.domains.get("backbone"), Choice):
        return space
    kept = tuple(value for value in domain.values if value not in backbones)
    return Space(domains=space.domains | {"backbone": Choice(values=kept or domain.values)})


def _unasked_gpu_backbones(settings: Settings) -> set[str]:
    """The task's `gpu_backbones`, unless the user has asked for them in some way."""
    if "backbone" in settings.domains or settings.is_inherited:
        return set()
    asked = {*settings.weights, settings.baseline.get("backbone")}
    return {name for name in settings.task.gpu_backbones if name not in asked}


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
    settings: Settings, runner: Runner, space: Space, usable: list[KnobValues]
) -> None:
    """A value that the user listed must not be dropped in silence."""
    for name, domain in settings.domains.items():
        for value in domain.values if isinstance(domain, Choice) and domain.size <= 100 else ():
            if not any(drawn[name] == value for drawn in usable):
                narrowed = Space(domains=space.domains | {name: fixed(value)})
                try:
                    workable_configurations(runner, narrowed)
                except BadInputError as error:
                    raise BadInputError(f"with {name}={value}, {error}") from None


def _workable_baseline(
    settings: Settings, runner: Runner, baseline: KnobValues, space: Space
) -> KnobValues:
    """Where the user's values do not go with the defaults, as few of those as possible give way."""
    try:
        runner.canonicalise(baseline)
    except BadInputError as error:
        choices = {
            name: domain.values
            for name, domain in space.domains.items()
            if name not in settings.baseline
            and isinstance(domain, Choice)
            and domain != fixed(baseline[name])
        }
        for count in range(1, _MOST_GIVING_WAY + 1):
            for names in itertools.combinations(choices, count):
                for values in itertools.product(*(choices[name] for name in names)):
                    changed = baseline | dict(zip(names, values, strict=True))
                    if runner.canonicalise_or_none(changed, "cpu"):
                        return changed
        raise BadInputError(f"the baseline cannot be trained: {error}") from None
    return baseline
