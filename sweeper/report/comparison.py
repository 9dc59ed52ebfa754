"""The pick against the baseline, or against the trial that stands in for it."""

from dataclasses import dataclass

from sweeper.base.text import some_of
from sweeper.config.goal import format_gain, format_metric
from sweeper.config.knobs import format_knobs
from sweeper.config.variation import is_tuning_knob
from sweeper.report.plan import describe_fidelity, format_budget
from sweeper.report.statistics.estimate import Estimate, PickEstimator
from sweeper.report.statistics.intervals import CONFIDENCE, Interval, TimeIntervals
from sweeper.report.summary import varied_knobs
from sweeper.report.timing import format_epoch_time, format_speedup
from sweeper.state.drift import speedup_over
from sweeper.state.front import Point, contending_points, default_criteria, default_pick, pick_from
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, SAME_TIME, Trial

_MOST_NAMED_KNOBS = 4
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Comparison:
    """The pick against `trial`. Against a trial without a score, every figure is None."""

    trial: Trial
    speedup: float | None = None
    speedup_interval: tuple[float, float] | None = None
    gain: Estimate | None = None
    beats: bool | None = None


def compare(state: SweepState, pick: Point, estimator: PickEstimator, other: Trial) -> Comparison:
    """The pick's speed-up and gain over `other`, and whether their intervals show it better."""
    gain = estimator.gain_over(other)
    if other.has_failed or (gain is None and state.spec.has_metric):
        return Comparison(other)
    if (speedup := speedup_over(pick.trial, other)) is None:
        return Comparison(other, gain=gain)
    interval = TimeIntervals(state.trials).of_speedup(pick.trial, other)
    beats = None
    if gain:
        least_speedup, least_gain = interval[0] if interval else speedup, _least_gain(pick, gain)
        is_faster = speedup > SAME_TIME and least_speedup > 1
        is_no_worse = least_gain >= -pick.margin(state.within) - _ROUNDING
        beats = (is_faster and is_no_worse) or (least_speedup >= 1 / SAME_TIME and least_gain > 0)
    return Comparison(other, speedup, interval, gain, beats)


def name_of(state: SweepState, trial: Trial) -> str:
    """What sentences call the baseline, or its stand-in."""
    baseline = "the default baseline" if state.spec.baseline_is_default else "your baseline"
    return baseline if trial.is_baseline else f"the stand-in for {baseline}"


def short_name(trial: Trial) -> str:
    """`the baseline` or `the stand-in`."""
    return "the baseline" if trial.is_baseline else "the stand-in"


def headline_sentence(state: SweepState, pick: Point, score: Estimate, anchor: Comparison) -> str:
    """The answer in one line: what changes, how much faster it is, and what that costs."""
    trial, name, fidelity = pick.trial, name_of(state, anchor.trial), describe_fidelity(state)
    speed = f"{format_epoch_time(trial)} an epoch"
    own_score = f"{metric_word(state)} {format_metric(score.value)}"
    if score.interval:
        low, high = map(format_metric, score.interval.ends)
        own_score += f" ({low} to {high})"
    alone = f"{own_score} at {speed}, {fidelity}" if state.spec.has_metric else speed
    if trial.number == anchor.trial.number:
        points = contending_points(state)
        is_unbeaten = pick == default_pick(state) == pick_from(points, default_criteria(state))
        if is_unbeaten and len({point.trial.training for point in points}) > 1:
            return f"Nothing beats {name}: it is the pick, with {alone}."
        if pick == default_pick(state):
            return f"No other trial is confirmed to beat {name}, so it is the pick, with {alone}."
        return f"It is {name}: {alone}."
    changes = _changed_knobs(state, trial, anchor.trial) or f"Trial {trial.number}"
    if anchor.speedup:
        speed = f"{format_speedup(anchor.speedup)} as {name}"
    if anchor.gain is None:
        return f"{changes}: {speed if anchor.speedup else alone}."
    if trial.training == anchor.trial.training:
        cost = "with the same score" + ("" if anchor.speedup else f" as {name}")
    else:
        cost = describe_gain(state, pick.trial, anchor.gain)
        cost += "" if anchor.speedup else f" against {name}"
    return f"{changes}: {speed}, {cost}, {fidelity}."


def describe_gain(state: SweepState, trial: Trial, gain: Estimate) -> str:
    """A gain in words: `loses 0.010 top1 (a change of -0.030 to +0.010)`."""
    name, amount = metric_word(state), format_change(trial, gain.value)[1:]
    if float(amount) == 0:
        words = f"has the same {name}"
    elif state.spec.goal == "minimize" or name != state.spec.metric_name:
        words = f"{'raises' if gain.value > 0 else 'lowers'} {name} by {amount}"
    else:
        words = f"{'gains' if gain.value > 0 else 'loses'} {amount} {name}"
    if gain.interval is None:
        return f"{words} (too few runs for an interval)"
    return f"{words} (a change of {describe_interval(trial, gain.interval)})"


def format_change(trial: Trial, change: float) -> str:
    """A change of the metric with its sign, which everywhere is the new value less the old."""
    # Only a tiny metric needs more than three decimals.
    return format_gain((round(change, 3) if abs(trial.metric or 0) >= 0.1 else change) + 0.0)


def describe_interval(trial: Trial, interval: Interval) -> str:
    """The interval of a change: `-0.030 to +0.010`."""
    return " to ".join(format_change(trial, end) for end in interval.ends)


def metric_word(state: SweepState) -> str:
    """What sentences call the metric. A command's may have no name of its own."""
    return "score" if state.spec.metric_name == "metric" else state.spec.metric_name


def comparison_details(state: SweepState, pick: Point, anchor: Comparison) -> str | None:
    """The anchor's own figures, and what the intervals allow to be said against it."""
    other, gain = anchor.trial, anchor.gain
    if pick.trial.number == other.number or not (gain or anchor.speedup):
        return None
    name = name_of(state, other)
    sentences = [f"{_capitalised(name)} takes {format_epoch_time(other)} an epoch"]
    if gain is None:
        return f"{sentences[0]}. Only speed was measured."
    sentences[0] += f" and scores {format_metric(pick.metric - gain.measured)}."
    if is_visibly_corrected(gain):
        sentences.append(
            f"The measured difference of {format_gain(gain.measured)} flatters the pick, which was "
            "chosen by these scores, so the one above is corrected."
        )
    if anchor.speedup is None:
        sentences.append("The two were not timed in the same sitting, so no speed-up is stated.")
    if pick.trial.training == other.training:
        same = "train to the same weights" if state.spec.traits.controls_loader else "share a score"
        sentences.append(f"They differ only in speed knobs, so they {same}.")
    elif gain.interval and gain.interval.holds_zero:
        sentences.append(f"At {CONFIDENCE:.0%} confidence their scores cannot be told apart.")
    if anchor.speedup and not anchor.beats:
        rival, worst_loss = short_name(other), -_least_gain(pick, gain)
        if anchor.speedup <= SAME_TIME and pick.trial.sign * gain.value <= 0:
            sentences.append(f"The pick does not beat {rival}.")
        elif gain.interval and worst_loss > pick.margin(state.within):
            sentences.append(
                f"The pick may score up to {format_metric(worst_loss)} worse, so it is not shown "
                f"to beat {rival}."
            )
    return " ".join(sentences)


def is_visibly_corrected(gain: Estimate) -> bool:
    """Whether the correction for selection bias shows in a gain's three decimals."""
    return round(gain.value, 3) != round(gain.measured, 3)


def baseline_note(state: SweepState) -> str | None:
    """Why the baseline that was asked for is not compared with, and what takes its place."""
    asked, anchor = state.trials[BASELINE], state.anchor
    assert anchor is not None
    if asked.metric is not None or (not state.spec.has_metric and not asked.has_failed):
        return None
    smaller = _changed_knobs(state, anchor, asked) if anchor is not asked else ""
    if anchor.is_baseline and smaller:
        why = f"it failed ({asked.status})" if asked.has_failed else "it did not fit the budget"
        return f"The default baseline was cut to {smaller}, as {why}."
    name = name_of(state, asked)
    if asked.has_failed:
        note = f"There is no comparison with {name} ({asked.status}: {asked.cause})."
        if asked.status == "host_oom" and state.spec.traits.controls_loader:
            note += " `sweeper diagnose` with its knobs says how much RAM it needs."
    else:
        speed = f"takes {format_epoch_time(asked)} an epoch and " if asked.epoch_time_s else ""
        why = "it has not finished training"
        if state.phase == "finished":
            why = "training it did not fit the budget"
        note = f"{_capitalised(name)} {speed}has no score: {why}."
    if smaller and anchor.has_failed:
        note += f" Its stand-in, trial {anchor.number}, failed ({anchor.status})."
    elif smaller:
        note += f" Trial {anchor.number} stands in for it: the same with {smaller}."
    if budget := baseline_budget(state):
        note += f" `sweeper resume --budget {budget}` trains the baseline itself."
    return note


def baseline_budget(state: SweepState) -> str | None:
    """The budget to add so that an unscored baseline is trained, as `--budget` takes it."""
    baseline, needed_s = state.baseline, state.plan.baseline_budget_s if state.plan else None
    if not needed_s or not baseline or baseline.metric is not None or baseline.has_failed:
        return None
    return format_budget(needed_s)


def _least_gain(pick: Point, gain: Estimate) -> float:
    """The worse end of the gain's interval, signed so that more is better."""
    ends = gain.interval.ends if gain.interval else (gain.value,)
    return min(pick.trial.sign * end for end in ends)


def differing_knobs(state: SweepState, trial: Trial, other: Trial) -> list[str]:
    """The knobs that differ: the model's and its input's, then the optimizer's, then speed's."""
    names = [name for name in varied_knobs(state) if trial.knobs[name] != other.knobs[name]]
    return sorted(names, key=lambda name: (name in state.spec.speed_knobs, is_tuning_knob(name)))


def _changed_knobs(state: SweepState, trial: Trial, other: Trial) -> str:
    names = differing_knobs(state, trial, other)
    return some_of([format_knobs(trial.knobs, [name]) for name in names], _MOST_NAMED_KNOBS)


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
