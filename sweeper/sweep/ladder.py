"""From what the user asks to have measured to the rungs of a ladder."""

from sweeper.core.errors import BadInputError
from sweeper.core.knobs import KnobValue, format_value, identity
from sweeper.core.ladder import Ladder, Rung
from sweeper.core.space import grid_values
from sweeper.core.state import SweepState
from sweeper.core.trial import Trial
from sweeper.core.variation import varied
from sweeper.report.effects.levels import is_continuous, levels_of
from sweeper.sweep.explain import pick_to_explain
from sweeper.sweep.observer import Observer
from sweeper.sweep.preparation import Prepared

_MOST_RUNGS = 12


def usual_values(state: SweepState, knob: str) -> tuple[KnobValue, ...]:
    """The space's values, and the baseline's."""
    domain = state.spec.space.domains[knob]
    listed = grid_values(domain)
    if not is_continuous(domain):
        listed = tuple(level.value for level in levels_of(domain, ()))
    if len(listed) > _MOST_RUNGS:
        raise BadInputError(f"{knob} has {len(listed)} values. Choose some with --values.")
    return tuple(dict.fromkeys((*listed, state.spec.baseline[knob])))


def anchor_for(state: SweepState, knob: str) -> Trial:
    """An unfinished ladder goes on where it stood, though it may have changed the pick."""
    around = state.ladders.unfinished_around(knob)
    if around is not None and state.trials[around].status == "complete":
        return state.trials[around]
    return pick_to_explain(state)


def ladder_around(
    pick: Trial, knob: str, values: tuple[KnobValue, ...], prepared: Prepared, observer: Observer
) -> Ladder:
    """The pick with each value, changed fairly: a clip keeps its window where the space allows.

    Speed knobs are kept too, so that the times differ by this knob alone.
    """
    known, space = prepared.task.all_knobs, prepared.spec.space
    own = prepared.spec.baseline | pick.knobs  # the task may have gained knobs since
    base = own | pick.drawn | {name: it for name, it in own.items() if known[name].speed_only}
    rungs, seen, left_out = [], {identity(own)}, []
    for value in (it for it in values if it != own[knob]):
        drawn, setting = varied(space, base, knob, value), f"{knob}={format_value(value)}"
        try:
            knobs = prepared.settler.settle(drawn)
        except BadInputError as error:
            left_out.append(f"{setting} does not go with the pick's other knobs: {error}")
            continue
        if identity(knobs) in seen:
            left_out.append(f"{setting} has no effect here, with the pick's other knobs.")
        else:
            seen.add(identity(knobs))
            rungs.append(Rung(knobs=knobs, drawn=drawn))
    if not rungs:
        why = " ".join(left_out) or f"The pick has {knob}={format_value(own[knob])} already."
        raise BadInputError(f"there is nothing to measure. {why}")
    for sentence in left_out:
        observer.note(sentence)
    return Ladder(knob=knob, around=pick.number, rungs=tuple(rungs))
