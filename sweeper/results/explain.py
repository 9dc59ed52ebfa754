"""`sweeper explain`: from what the user asks to the knobs' effects."""

from sweeper.base.errors import BadInputError, SweeperError, unknown_name
from sweeper.config.command_knobs import knob_like
from sweeper.config.knobs import KnobValue, format_value
from sweeper.config.space import Choice
from sweeper.config.sweep_file import parse_assignments
from sweeper.report.effects.evidence import KnobEvidence
from sweeper.report.effects.knob import KnobEffects, all_knob_effects, knob_effects
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


def explain_knobs(state: SweepState, knob: str | None, values: str | None) -> list[KnobEffects]:
    """The effects of one knob, at `values` if they are given, or else those of every knob."""
    if knob is None:
        return all_knob_effects(state, pick_to_explain(state))
    asked = asked_values(state, knob, values)
    return [knob_effects(KnobEvidence(state), knob, pick_to_explain(state), asked)]


def pick_to_explain(state: SweepState) -> Trial:
    """The sweep's pick. Raises if it has none yet."""
    if (pick := default_pick(state)) is None:
        raise SweeperError("no trial of this sweep has finished training, so nothing can be said.")
    return pick.trial


def asked_values(state: SweepState, knob: str, text: str | None) -> tuple[KnobValue, ...]:
    """The parsed `--values`. Refuses a knob or a value that the sweep could not have tried."""
    spec = state.spec
    if knob not in spec.space.domains:
        raise unknown_name("knob", knob, spec.space.domains)
    domain, own = spec.space.domains[knob], spec.baseline[knob]
    if knob not in spec.open_knobs:
        raise BadInputError(
            f"this sweep kept {knob} at {format_value(own)}. "
            f"To vary it, run another with --set '{knob}=[...]'."
        )
    if text is None:
        return ()
    node = parse_assignments("--values", [f"{knob}={text}"]).mapping()[knob]
    listed = {format_value(it): it for it in domain.values} if isinstance(domain, Choice) else {}
    values = []
    for item in node.items():
        given = item.parse(knob_like(knob, own, speed_only=False).parse)
        value = listed.get(format_value(given), given)
        if value not in domain and value != own:
            raise BadInputError(
                f"--values: this sweep's {knob} is {domain}, which has no {format_value(value)}."
            )
        values.append(value)
    return tuple(dict.fromkeys(values))
