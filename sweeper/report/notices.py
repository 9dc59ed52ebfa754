"""Warnings about a sweep as a whole."""

from sweeper.base.text import some_of
from sweeper.base.units import format_duration
from sweeper.config.options import DEFAULT_WITHIN
from sweeper.config.spec import DEMO_NOTICE, NO_AMP_NOTICE
from sweeper.report.plan import too_few_trials
from sweeper.state.sweep import SweepState

# How the notes begin that only tell how a sweep was set up. A journal holds them as plain text.
_ROUTINE = (
    NO_AMP_NOTICE,
    "The default space was chosen",
    "The demo's network is too small",
    "Kept ",
)


def notices(state: SweepState) -> list[str]:
    """The warnings that a reader needs before trusting any number of this sweep."""
    checks = _wrong_way, _percentages, _unlike_slots, _lost_nodes, _early_stops, _never_began
    found = [check(state) for check in checks]
    if state.ended:  # until then, it came with the plan
        found.append(too_few_trials(state))
    demo = [DEMO_NOTICE] if state.spec.is_demo else []
    return [*demo, *state.spec.notes, *state.spec.data.problems, *filter(None, found)]


def pressing_notices(state: SweepState) -> list[str]:
    """The notices that a short summary must show too: all but those known to be routine."""
    return [notice for notice in notices(state) if not notice.startswith(_ROUTINE)]


def _wrong_way(state: SweepState) -> str | None:
    """A loss that is taken for a score makes the worst trial the pick."""
    changes = [
        trial.sign * (scored[-1].metric - scored[0].metric)
        for trial in state.trials
        if trial.status == "complete" and (scored := [it for it in trial.curve if it.is_scored])
    ]
    if len(changes) < 2 or not all(change < 0 for change in changes):
        return None
    went, other = ("rose", "maximize") if state.spec.goal == "minimize" else ("fell", "minimize")
    return (
        f"{state.spec.metric_name} {went} in every trial as it trained. If that is the better way, "
        f"the pick is the wrong end: sweep again with the goal `{other}`."
    )


def _percentages(state: SweepState) -> str | None:
    best = max((trial.metric or 0 for trial in state.trials), default=0)
    spec = state.spec
    may_be_percent = spec.command and spec.goal == "maximize" and 1 < best <= 100
    if not may_be_percent or state.within != DEFAULT_WITHIN:
        return None
    return (
        f"If {spec.metric_name} is a percentage, the pick's margin of {spec.within} is a hundred "
        "times too fine. Add `percent: true` under `results`, or use `recommend --within 1`."
    )


def _early_stops(state: SweepState) -> str | None:
    stops = [
        f"trial {trial.number} after epoch {trial.stopped_early_after}"
        for trial in state.trials
        if trial.stopped_early_after
    ]
    if not stops:
        return None
    return (
        f"The command stopped early by itself, and that score counts: {some_of(stops)}. "
        "Times for a whole run are for all its epochs."
    )


def _unlike_slots(state: SweepState) -> str | None:
    usual = state.hardware.slot_description
    kinds = {
        node.describe_slot(name)
        for node in state.hardware.by_name.values()
        for name in {node.device_name, *(gpu.name for gpu in node.gpus)}
    }
    if kinds == {usual}:
        return None
    return (
        f"The slots differ. Times are stated for {usual}; one that is only known from "
        f"{' or '.join(sorted(kinds - {usual}))} is marked with *."
    )


def _lost_nodes(state: SweepState) -> str | None:
    lost = [name for name, node in state.hardware.by_name.items() if node not in state.nodes]
    return f"Lost during this run: node {some_of(lost)}." if lost else None


def _never_began(state: SweepState) -> str | None:
    if state.trials or not state.ended or state.ended.ending != "budget":
        return None
    return (
        f"Reading the data and starting up took {format_duration(state.elapsed_s)}, which left no "
        "time for a trial. `sweeper resume --budget TIME` adds more."
    )
