"""The one-knob changes of a configuration that may save time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.space import Choice, Domain, Range, grid_values
from sweeper.config.spec import SweepSpec
from sweeper.config.variation import FRAMES_KNOB, is_tuning_knob, varied
from sweeper.search.schema import KnobSchema

_MOST_VALUES, _MOST_FRAME_COUNTS = 4, 8  # of one knob


@dataclass(frozen=True)
class Step:
    """A configuration that differs from the walk's start in one knob."""

    knob: str
    drawn: KnobValues
    knobs: KnobValues  # canonicalised by the task
    is_required: bool  # it is trained even if it saves no time
    is_smaller: bool  # by the task's guess or the knob's nature; otherwise only a probe can tell
    is_number: bool
    is_lower: bool  # a number, and below the start's

    @property
    def value(self) -> KnobValue:
        return self.drawn[self.knob]


def start_of(spec: SweepSpec, schema: KnobSchema, anchor: KnobValues) -> KnobValues | None:
    """The point of the space that is nearest to the anchor, which itself need not lie in it."""
    moved = {name: nearest_in(_allowed(spec, name), anchor[name]) for name in schema.learning}
    return anchor | moved if schema.canonicalise(anchor | moved) else None


def steps_from(spec: SweepSpec, schema: KnobSchema, start: KnobValues) -> list[Step]:
    """Every listed number of frames, and the other knobs' values that are not known to be dearer.

    Learning rates and batch sizes are left to the race, since short runs misjudge them.
    """
    if (own := schema.canonicalise(start)) is None:
        return []
    seen, steps = {schema.training_of(own)}, []
    for name in schema.learning:
        if schema.knobs[name].cost == "none" or name == RANKS_KNOB or is_tuning_knob(name):
            continue
        found = []
        for step in _steps_of(spec, schema, start, name, schema.relative_cost(own)):
            if (training := schema.training_of(step.knobs)) not in seen:
                seen.add(training)
                found.append(step)
        steps += _thinned(found, _MOST_FRAME_COUNTS if name == FRAMES_KNOB else _MOST_VALUES)
    return steps


def _steps_of(
    spec: SweepSpec, schema: KnobSchema, start: KnobValues, name: str, own_cost: float
) -> Iterator[Step]:
    domain, knob = spec.space.domains[name], schema.knobs[name]
    for value in grid_values(domain):
        drawn = varied(spec.space, start, name, value)
        if (knobs := schema.canonicalise(drawn)) is None:
            continue
        cost, is_required = schema.relative_cost(knobs), name == FRAMES_KNOB
        is_lower = knob.is_number and float(value) < float(start[name])
        is_smaller, is_larger = cost < own_cost, cost > own_cost
        if cost == own_cost and knob.cost == "grows":
            is_smaller = float(value) < float(start[name])
            is_larger = not is_smaller
        is_rate = isinstance(domain, Range) and not domain.is_whole  # a weight decay, say
        if is_required or is_smaller or not (is_larger or is_rate):
            yield Step(name, drawn, knobs, is_required, is_smaller, knob.is_number, is_lower)


def _thinned(steps: list[Step], most: int) -> list[Step]:
    """At most so many, with the first and the last."""
    if len(steps) <= most:
        return steps
    return [steps[round(place * (len(steps) - 1) / (most - 1))] for place in range(most)]


def _allowed(spec: SweepSpec, name: str) -> Domain:
    domain = spec.space.domains[name]
    return Choice(values=grid_values(domain)) if spec.sampler == "grid" else domain


def nearest_in(domain: Domain, value: KnobValue) -> KnobValue:
    """The value itself, or the domain's nearest."""
    if value in domain:
        return value
    if isinstance(domain, Range):
        return domain.tidy(float(value))
    if not domain.is_ordered:
        return domain.values[0]
    scale = math.log if min(map(float, (value, *domain.values))) > 0 else float
    return min(domain.values, key=lambda it: abs(scale(float(it)) - scale(float(value))))
