"""A sweep's plan and the fidelity that it fixes, in sentences and as plain data."""

import math
import statistics
from typing import TypedDict

from sweeper.base.text import counted, some_of
from sweeper.base.units import format_duration
from sweeper.config.knobs import format_knobs, format_value
from sweeper.config.plan import Fidelity
from sweeper.state.ablation import Ablation
from sweeper.state.events import FidelityRaised
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial

_ENOUGH_TRIALS = 6  # finished ones, which disprove a forecast of too few


def describe_fidelity(state: SweepState, fidelity: Fidelity | None = None) -> str:
    """A fidelity, by default the trials', in words: `on 15% of the data for 12 epochs`."""
    fidelity = fidelity or state.fidelity
    return f"on {describe_share(state, fidelity)} for {counted(fidelity.epochs, 'epoch')}"


def describe_share(state: SweepState, fidelity: Fidelity) -> str:
    """A fidelity's part of the training set in words: `15% of the data`."""
    percent = 100 * fidelity.train_items / state.spec.data.train
    whole = "each epoch's batches" if state.cuts_epochs else "the data"
    return "all the data" if percent >= 100 else f"{min(percent, 99):.2g}% of {whole}"


def plan_lines(state: SweepState) -> list[str]:
    """The plan in sentences. The first says what each trial trains on."""
    plan, data = state.plan, state.spec.data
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
        on = describe_share(state, state.fidelity)
        on += ", validated on all" if state.cuts_epochs and state.train_share < 1 else ""
    checks = "check the best trials and time them again"
    if plan.held_out_items:
        checks += f", with {plan.held_out_items:,} other validation items"
    return [
        f"Plan: {counted(state.epochs, 'epoch')} a trial on {on}.",
        *filter(None, [_smaller_default(state)]),
        f"About {format_duration(plan.reserve_s)} is kept to {checks}.",
    ]


def describe_raise(state: SweepState, raised: FidelityRaised) -> str:
    """The progress line that says which finalists go on to the higher fidelity."""
    numbers = some_of([str(number) for number in raised.finalists], len(raised.finalists))
    return f"trials {numbers} train again, {describe_fidelity(state, raised.fidelity)}"


def describe_ablation(state: SweepState, ablation: Ablation) -> str:
    """What `explain --measure` is about to do, in sentences."""
    values = ", ".join(format_value(variant.knobs[ablation.knob]) for variant in ablation.variants)
    how = "timed alone"
    if ablation.knob not in state.spec.speed_knobs:
        runs = counted(max(1, state.spec.fresh_seeds), "run")
        how = f"given {runs} of {counted(state.epochs, 'epoch')} and {how}"
    return (
        f"Measuring trial {ablation.around} with {ablation.knob} at {values}. Each is {how}, in at "
        f"most {format_duration(state.budget_s - state.elapsed_s)} in all. The times are then "
        "scaled by any drift in this machine's speed since the sweep."
    )


def budget_warning(state: SweepState) -> str | None:
    """What this budget cannot do, and the budget that would."""
    return " ".join(filter(None, [_stand_in(state), too_few_trials(state)])) or None


def too_few_trials(state: SweepState) -> str | None:
    """A warning, if the budget has no room for a meaningful front."""
    needed_s = state.plan.needed_budget_s if state.plan else None
    finished = sum(trial.status == "complete" for trial in state.trials)
    if needed_s is None or needed_s <= state.budget_s or finished >= _ENOUGH_TRIALS:
        return None
    return (
        "This budget is too short for a meaningful front: few trials can be trained. It would "
        f"take --budget {format_budget(needed_s)}, or fewer --epochs"
        + (", or a smaller --data-fraction." if state.can_train_on_part else ".")
    )


def too_little_added(state: SweepState) -> str | None:
    """A warning, as a search is resumed, if the time left would not train one usual trial."""
    trained = [trial for trial in state.trials if trial.status == "complete"] or state.trials
    times_s = [trial.epoch_time_s for trial in trained if trial.epoch_time_s]
    if state.plan is None or state.stage != "plan" or not times_s:
        return None
    usual_s = statistics.median(times_s) * state.train_share * state.epochs
    if (left_s := max(0.0, state.budget_s - state.elapsed_s)) >= usual_s:
        return None
    return (
        f"The {format_duration(left_s)} left may train nothing: a usual trial of this sweep takes "
        f"{format_duration(usual_s)}. Resume with a larger --budget."
    )


def _stand_in(state: SweepState) -> str | None:
    anchor, baseline, plan = state.anchor, state.baseline, state.plan
    if plan is None or anchor is None or baseline is None or baseline.status == "complete":
        return None
    stands_in = f" Trial {anchor.number}, with {_changes(state, anchor)}, stands in for it."
    if plan.baseline_budget_s is None or plan.anchoring_budget_s is None:
        return None if anchor is baseline else f"Your baseline could not be run.{stands_in}"
    if baseline.number != BASELINE:  # a default one, made smaller
        return None
    return (
        "This budget cannot train the baseline for long enough to learn; "
        f"--budget {format_budget(plan.anchoring_budget_s)} would."
        f"{'' if anchor is baseline else stands_in} Afterwards, `sweeper resume --budget "
        f"{format_budget(plan.baseline_budget_s)}` trains the baseline itself."
    )


def _smaller_default(state: SweepState) -> str | None:
    baseline = state.baseline
    if baseline is None or baseline.number == BASELINE:
        return None
    why = "failed" if state.trials[BASELINE].has_failed else "is too large for this budget"
    return f"The default baseline {why}, so it gets {_changes(state, baseline)}."


def _changes(state: SweepState, trial: Trial) -> str:
    """How `trial` differs from the first. Speed knobs are named only if nothing else differs."""
    asked = state.trials[BASELINE].drawn
    changed = [name for name, value in trial.drawn.items() if value != asked[name]]
    learning = [name for name in changed if name not in state.spec.speed_knobs]
    return format_knobs(trial.knobs, learning or changed)


def format_budget(budget_s: float) -> str:
    """A budget rounded up and spelled as `--budget` takes it."""
    unit_s = 60 if budget_s < 7200 else 1800
    return format_duration(math.ceil(budget_s / unit_s) * unit_s)


class FidelityDocument(TypedDict):
    """A fidelity in JSON."""

    data_fraction: float
    train_items: int | None  # None if the data's items are not counted, as a command's
    epochs: int


def fidelity_document(state: SweepState, fidelity: Fidelity) -> FidelityDocument:
    """A fidelity as plain data."""
    data = state.spec.data
    return {
        "data_fraction": fidelity.train_items / data.train,
        "train_items": fidelity.train_items if data.is_counted else None,
        "epochs": fidelity.epochs,
    }


class PlanDocument(FidelityDocument):
    """The `plan` of `show --json` and of a dry run. `Plan` explains its keys."""

    anchor: int
    baseline_budget_s: float | None
    anchoring_budget_s: float | None
    validates_every_epoch: bool
    val_items: int | None
    held_out_items: int
    usual_epoch_time_s: float
    expected_trials: int
    reserve_s: float
    needed_budget_s: float | None


def plan_document(state: SweepState) -> PlanDocument | None:
    """The sweep's plan as plain data, once it has one."""
    if (plan := state.plan) is None:
        return None
    is_counted = state.spec.data.is_counted
    return {
        "data_fraction": state.train_share,
        "epochs": state.epochs,
        "anchor": plan.anchor,
        "baseline_budget_s": plan.baseline_budget_s,
        "anchoring_budget_s": plan.anchoring_budget_s,
        "validates_every_epoch": plan.validates_every_epoch,
        "train_items": plan.train_items if is_counted else None,
        "val_items": plan.val_items if is_counted else None,
        "held_out_items": plan.held_out_items,
        "usual_epoch_time_s": plan.usual_epoch_time_s,
        "expected_trials": plan.expected_trials,
        "reserve_s": plan.reserve_s,
        "needed_budget_s": plan.needed_budget_s,
    }
