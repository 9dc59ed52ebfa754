"""How far a pick's score can be trusted, in sentences."""

import itertools
import statistics
from collections.abc import Sequence

from sweeper.base.text import counted, some_of
from sweeper.config.goal import format_metric
from sweeper.report.fidelity import describe_share
from sweeper.report.statistics.headline import Estimate
from sweeper.report.statistics.intervals import CONFIDENCE, Interval, Intervals
from sweeper.report.summary import is_repeated
from sweeper.state.events import Epoch
from sweeper.state.front import Point, front_of, overruled, points_of, shown_front, standing_points
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_STEEP_RISE = 0.1  # of a score's lead over guessing, gained in the last third of the epochs
_MOST_RIVALS = 3


def doubts(state: SweepState, pick: Point, score: Estimate, is_chosen: bool) -> list[str]:
    """`is_chosen` is False for a trial that the user named."""
    found = (
        _origin(state, pick.trial, score, is_chosen),
        *(
            f"It failed when trained again with seed {run.seed}: {run.failure}."
            for run in pick.trial.retrainings
            if run.failure
        ),
        _rivals(state, pick),
        _unconfirmed(state, pick),
        _subset(state),
        _still_rising(state),
    )
    return [sentence for sentence in found if sentence]


def gain_interval(state: SweepState, trial: Trial, other: Trial) -> Interval | None:
    """As measured: between the confirming runs if both have some, else between the first runs."""
    intervals = Intervals.for_sweep(state)
    return intervals.of_gain(trial, other) or intervals.of_first_gain(trial, other)


def unconfirmed_leaders(state: SweepState) -> list[Trial]:
    """The trials that would be on the front by their scores, had those been confirmed."""
    standing = {point.trial.number for point in standing_points(state)}
    beaten = {trial.number for trial in overruled(state)}
    front = front_of(point for point in points_of(state.trials) if point.trial.number not in beaten)
    return [point.trial for point in front if point.trial.number not in standing]


def bounds(interval: Interval | None) -> list[float] | None:
    return [interval.low, interval.high] if interval else None


def is_selected(state: SweepState, trial: Trial) -> bool:
    """Whether the score comes from the validation samples that the search chose by."""
    return not (trial.confirmed and state.plan and state.plan.held_out_items)


def _origin(state: SweepState, trial: Trial, score: Estimate, is_chosen: bool) -> str:
    plan, finished = state.plan, len(points_of(state.trials))
    searched = counted(state.val_items, "validation sample")
    if not state.spec.data.is_counted:
        searched = "validation set"
    if not is_repeated(state, trial):
        runs = "from one run"
    elif state.spec.seed in trial.confirmed:
        runs = f"the mean of {len(trial.confirmed)} runs"
    else:
        runs = f"from {counted(len(trial.confirmed), 'fresh seed')}"
        runs += f" (the first gave {format_metric(trial.curve[-1].metric)})"
    is_chosen = is_chosen and finished > 1
    if plan and not is_selected(state, trial):
        samples = f"{plan.held_out_items:,} validation samples that the search did not use"
    else:
        samples = f"the {searched}" + (" that it was selected on" if is_chosen else "")
    sentences = [f"The score is {runs}, on {samples}."]
    if (measured := format_metric(score.measured)) != format_metric(score.value):
        sentences.append(
            f"It measured {measured}, and is stated without the luck of being chosen among "
            f"{finished} trials."
        )
    elif is_chosen and not trial.search_groups and not trial.confirmed:
        sentences.append(
            f"It was chosen among {finished}, so expect a fresh run to do a little worse."
        )
    if interval := score.interval:
        covered = ["seeds"] * interval.covers_seeds + ["samples"] * interval.covers_samples
        sentences.append(
            f"{CONFIDENCE:.0%} interval over {' and '.join(covered)}: "
            f"{format_metric(interval.low)} to {format_metric(interval.high)}."
        )
    return " ".join(sentences)


def _rivals(state: SweepState, pick: Point) -> str | None:
    """The other points of the front whose scores may equal the pick's, the closest first."""
    others = shown_front(state)
    alike = [
        f"trial {point.trial.number} ({format_metric(point.metric)})"
        for point in sorted(others, key=lambda point: abs(point.metric - pick.metric))
        if point.trial.training != pick.trial.training
        and (gain := gain_interval(state, pick.trial, point.trial))
        and gain.holds_zero
    ]
    if not alike:
        return None
    return f"Its measured score cannot be told apart from that of {some_of(alike, _MOST_RIVALS)}."


def _unconfirmed(state: SweepState, pick: Point) -> str | None:
    leaders = [
        f"trial {trial.number} ({format_metric(trial.metric or 0)})"
        for trial in reversed(unconfirmed_leaders(state))
        if trial.number != pick.trial.number
    ]
    if not leaders:
        return None
    return (
        f"Left off the front, since later runs have not confirmed their lead: {some_of(leaders)}."
    )


def _subset(state: SweepState) -> str | None:
    if state.train_share == 1:
        return None
    return (
        f"Trials trained on {describe_share(state, state.fidelity)}, so all of it should "
        "score better. Epoch times are for the whole set."
    )


def _still_rising(state: SweepState) -> str | None:
    points = standing_points(state)
    if len(points_of(state.trials)) < 2 or (state.spec.command and state.epochs == 1):
        return None
    epochs, chance, sign = state.epochs, state.spec.data.chance, points[0].trial.sign
    curves = [[it for it in point.trial.curve if it.is_scored] for point in front_of(points)]
    rises = [
        sign * (curve[-1].metric - earlier)
        for curve in curves
        if epochs >= 3 and (earlier := _score_at(curve, epochs - epochs // 3)) is not None
    ]
    length, rise = counted(epochs, "epoch"), "fall" if sign < 0 else "rise"
    advice = "so a sweep with more --epochs may rank the trials differently."
    if not rises:
        few = length if epochs < 3 else "so few validated epochs"
        return f"With {few} there is no telling whether the curves still {rise}, {advice}"
    leads = [
        sign * (curve[-1].metric - (curve[0].metric if chance is None else chance))
        for curve in curves
    ]
    steep = max(_STEEP_RISE * max(leads), 2 * points[0].margin(state.within))
    if statistics.median(rises) <= steep:
        return None
    return f"The curves still {rise} steeply after {length}, {advice}"


def _score_at(scored: Sequence[Epoch], number: int) -> float | None:
    """Interpolated between validated epochs. None if the first of them is later."""
    for before, after in itertools.pairwise(scored):
        if before.number <= number < after.number:
            share = (number - before.number) / (after.number - before.number)
            return before.metric + share * (after.metric - before.metric)
    return None
