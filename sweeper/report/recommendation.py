"""The pick, and the reasons for it."""

from dataclasses import dataclass, replace

from sweeper.core.errors import BadInputError, SweeperError
from sweeper.core.front import Point, Thrift, Wishes, beats_chance, front_of, pick_from, points_of
from sweeper.core.goal import format_gain, format_metric
from sweeper.core.intervals import CONFIDENCE, Interval, Intervals, TimeIntervals
from sweeper.core.ranks import describe_step
from sweeper.core.state import SweepState
from sweeper.core.text import counted
from sweeper.core.trial import SAME_TIME, Trial
from sweeper.core.units import format_bytes, format_duration
from sweeper.report.certainty import doubts
from sweeper.report.cost import rank_seconds_name
from sweeper.report.pace import format_pace
from sweeper.report.time_split import why_baseline_is_slow


@dataclass(frozen=True)
class Recommendation:
    pick: Point
    speedup: float | None  # over the baseline
    speedup_interval: tuple[float, float] | None
    metric_gain: float | None
    gain_interval: Interval | None
    beats_baseline: bool | None  # None unless the baseline has both a time and a score
    beats_chance: bool | None
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]  # those of the reasons that speak against using it at all


def default_pick(state: SweepState) -> Point | None:
    return pick_from(points_of(state.trials), Wishes(state.spec.within))


def default_recommendation(state: SweepState) -> Recommendation | None:
    return recommend(state, Wishes(state.spec.within)) if points_of(state.trials) else None


def recommend(state: SweepState, wishes: Wishes, trial: int | None = None) -> Recommendation:
    """By the user's wishes, or the trial that they name."""
    points = points_of(state.trials)
    pick = _best(state, points, wishes) if trial is None else _named(state, points, trial)
    baseline = state.baseline
    assert baseline is not None
    is_timed = baseline.epoch_time_s is not None and not baseline.has_failed
    speedup = (baseline.epoch_time_s or 0) / pick.epoch_time_s if is_timed else None
    reference = _comparable_metric(baseline, pick.trial)
    gain = None if reference is None or not state.spec.has_metric else pick.metric - reference
    interval = Intervals.for_sweep(state).of_gain(pick.trial, baseline)
    data, name, samples = state.spec.data, state.spec.metric_name, state.val_items
    reasons = [
        _why(state, points, pick, wishes, is_named=trial is not None),
        _against_baseline(state, baseline, pick, speedup, gain, interval),
        *filter(None, [describe_step(pick.trial.knobs), _thriftier(state, points, pick, wishes)]),
    ]
    has_learnt, warnings = None, []
    if data.chance is not None:
        has_learnt = beats_chance(pick.metric, data.chance, samples, len(points))
        best = max(point.metric for point in points)
        guessing = f"always guessing one class gives a {name} of {data.chance:.3f}"
        if not beats_chance(best, data.chance, samples, len(points)):
            warnings.append(
                f"Nothing beats chance: {guessing}, and {format_metric(best)} is not clearly more. "
                "Try more --epochs, and check the data with `sweeper inspect`."
            )
        elif not has_learnt:
            warnings.append(f"This trial does not clearly beat chance: {guessing}.")
    reasons += warnings
    reasons += doubts(state, points, pick, trial is not None) if state.spec.has_metric else []
    reasons += filter(None, [why_baseline_is_slow(state)])
    return Recommendation(
        pick=pick,
        speedup=speedup,
        speedup_interval=TimeIntervals(state.trials).of_speedup(pick.trial, baseline)
        if speedup
        else None,
        metric_gain=gain,
        gain_interval=interval,
        beats_baseline=_beats(
            speedup, gain and gain * baseline.sign, pick.margin(state.spec.within)
        ),
        beats_chance=has_learnt,
        reasons=tuple(reasons),
        warnings=tuple(warnings),
    )


def format_epoch_time(trial: Trial) -> str:
    """With `~` before an estimate, and `*` after a time from other hardware."""
    if trial.epoch_time_s is None:
        return ""
    time = format_duration(trial.epoch_time_s)
    return "~" * trial.epoch_time_estimated + time + "*" * trial.is_timed_elsewhere


def score_and_time(state: SweepState, trial: Trial) -> str:
    pace = f"{format_epoch_time(trial)} an epoch"
    if trial.metric is None or not state.spec.has_metric:
        return pace
    return f"{state.spec.metric_name} {format_metric(trial.metric)}, {pace}"


def _comparable_metric(baseline: Trial, pick: Trial) -> float | None:
    """Confirming runs may be scored on other samples than a first run."""
    return baseline.metric if pick.confirmed else baseline.search_metric


def _beats(speedup: float | None, gain: float | None, within: float) -> bool | None:
    """Better on one count, and no worse on the other."""
    if speedup is None or gain is None:
        return None
    if speedup > SAME_TIME:
        return gain >= -within - 1e-9
    return speedup >= 1 / SAME_TIME and gain > 0


def _best(state: SweepState, points: list[Point], wishes: Wishes) -> Point:
    if not points:
        raise SweeperError("no trial of this sweep has finished training, so there is no pick.")
    if wishes.min_metric is not None and state.spec.goal == "minimize":
        raise BadInputError(f"less {state.spec.metric_name} is better here, so pass --max-metric.")
    if wishes.max_metric is not None and state.spec.goal == "maximize":
        raise BadInputError(f"more {state.spec.metric_name} is better here, so pass --min-metric.")
    if state.spec.data.chance is not None and (wishes.min_metric or 0) > 1:
        raise BadInputError("--min-metric is an accuracy from 0 to 1: write 0.7 for 70%.")
    if pick := pick_from(points, wishes):
        return pick
    front = front_of(points)
    peaks = [peak for point in points if (peak := point.trial.usage.peak_ram_bytes)]
    raise SweeperError(
        f"no trial meets these limits. The best {state.spec.metric_name} is "
        f"{format_metric(front[-1].metric)}, the fastest epoch "
        f"{format_duration(front[0].epoch_time_s)}"
        + (f", and the least RAM {format_bytes(min(peaks))}." if peaks else ".")
    )


def _named(state: SweepState, points: list[Point], number: int) -> Point:
    if not 0 <= number < len(state.trials):
        raise BadInputError(f"there is no trial {number}. `sweeper show` lists them.")
    for point in points:
        if point.trial.number == number:
            return point
    raise SweeperError(f"trial {number} is {state.trials[number].status}, so it has no score.")


def _why(
    state: SweepState, points: list[Point], pick: Point, wishes: Wishes, is_named: bool
) -> str:
    name = state.spec.metric_name
    facts = (
        f"Trial {pick.trial.number}: {name} {format_metric(pick.metric)} after "
        f"{counted(state.epochs, 'epoch')} of {format_epoch_time(pick.trial)}."
    )
    if not state.spec.has_metric:
        facts = f"Trial {pick.trial.number}: {format_epoch_time(pick.trial)} an epoch."
    if is_named:
        return f"{facts} It is {'on' if pick in front_of(points) else 'not on'} the front."
    allowed = list(filter(wishes.allow, points))
    among = " that meets your limits" if len(allowed) < len(points) else ""
    if len(allowed) == 1:
        return f"{facts} It is the only finished trial{among}."
    least = {
        "time": "is the fastest",
        "gpu_seconds": f"takes the fewest {rank_seconds_name(state).replace('Rank', 'rank')}",
        "price": "is the cheapest",
    }[wishes.by]
    if wishes.within is None or not state.spec.has_metric:
        return f"{facts} It {least}{among}."
    best = max(allowed, key=lambda it: it.merit).metric
    within = f"{100 * wishes.within:g}%" if state.spec.goal == "minimize" else f"{wishes.within:g}"
    margin = f"within {within} of the best {name}"
    return f"{facts} It {least} {margin}{among} ({format_metric(best)})."


def _thriftier(state: SweepState, points: list[Point], pick: Point, wishes: Wishes) -> str | None:
    """More GPUs are nearly always faster, so say what that speed costs."""
    by: Thrift = "price" if state.spec.prices else "gpu_seconds"
    thrift = replace(wishes, by=by, prices=state.spec.prices)
    other = pick_from(points, thrift)
    if wishes.by != "time" or other is None or other.trial.ranks == pick.trial.ranks:
        return None
    if (ratio := thrift.cost_of(pick) / thrift.cost_of(other)) <= SAME_TIME:
        return None
    return (
        f"An epoch of it costs {ratio:.1f}× as much as one of trial {other.trial.number}, which "
        f"scores {format_metric(other.metric)} and takes {format_epoch_time(other.trial)} on "
        f"{counted(other.trial.ranks, state.hardware.rank_noun)}. "
        f"`sweeper recommend --by {by.replace('_', '-')}` picks that."
    )


def _against_baseline(
    state: SweepState,
    baseline: Trial,
    pick: Point,
    speedup: float | None,
    gain: float | None,
    interval: Interval | None,
) -> str:
    which = "the default baseline" if state.spec.baseline_is_default else "your baseline"
    if pick.trial.is_baseline:
        is_unbeaten = pick == default_pick(state)
        return f"Nothing beats {which}: it is the pick." if is_unbeaten else f"It is {which}."
    if speedup is None:
        reason = f"{baseline.status}: {baseline.cause}" if baseline.cause else "not timed yet"
        can_tell = baseline.status == "host_oom" and not state.spec.command
        hint = " `sweeper diagnose` with its knobs says how much RAM it needs." * can_tell
        return f"There is no comparison with {which} ({reason}).{hint}"
    sentence = f"It is {format_pace(speedup)} as {which} ({format_epoch_time(baseline)} an epoch)"
    if not state.spec.has_metric:
        return f"{sentence}. Only speed was measured."
    if gain is None:
        why = "has not finished training"
        if baseline.status == "probed" and state.ended:
            why = "was not trained, as that would take over a quarter of the budget"
        return f"{sentence}. Only speed is compared: the baseline {why}."
    change = (
        f"{format_metric(abs(gain))} {'better' if gain * baseline.sign > 0 else 'worse'}"
        if gain
        else "the same"
    )
    sentence += f" and scores {change} ({format_metric(pick.metric - gain)} for the baseline)."
    if pick.trial.training == baseline.training:
        sentence += " They differ only in speed knobs, so they train to the same weights."
    elif interval:
        ends = f"{format_gain(interval.low)} to {format_gain(interval.high)}"
        verdict = ", so their scores cannot be told apart" * interval.holds_zero
        sentence += f" The {CONFIDENCE:.0%} interval of that difference is {ends}{verdict}."
    if speedup <= SAME_TIME and gain * baseline.sign <= 0:
        return f"{sentence} So it does not beat the baseline."
    return sentence
