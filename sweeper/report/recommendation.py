"""The pick, and the reasons for it."""

from dataclasses import dataclass, replace

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.text import counted
from sweeper.base.units import format_bytes, format_duration
from sweeper.config.goal import format_metric
from sweeper.config.ranks import describe_step
from sweeper.report.caveats import (
    edge_note,
    gain_interval,
    higher_fidelity_note,
    nothing_learnt,
    score_cautions,
    score_caveats,
    unchecked_batch_size,
)
from sweeper.report.comparison import (
    Comparison,
    baseline_note,
    compare,
    comparison_details,
    headline_sentence,
    name_of,
)
from sweeper.report.plan import describe_fidelity
from sweeper.report.statistics.estimate import Estimate, PickEstimator
from sweeper.report.timing import (
    format_epoch_time,
    format_speedup,
    rank_seconds_name,
    why_baseline_is_slow,
)
from sweeper.state.drift import speedup_over
from sweeper.state.front import (
    CostMeasure,
    PickCriteria,
    Point,
    beats_chance,
    default_criteria,
    default_pick,
    eligible_points,
    front_of,
    pick_from,
    points_of,
    shown_front,
    standing_points,
)
from sweeper.state.sweep import SweepState
from sweeper.state.trial import SAME_TIME, Trial


@dataclass(frozen=True)
class Recommendation:
    """A picked trial, how it compares, and the sentences that justify it."""

    pick: Point
    score: Estimate
    baseline: Comparison
    anchor: Comparison  # the same as `baseline`, unless a smaller trial stands in for that
    beats_chance: bool | None
    headline: str
    context: tuple[str, ...]  # what is needed to read the headline
    warnings: tuple[str, ...]  # what speaks against using the pick at all
    details: tuple[str, ...]
    cautions: tuple[str, ...]  # in place of all those, for a summary: what could change a decision
    near_miss: Trial | None  # faster than a baseline that is the pick, and not clearly worse

    @property
    def reasons(self) -> tuple[str, ...]:
        return (self.headline, *self.context, *self.warnings, *self.details)

    @property
    def beats_baseline(self) -> bool | None:
        """None unless the baseline has a score, and a time that compares with the pick's."""
        return self.baseline.beats


def default_recommendation(state: SweepState) -> Recommendation | None:
    """The sweep's own pick with its reasons. None until a trial has finished."""
    return recommend(state, default_criteria(state)) if eligible_points(state) else None


def stated_metric(state: SweepState, pick: Point) -> float:
    """The score of the sweep's own pick, corrected for its having been chosen."""
    return PickEstimator(state, pick, default_criteria(state)).metric


def recommend(
    state: SweepState, criteria: PickCriteria, trial: int | None = None
) -> Recommendation:
    """Pick a trial by `criteria`, or take the `trial` that the user names, and say why."""
    chosen_by: PickCriteria | None = criteria
    if trial is None:
        points = _candidates(state, criteria)
        pick = _best(state, points, criteria)
    else:
        points, pick = standing_points(state), _named(state, trial)
        # Naming the sweep's own pick does not undo its selection bias.
        chosen_by = default_criteria(state) if pick == default_pick(state) else None
    assert state.baseline is not None and state.anchor is not None
    estimator = PickEstimator(state, pick, chosen_by)
    score, anchor = estimator.score(), compare(state, pick, estimator, state.anchor)
    has_learnt, warnings = _against_chance(state, pick, state.anchor)
    no_baseline, cheaper = baseline_note(state), _cheaper_choice(state, points, pick, criteria)
    doubts = score_cautions(state, pick.trial) if state.spec.has_metric else []
    faster = _next_faster(state, pick) if chosen_by else None
    near_miss = _near_miss(state, pick, faster) if faster else None
    context = (
        no_baseline,
        _describe_next_faster(state, pick, faster) if faster else None,
        higher_fidelity_note(state, pick.trial),
    )
    details = [
        _why(state, points, pick, score, anchor, criteria if trial is None else None),
        comparison_details(state, pick, anchor),
        describe_step(pick.trial.knobs),
        cheaper,
    ]
    if state.spec.has_metric:
        details += score_caveats(state, pick, score, is_chosen=chosen_by is not None)
        details.append(unchecked_batch_size(state, pick.trial))
    details += [edge_note(state, pick.trial) if chosen_by else None, why_baseline_is_slow(state)]
    return Recommendation(
        pick=pick,
        score=score,
        baseline=compare(state, pick, estimator, state.baseline),
        anchor=anchor,
        beats_chance=has_learnt,
        headline=headline_sentence(state, pick, score, anchor),
        context=tuple(filter(None, context)),
        warnings=tuple(warnings),
        details=tuple(filter(None, details)),
        cautions=tuple(filter(None, [*warnings, no_baseline, near_miss, *doubts, cheaper])),
        near_miss=faster.trial if faster and near_miss else None,
    )


def score_and_time(state: SweepState, trial: Trial) -> str:
    """A trial's result in brief: `top1 0.733, 6.07s an epoch`."""
    speed = f"{format_epoch_time(trial)} an epoch"
    if last := trial.stopped_early_after:
        speed += f", stopped by itself after epoch {last}"
    if trial.metric is None or not state.spec.has_metric:
        return speed
    return f"{state.spec.metric_name} {format_metric(trial.metric)}, {speed}"


def _next_faster(state: SweepState, pick: Point) -> Point | None:
    """If the baseline itself is the pick, the first step away from it along the front."""
    anchor = state.anchor
    faster = [it for it in shown_front(state) if SAME_TIME * it.epoch_time_s < pick.epoch_time_s]
    if anchor is None or pick.trial.number != anchor.number or not faster:
        return None
    return faster[-1]


def _describe_next_faster(state: SweepState, pick: Point, faster: Point) -> str:
    estimator = PickEstimator(state, faster, None)
    comparison = compare(state, faster, estimator, pick.trial)
    said = headline_sentence(state, faster, estimator.score(), comparison)
    return f"The next faster choice is trial {faster.trial.number}. {said}"


def _near_miss(state: SweepState, pick: Point, faster: Point) -> str | None:
    """Names a faster trial that only noise may have kept from being the pick."""
    speedup = speedup_over(faster.trial, pick.trial)
    gain = gain_interval(state, faster.trial, pick.trial)
    if speedup is None or gain is None or not gain.holds_zero:
        return None
    return f"Trial {faster.trial.number} is {format_speedup(speedup)}, and is not clearly worse."


def _candidates(state: SweepState, criteria: PickCriteria) -> list[Point]:
    """The standing points, unless only a trial that was set aside meets the user's limits."""
    standing = standing_points(state)
    return standing if any(map(criteria.allow, standing)) else eligible_points(state)


def _against_chance(state: SweepState, pick: Point, anchor: Trial) -> tuple[bool | None, list[str]]:
    """Whether the pick is clearly better than guessing, and warnings if it or the anchor is not."""
    chance, samples, points = state.spec.data.chance, state.val_items, points_of(state.trials)
    if chance is None:
        return None, list(filter(None, [nothing_learnt(state, pick)]))
    has_learnt, warnings = beats_chance(pick.metric, chance, samples, len(points)), []
    best = max(point.metric for point in points)
    guessing = f"always guessing one class gives a {state.spec.metric_name} of {chance:.3f}"
    if not beats_chance(best, chance, samples, len(points)):
        return has_learnt, [
            f"Nothing beats chance: {guessing}, and {format_metric(best)} is not clearly more. "
            "Try more --epochs, and check the data with `sweeper inspect`."
        ]
    if not has_learnt:
        warnings.append(f"This trial does not clearly beat chance: {guessing}.")
    theirs = anchor.metric if anchor.training != pick.trial.training else None
    if theirs is not None and not beats_chance(theirs, chance, samples, 1):
        warnings.append(
            f"The gain says little about a full run: {describe_fidelity(state)}, "
            f"{name_of(state, anchor)} scores {format_metric(theirs)}, which is not clearly "
            f"above chance ({chance:.3f}). It may only need more data or more --epochs."
        )
    return has_learnt, warnings


def _best(state: SweepState, points: list[Point], criteria: PickCriteria) -> Point:
    if not points:
        raise SweeperError("no trial of this sweep has finished training, so there is no pick.")
    if criteria.min_metric is not None and state.spec.goal == "minimize":
        raise BadInputError(f"less {state.spec.metric_name} is better here, so pass --max-metric.")
    if criteria.max_metric is not None and state.spec.goal == "maximize":
        raise BadInputError(f"more {state.spec.metric_name} is better here, so pass --min-metric.")
    if state.spec.data.chance is not None and (criteria.min_metric or 0) > 1:
        raise BadInputError("--min-metric is an accuracy from 0 to 1: write 0.7 for 70%.")
    if pick := pick_from(points, criteria):
        return pick
    front = front_of(points)
    peaks = [peak for point in points if (peak := point.trial.usage.peak_ram_bytes)]
    raise SweeperError(
        f"no trial meets these limits. The best {state.spec.metric_name} is "
        f"{format_metric(front[-1].metric)}, the fastest epoch "
        f"{format_duration(front[0].epoch_time_s)}"
        + (f", and the least RAM {format_bytes(min(peaks))}." if peaks else ".")
    )


def _named(state: SweepState, number: int) -> Point:
    if not 0 <= number < len(state.trials):
        raise BadInputError(f"there is no trial {number}. `sweeper show` lists them.")
    if points := points_of([state.trials[number]]):
        return points[0]
    raise SweeperError(f"trial {number} is {state.trials[number].status}, so it has no score.")


def _why(
    state: SweepState,
    points: list[Point],
    pick: Point,
    score: Estimate,
    anchor: Comparison,
    criteria: PickCriteria | None,
) -> str:
    """Why this trial is the pick. `criteria` is None for a trial that the user named."""
    name = state.spec.metric_name
    facts = f"Trial {pick.trial.number}: {format_epoch_time(pick.trial)} an epoch"
    if state.spec.has_metric:
        facts += f", {name} {format_metric(score.value)} {describe_fidelity(state)}"
    if criteria is None:
        return f"{facts}. It is {'on' if pick in shown_front(state) else 'not on'} the front."
    allowed = list(filter(criteria.allow, points))
    among = " that meets your limits" if len(allowed) < len(points) else ""
    if sum(map(criteria.allow, eligible_points(state))) == 1:
        return f"{facts}. It is the only finished trial{among}."
    least = {
        "time": "is the fastest",
        "gpu_seconds": f"takes the fewest {rank_seconds_name(state).replace('Rank', 'rank')}",
        "price": "is the cheapest",
    }[criteria.by]
    if criteria.within is None or not state.spec.has_metric:
        return f"{facts}. It {least}{among}."
    best = max(allowed, key=lambda point: (point.objective, point is pick))
    if any(it.objective > best.objective and criteria.allow(it) for it in eligible_points(state)):
        among = f" that held up{among}"
    if best.trial.training == pick.trial.training:
        return f"{facts}. It has the best measured {name}{among}, and {least} of any close to it."
    of_best = f"the best {name}{among} ({format_metric(best.metric)}, trial {best.trial.number})"
    interval = gain_interval(state, pick.trial, best.trial)
    if anchor.gain and best.trial.training == anchor.trial.training:
        interval = anchor.gain.interval  # the headline's
    close = f"{facts}. It {least} that measured close to {of_best}"
    if interval is None:
        return f"{close}, with too few runs to tell how close it truly is."
    worst_loss = -min(pick.trial.sign * end for end in interval.ends)
    if worst_loss > best.margin(criteria.within):
        return f"{close}, but may truly be up to {format_metric(worst_loss)} worse."
    within = f"{100 * criteria.within:g}%" if pick.trial.sign < 0 else f"{criteria.within:g}"
    return f"{facts}. It {least} within {within} of {of_best}."


def _cheaper_choice(
    state: SweepState, points: list[Point], pick: Point, criteria: PickCriteria
) -> str | None:
    """Names a cheaper pick on fewer ranks, since more GPUs are nearly always faster."""
    by: CostMeasure = "price" if state.spec.prices else "gpu_seconds"
    thrift = replace(criteria, by=by, prices=state.spec.prices)
    other = pick_from(points, thrift)
    if criteria.by != "time" or other is None or other.trial.ranks == pick.trial.ranks:
        return None
    if (ratio := thrift.cost_of(pick) / thrift.cost_of(other)) <= SAME_TIME:
        return None
    return (
        f"An epoch of it costs {ratio:.1f}× as much as one of trial {other.trial.number}, which "
        f"scores {format_metric(other.metric)} and takes {format_epoch_time(other.trial)} on "
        f"{counted(other.trial.ranks, state.hardware.rank_noun)}. "
        f"`sweeper recommend SWEEP --by {by.replace('_', '-')}` picks that."
    )
