"""The pick's score and epoch time, as the large figures at the top of the page."""

from dataclasses import dataclass

from sweeper.base.units import format_duration
from sweeper.config.goal import format_gain, format_metric
from sweeper.config.knobs import format_value
from sweeper.report.comparison import is_visibly_corrected, short_name
from sweeper.report.recommendation import Recommendation
from sweeper.report.statistics.intervals import CONFIDENCE, TimeIntervals, bounds
from sweeper.report.summary import score_name, varied_knobs
from sweeper.report.timing import format_epoch_time, format_speedup, format_speedup_interval
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_INTERVAL = f"{CONFIDENCE:.0%} interval"


@dataclass(frozen=True)
class Tile:
    """One large figure, and how it compares."""

    name: str
    value: str
    note: str  # how certain the value is
    change: str  # against the baseline, or its stand-in
    change_note: str


def tiles_of(state: SweepState, recommendation: Recommendation) -> list[Tile]:
    """A tile for the pick's score, if the sweep has a metric, and one for its epoch time."""
    score = [_score(state, recommendation)] if state.spec.has_metric else []
    return [*score, _time(state, recommendation)]


def knob_changes(state: SweepState, trial: Trial) -> list[tuple[str, str, str]]:
    """Each knob that `trial` changes: its name, the baseline's value and the trial's."""
    before = (state.baseline or trial).knobs
    return [
        (name, format_value(before[name]), format_value(trial.knobs[name]))
        for name in varied_knobs(state)
        if before[name] != trial.knobs[name]
    ]


def _score(state: SweepState, recommendation: Recommendation) -> Tile:
    pick, score, anchor = recommendation.pick, recommendation.score, recommendation.anchor
    ends = bounds(score.interval)
    note = f"{_INTERVAL} {' to '.join(map(format_metric, ends))}" if ends else "from one run"
    if (measured := format_metric(score.measured)) != format_metric(score.value):
        note += f"; measured {measured}, less the luck of being chosen"
    change, change_note = _without_comparison(pick.trial, anchor.trial), ""
    if (gain := anchor.gain) and pick.trial.number != anchor.trial.number:
        theirs = f"{short_name(anchor.trial)}'s {format_metric(pick.metric - gain.measured)}"
        change = f"{format_gain(gain.value)} against {theirs}"
        change_note = "too few runs for an interval"
        if pick.trial.training == anchor.trial.training:
            change_note = "they differ only in speed knobs"
        elif interval := gain.interval:
            change_note = f"{_INTERVAL} {' to '.join(map(format_gain, interval.ends))}"
            change_note += ": no clear difference" if interval.holds_zero else ""
        if is_visibly_corrected(gain):
            change_note += f"; measured {format_gain(gain.measured)}"
    return Tile(score_name(state), format_metric(score.value), note, change, change_note)


def _time(state: SweepState, recommendation: Recommendation) -> Tile:
    trial, anchor = recommendation.pick.trial, recommendation.anchor
    ends = TimeIntervals(state.trials).of(trial)
    note = f"{_INTERVAL} {' to '.join(map(format_duration, ends))}" if ends else "timed once"
    note = "an estimate" if trial.epoch_time_estimated else note
    name, theirs = short_name(anchor.trial), format_epoch_time(anchor.trial)
    change, change_note = _without_comparison(trial, anchor.trial), ""
    is_other = trial.number != anchor.trial.number
    if is_other and anchor.speedup:
        change = f"{format_speedup(anchor.speedup)} as {name}'s {theirs}"
        change_note = "too few comparable timings for an interval"
        if interval := anchor.speedup_interval:
            change_note = f"{_INTERVAL} {format_speedup_interval(anchor.speedup, interval)}"
    elif is_other and theirs and not anchor.trial.has_failed:
        change = f"{name.capitalize()} takes {theirs}"
        change_note = "it has no score"
        if anchor.gain or not state.spec.has_metric:
            change_note = "timed in another sitting, so the two do not compare"
    return Tile("Epoch time", format_epoch_time(trial), note, change, change_note)


def _without_comparison(pick: Trial, anchor: Trial) -> str:
    name = short_name(anchor)
    if pick.number == anchor.number:
        return f"This is {name}"
    if anchor.has_failed:
        return f"{name.capitalize()} failed ({anchor.status})"
    return f"{name.capitalize()} was not {'trained' if anchor.epoch_time_s else 'timed'}"
