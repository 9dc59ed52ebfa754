"""How far a pick's score can be trusted, in sentences."""

import statistics

from sweeper.core.front import Point, front_of
from sweeper.core.goal import format_metric
from sweeper.core.intervals import CONFIDENCE, Interval, Intervals
from sweeper.core.state import SweepState
from sweeper.core.text import counted
from sweeper.core.trial import Trial

_STEEP_RISE = 0.1  # of a score's lead over guessing, gained in the last third of the epochs
_MOST_RIVALS = 2


def doubts(state: SweepState, points: list[Point], pick: Point, is_named: bool) -> list[str]:
    intervals = Intervals.for_sweep(state)
    found = (
        _origin(state, points, pick.trial, intervals.of(pick.trial), is_named),
        *(
            f"It failed when trained again with seed {run.seed}: {run.failure}."
            for run in pick.trial.retrainings
            if run.failure
        ),
        _rivals(points, pick, intervals),
        _subset(state),
        _still_rising(state, points),
    )
    return [sentence for sentence in found if sentence]


def bounds(interval: Interval | None) -> list[float] | None:
    return [interval.low, interval.high] if interval else None


def is_selected(state: SweepState, trial: Trial) -> bool:
    """Whether the score comes from the validation samples that the search chose by."""
    return not (trial.confirmed and state.plan and state.plan.held_out_items)


def are_curves_rising(state: SweepState, points: list[Point]) -> bool:
    epochs, chance = state.epochs, state.spec.data.chance
    front = [point.trial.curve for point in front_of(points)]
    if len(points) < 2 or epochs < 3:
        return len(points) > 1
    sign = points[0].trial.sign
    rises = [sign * (it[-1].metric - it[-1 - epochs // 3].metric) for it in front]
    leads = [sign * (it[-1].metric - (it[0].metric if chance is None else chance)) for it in front]
    return statistics.median(rises) > max(
        _STEEP_RISE * max(leads), 2 * points[0].margin(state.spec.within)
    )


def _origin(
    state: SweepState, points: list[Point], trial: Trial, interval: Interval | None, is_named: bool
) -> str | None:
    plan = state.plan
    searched = counted(state.val_items, "validation sample")
    if not state.spec.data.is_counted:
        searched = "validation set"
    if not trial.confirmed:
        if is_named or len(points) == 1:
            return f"The score is from one run{f', on {searched}' * state.spec.data.is_counted}."
        return (
            f"The score is from one run and was selected among {len(points)} on the same "
            f"{searched}, so expect a fresh run to do a little worse."
        )
    if state.spec.seed in trial.confirmed:
        sentence = f"The score is the mean of {counted(len(trial.confirmed), 'run')}"
    else:
        sentence = f"The score is from {counted(len(trial.confirmed), 'fresh seed')}"
        if trial.search_metric is not None:
            sentence += f" (the first gave {format_metric(trial.search_metric)})"
    if plan and plan.held_out_items:
        sentence += f", on {plan.held_out_items:,} validation samples that the search did not use."
    else:
        sentence += f", on the {searched} that it was selected on."
    if interval:
        covered = ["seeds"] * interval.covers_seeds + ["samples"] * interval.covers_samples
        sentence += f" {CONFIDENCE:.0%} interval over {' and '.join(covered)}: "
        sentence += f"{format_metric(interval.low)} to {format_metric(interval.high)}."
    return sentence


def _rivals(points: list[Point], pick: Point, intervals: Intervals) -> str | None:
    alike = [
        f"trial {point.trial.number} ({format_metric(point.metric)})"
        for point in front_of(points)
        if point.trial.training != pick.trial.training
        and (gain := intervals.of_gain(pick.trial, point.trial))
        and gain.holds_zero
    ]
    listed = " or ".join(alike[:_MOST_RIVALS])
    return f"Its score cannot be told apart from that of {listed}." if alike else None


def _subset(state: SweepState) -> str | None:
    if state.train_share == 1:
        return None
    return (
        f"Trials trained on {state.train_share:.1%} of the training set, so all of it should "
        "score better. Epoch times are for the whole set."
    )


def _still_rising(state: SweepState, points: list[Point]) -> str | None:
    if not are_curves_rising(state, points) or (state.spec.command and state.epochs == 1):
        return None
    epochs = counted(state.epochs, "epoch")
    rise = "fall" if state.spec.goal == "minimize" else "rise"
    what = f"The curves still {rise} steeply after {epochs}"
    if state.epochs < 3:
        what = f"With {epochs} there is no telling whether the curves still {rise}"
    return f"{what}, so a sweep with more --epochs may rank the trials differently."
