"""A budget's plan, in sentences and as plain data."""

import math
from typing import Any

from sweeper.core.knobs import format_value
from sweeper.core.ladder import Ladder
from sweeper.core.state import SweepState
from sweeper.core.text import counted
from sweeper.core.units import format_duration


def plan_lines(state: SweepState) -> list[str]:
    plan, spec, data = state.plan, state.spec, state.spec.data
    if plan is None:
        return []
    train = f"all {data.train:,} training items"
    if plan.train_items < data.train:
        train = f"{plan.train_items:,} of {data.train:,} training items ({state.train_share:.1%})"
    val = (
        f"all {data.val:,}" if plan.val_items == data.val else f"{plan.val_items:,} of {data.val:,}"
    )
    on = f"{train}, validated on {val}"
    if not data.is_counted:
        on = "all the data" if state.train_share == 1 else f"{state.train_share:.0%} of the data"
    confirming = "time the front again"
    if spec.fresh_seeds:
        confirming += " and retrain the best on fresh seeds"
    if plan.held_out_items:
        confirming += f", scored on {plan.held_out_items:,} other validation items"
    return [
        f"Plan: up to {counted(spec.epochs, 'epoch')} a trial on {on}. "
        f"There is room for about {counted(plan.expected_trials, 'trial')} at "
        f"{format_duration(plan.usual_epoch_time_s)} a whole epoch, and for more that are faster. "
        f"Up to {format_duration(plan.reserve_s)} is kept to {confirming}."
    ]


def describe_ladder(state: SweepState, ladder: Ladder) -> str:
    values = ", ".join(format_value(rung.knobs[ladder.knob]) for rung in ladder.rungs)
    how = "timed alone"
    if ladder.knob not in state.spec.speed_knobs:
        runs = counted(max(1, state.spec.fresh_seeds), "run")
        how = f"given {runs} of {counted(state.epochs, 'epoch')} and {how}"
    return (
        f"Measuring trial {ladder.around} with {ladder.knob} at {values}. Each is {how}, in at "
        f"most {format_duration(state.budget_s - state.elapsed_s)} in all. The times are then "
        "scaled by any drift in this machine's speed since the sweep."
    )


def budget_warning(state: SweepState) -> str | None:
    needed_s = state.plan.needed_budget_s if state.plan else None
    if needed_s is None or needed_s <= state.budget_s:
        return None
    unit_s = 60 if needed_s < 7200 else 1800
    needed = format_duration(math.ceil(needed_s / unit_s) * unit_s)
    return (
        "This budget is too short for a meaningful front: only the very fastest configurations "
        f"can be trained. It would take --budget {needed}, or fewer --epochs, or a smaller "
        "--data-fraction."
    )


def plan_document(state: SweepState) -> dict[str, Any] | None:
    if state.plan is None:
        return None
    facts = {"data_fraction": state.train_share} | state.plan.model_dump(exclude={"portions"})
    return facts if state.spec.data.is_counted else facts | {"train_items": None, "val_items": None}
