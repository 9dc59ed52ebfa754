"""Whether the pick lies at an end of what the space allows, so that a wider one may do better."""

from sweeper.base.text import some_of
from sweeper.config.knobs import KnobValue, format_knobs
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.space import Domain, Range
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_EDGE_SHARE = 0.1  # of a range
_FEWEST_VALUES = 3  # of two, either is at an edge


def edge_note(state: SweepState, pick: Trial) -> str | None:
    """Only for learning knobs of which another value was trained to the end too."""
    finished = [trial for trial in state.trials if trial.status == "complete"]
    edges = [
        f"{format_knobs(pick.knobs, [name])} ({end} of {domain})"
        for name, domain in state.spec.space.domains.items()
        if name not in (*state.spec.speed_knobs, RANKS_KNOB)
        and any(trial.knobs[name] != pick.knobs[name] for trial in finished)
        and (end := _end_reached(domain, pick.knobs[name]))
    ]
    if not edges or not state.spec.has_metric:
        return None
    return f"It lies at the edge of the space in {some_of(edges)}. A wider one may do better."


def _end_reached(domain: Domain, value: KnobValue) -> str | None:
    """None too for an end that has nothing beyond it, such as a count of 1 or a share of 0 or 1."""
    if isinstance(value, bool | str) or domain.size < _FEWEST_VALUES or value not in domain:
        return None
    if isinstance(domain, Range):
        low, high = float(domain.low), float(domain.high)
        is_low, is_high = value <= domain.at(_EDGE_SHARE), value >= domain.at(1 - _EDGE_SHARE)
    elif domain.is_ordered:
        low, high = float(domain.values[0]), float(domain.values[-1])
        is_low, is_high = value == low, value == high
    else:
        return None
    if is_low and low not in (0, 1):
        return "the low end"
    return "the high end" if is_high and high != 1 else None
