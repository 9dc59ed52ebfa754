"""From what the user asks to have measured to the variants of an ablation."""

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import KnobValue, format_value, identity
from sweeper.config.space import grid_values
from sweeper.config.variation import varied
from sweeper.report.effects.levels import is_continuous, levels_of
from sweeper.results.explain import pick_to_explain
from sweeper.state.ablation import Ablation, Variant
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.sweep.preparation import Prepared
from sweeper.workload.observer import Observer

_MOST_VARIANTS = 12


def usual_values(state: SweepState, knob: str) -> tuple[KnobValue, ...]:
    """The values to measure if the user names none: the space's, and the baseline's."""
    domain = state.spec.space.domains[knob]
    listed = grid_values(domain)
    if not is_continuous(domain):
        listed = tuple(level.value for level in levels_of(domain, ()))
    if len(listed) > _MOST_VARIANTS:
        raise BadInputError(f"{knob} has {len(listed)} values. Choose some with --values.")
    return tuple(dict.fromkeys((*listed, state.spec.baseline[knob])))


def anchor_for(state: SweepState, knob: str) -> Trial:
    """The trial to vary: the pick, or the one that an unfinished ablation began with."""
    around = state.ablations.unfinished_around(knob)
    if around is not None and state.trials[around].status == "complete":
        return state.trials[around]
    return pick_to_explain(state)


def ablation_around(
    pick: Trial, knob: str, values: tuple[KnobValue, ...], prepared: Prepared, observer: Observer
) -> Ablation:
    """The pick with each value, changed fairly: a clip keeps its window where the space allows.

    Speed knobs are kept too, so that the times differ by this knob alone.
    """
    known, space = prepared.runner.task.all_knobs, prepared.spec.space
    own = prepared.spec.baseline | pick.knobs  # the task may have gained knobs since
    base = own | pick.drawn | {name: it for name, it in own.items() if known[name].speed_only}
    variants, seen, left_out = [], {identity(own)}, []
    for value in (it for it in values if it != own[knob]):
        drawn, setting = varied(space, base, knob, value), f"{knob}={format_value(value)}"
        try:
            knobs = prepared.canonicalise(drawn)
        except BadInputError as error:
            left_out.append(f"{setting} does not go with the pick's other knobs: {error}")
            continue
        if identity(knobs) in seen:
            left_out.append(f"{setting} has no effect here, with the pick's other knobs.")
        else:
            seen.add(identity(knobs))
            variants.append(Variant(knobs=knobs, drawn=drawn))
    if not variants:
        why = " ".join(left_out) or f"The pick has {knob}={format_value(own[knob])} already."
        raise BadInputError(f"there is nothing to measure. {why}")
    for sentence in left_out:
        observer.note(sentence)
    return Ablation(knob=knob, around=pick.number, variants=tuple(variants))
