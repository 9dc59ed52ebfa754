"""Sentences on how far a pick can be trusted: its score's noise, and what was not checked."""

import itertools
import statistics
from collections.abc import Sequence

from sweeper.base.text import counted, some_of
from sweeper.config.goal import format_metric
from sweeper.config.knobs import KnobValue, format_knobs, format_value
from sweeper.config.plan import kept
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.space import Domain, Range
from sweeper.config.variation import is_batch_size
from sweeper.report.comparison import describe_gain, name_of, short_name
from sweeper.report.plan import describe_fidelity, describe_share
from sweeper.report.statistics.estimate import Estimate
from sweeper.report.statistics.intervals import CONFIDENCE, Interval, ScoreIntervals
from sweeper.report.summary import FEW_SAMPLES, is_repeated, set_aside
from sweeper.state.events import Epoch
from sweeper.state.front import (
    Point,
    eligible_points,
    front_of,
    overruled,
    points_of,
    shown_front,
    standing_points,
)
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_STEEP_RISE = 0.1  # of a score's lead over guessing, gained in the last third of the epochs
_MOST_RIVALS = 3
_FEW_STEPS = 100
_NEAR_CHANCE = 1.2  # times chance
_COIN_TOSS, _ONE_IN_TEN = 0.55, 0.15  # what guessing gives, with room for noise
_EDGE_SHARE = 0.1  # of a range
_FEWEST_VALUES = 3  # of two, either is at an edge


def score_caveats(state: SweepState, pick: Point, score: Estimate, is_chosen: bool) -> list[str]:
    """What to bear in mind about a score. `is_chosen` is False for a trial that the user named."""
    found = (
        _origin(state, pick.trial, score, is_chosen),
        *_failed_runs(pick.trial),
        _shared_score(state, pick.trial),
        _rivals(state, pick),
        _unconfirmed(state, pick),
        _subset(state),
        _still_rising(state),
    )
    return [sentence for sentence in found if sentence]


def score_cautions(state: SweepState, pick: Trial) -> list[str]:
    """The few of the caveats that could make a user decide otherwise."""
    found = (
        _unproven(state, pick),
        *_failed_runs(pick),
        _few_samples(state),
        unchecked_batch_size(state, pick),
        _still_rising(state, only_if_seen=True),
    )
    return [sentence for sentence in found if sentence]


def _unproven(state: SweepState, pick: Trial) -> str | None:
    if set_aside(state).get(pick.number) == "overruled":
        longer = describe_fidelity(state, state.higher_fidelity)
        return f"Trial {pick.number} did not hold up when it was trained again {longer}."
    if is_repeated(state, pick) or pick.higher_score:
        return None
    return f"Trial {pick.number} is unconfirmed: its score is from one run, and may be luck."


def _failed_runs(trial: Trial) -> list[str]:
    return [
        f"It failed when trained again with seed {run.seed}: {run.failure}."
        for run in trial.retrainings
        if run.failure
    ]


def _few_samples(state: SweepState) -> str | None:
    if not state.spec.data.is_counted or state.val_items >= FEW_SAMPLES:
        return None
    samples = counted(state.val_items, "validation sample")
    return f"With only {samples}, the scores say little about which trial is better."


def gain_interval(state: SweepState, trial: Trial, other: Trial) -> Interval | None:
    """The measured gain's interval: between confirming runs if both have some, else first runs."""
    intervals = ScoreIntervals.for_sweep(state)
    return intervals.of_gain(trial, other) or intervals.of_first_gain(trial, other)


def unconfirmed_leaders(state: SweepState) -> list[Trial]:
    """The trials that would be on the front by their scores, had those been confirmed."""
    standing = {point.trial.number for point in standing_points(state)}
    beaten = {trial.number for trial in overruled(state)}
    front = front_of(point for point in eligible_points(state) if point.trial.number not in beaten)
    return [point.trial for point in front if point.trial.number not in standing]


def is_selected(state: SweepState, trial: Trial) -> bool:
    """Whether the score comes from the validation samples that the search chose by."""
    return not (trial.confirmed and state.plan and state.plan.held_out_items)


def nothing_learnt(state: SweepState, pick: Point) -> str | None:
    """A warning if the pick is merely the fastest of trials that failed to learn."""
    points = points_of(state.trials)
    scores, trainings = {it.metric for it in points}, {it.trial.training for it in points}
    is_stuck = len(trainings) > 1 and len(scores) == 1
    if state.spec.goal == "maximize" and pick.metric == 0:
        sign = "It scored 0"
    elif is_stuck and state.spec.has_metric and pick.metric not in (0, 1, 100):
        sign = f"Every trial scored exactly {format_metric(pick.metric)}"
    elif like_guessing := _like_guessing(state, pick):
        sign = like_guessing
    else:
        return None
    return (
        f"Do not rely on this pick. {sign}, so it may have learnt nothing. Check that the score "
        "is the right number, and sweep with a larger --budget or more --epochs."
    )


def _like_guessing(state: SweepState, pick: Point) -> str | None:
    """The sign that a command's accuracy is at chance level, which no command tells us."""
    spec, data = state.spec, state.spec.data
    if not (spec.command and spec.command.has_share_metric) or not 0 < pick.metric <= 1:
        return None
    own = f"It scored {format_metric(pick.metric)}"
    if (classes := len(data.classes)) > 1:
        is_near = pick.metric <= _NEAR_CHANCE / classes
        return f"{own}, about what guessing among {classes} classes gives" if is_near else None
    scores = [epoch.metric for epoch in pick.trial.curve if epoch.is_scored]
    has_stalled = len(scores) > 1 and scores[-1] <= (1 + _STEEP_RISE) * scores[0]
    if pick.metric > (_COIN_TOSS if has_stalled else _ONE_IN_TEN):
        return None
    guessing = f"about what guessing among {round(1 / pick.metric)} classes gives"
    return f"{own}, {guessing}" + (", and hardly rose as it trained" if has_stalled else "")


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
        covered = ["seeds"] if interval.covers_seeds else []
        covered += ["samples"] if interval.covers_samples else []
        sentences.append(
            f"{CONFIDENCE:.0%} interval over {' and '.join(covered)}: "
            f"{format_metric(interval.low)} to {format_metric(interval.high)}."
        )
    return " ".join(sentences)


def _shared_score(state: SweepState, trial: Trial) -> str | None:
    """Only sweeper's own loader draws the same samples with any number of workers."""
    if trial.curve_from is None or state.spec.traits.controls_loader:
        return None
    return (
        f"It takes the first run of trial {trial.curve_from}, which differs only in speed knobs. "
        "Those can change a script's random draws, and so move its score as another seed would."
    )


def _rivals(state: SweepState, pick: Point) -> str | None:
    """The other points of the front whose scores may equal the pick's, the closest first."""
    alike = [
        f"trial {point.trial.number} ({format_metric(point.metric)})"
        for point in sorted(shown_front(state), key=lambda it: abs(it.metric - pick.metric))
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
    few = ""
    if (loader := state.training_loader) and state.cuts_epochs:
        steps = state.epochs * kept(loader.steps, state.train_share)
        few = f" That was only about {counted(steps, 'step')}." if steps < _FEW_STEPS else ""
    return (
        f"Trials trained on {describe_share(state, state.fidelity)}, so the whole should "
        f"score better.{few} Epoch times are for the whole set."
    )


def _still_rising(state: SweepState, only_if_seen: bool = False) -> str | None:
    points = standing_points(state)
    if len(points_of(state.trials)) < 2 or (
        state.epochs == 1 and not state.spec.traits.controls_epochs
    ):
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
    if not rises and only_if_seen:
        return None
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


def higher_fidelity_note(state: SweepState, pick: Trial) -> str | None:
    """What the finalists' runs on more data or over more epochs showed."""
    anchor, finalists = state.anchor, _finalists(state, pick)
    if not (finalists and anchor and state.spec.has_metric):
        return None
    results = []
    for trial in finalists:
        roles = ["this one"] if trial is pick else []
        if trial.training == anchor.training:
            roles.append(short_name(anchor))
        name = f"trial {trial.number}" + (f" ({', '.join(roles)})" if roles else "")
        score = trial.higher_score
        results.append(f"{name} {f'scores {format_metric(score.metric)}' if score else 'failed'}")
    fidelity = describe_fidelity(state, state.higher_fidelity)
    sentences = [f"In one run each {fidelity}, {', '.join(results)}."]
    ours, theirs = pick.higher_score, anchor.higher_score
    if ours and theirs and pick.training != anchor.training:
        change = ours.metric - theirs.metric
        gain = Estimate(change, change, ScoreIntervals.for_sweep(state).between_runs(ours, theirs))
        against = name_of(state, anchor)
        sentences.append(f"There it {describe_gain(state, pick, gain)} against {against}.")
    beaten = {trial.training for trial in overruled(state)}
    if numbers := [str(trial.number) for trial in finalists if trial.training in beaten]:
        who = f"Trial{'s' if numbers[1:] else ''} {some_of(numbers)}"
        sentences.append(f"{who} did not hold up there, which overrules the shorter runs.")
    return " ".join(sentences)


def unchecked_batch_size(state: SweepState, pick: Trial) -> str | None:
    """A warning if the pick changed the batch size, and no run on more data has checked that.

    A part of the data gives a large batch too few steps, so it may rank batch sizes wrongly.
    """
    anchor, higher = state.anchor, state.higher_fidelity
    if anchor is None or state.train_share == 1:
        return None
    changed = [it for it in filter(is_batch_size, pick.knobs) if pick.knobs[it] != anchor.knobs[it]]
    has_rival = any(
        trial.higher_score and all(trial.knobs[name] == anchor.knobs[name] for name in changed)
        for trial in state.trials
    )
    is_on_more_data = higher is not None and higher.train_items > state.fidelity.train_items
    if not changed or (is_on_more_data and pick.higher_score and has_rival):
        return None
    before, after = (format_value(trial.knobs[changed[0]]) for trial in (anchor, pick))
    return (
        f"Its change of {changed[0]} from {before} to {after} was not checked on more data. "
        "A part of the data flatters small batches, so the change may not hold on all of it."
    )


def _finalists(state: SweepState, pick: Trial) -> list[Trial]:
    """Those whose higher run has ended, best first. Of loader variants, the pick or the first."""
    by_training: dict[int, Trial] = {}
    for trial in (pick, *state.trials):
        if trial.higher_run and (trial.higher_run.score or trial.higher_run.failure):
            by_training.setdefault(trial.training, trial)
    return sorted(
        by_training.values(),
        key=lambda it: -it.sign * it.higher_score.metric if it.higher_score else float("inf"),
    )


def edge_note(state: SweepState, pick: Trial) -> str | None:
    """Says so if the pick lies at an end of the space, so that a wider one may do better.

    Only for learning knobs of which another value was trained to the end too.
    """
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
    """Which end `value` is at. None for one with nothing beyond it, such as a count of 1."""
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
