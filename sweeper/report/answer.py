"""The answer in a few short figures, for the top of the report and of MLflow's description."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.units import format_duration, parse_duration
from sweeper.config.goal import format_gain, format_metric
from sweeper.config.knobs import format_value
from sweeper.report.certainty import bounds
from sweeper.report.comparison import baseline_budget, is_visibly_corrected, short_name
from sweeper.report.recommendation import Recommendation
from sweeper.report.statistics.intervals import CONFIDENCE, TimeIntervals
from sweeper.report.summary import score_name, varied_knobs
from sweeper.report.timing import format_epoch_time, format_speedup, format_speedup_interval
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder

_INTERVAL = f"{CONFIDENCE:.0%} interval"


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    doubt: str
    change: str  # against the baseline, or its stand-in
    change_doubt: str


def figures_of(state: SweepState, recommendation: Recommendation) -> list[Figure]:
    score = [_score(state, recommendation)] if state.spec.has_metric else []
    return [*score, _time(state, recommendation)]


def knob_changes(state: SweepState, trial: Trial) -> list[tuple[str, str, str]]:
    """Each knob's name, the baseline's value and the trial's."""
    before = (state.baseline or trial).knobs
    return [
        (name, format_value(before[name]), format_value(trial.knobs[name]))
        for name in varied_knobs(state)
        if before[name] != trial.knobs[name]
    ]


def train_command(state: SweepState, folder: SweepFolder, trial: Trial) -> str:
    """A sweep writes recommended.yaml only when it ends."""
    if state.ended:
        return command_line("train", folder.recommended.resolve())
    saved = Path("pick.yaml")
    save = command_line("recommend", folder.path.resolve(), "--trial", trial.number, "-o", saved)
    return f"{save} && {command_line('train', saved)}"


def resume_command(state: SweepState, folder: SweepFolder) -> str:
    more = ("--trials", state.max_trials) if state.max_trials else ()
    budget = max("1h", baseline_budget(state) or "1h", key=parse_duration)
    return command_line("resume", folder.path.resolve(), "--budget", budget, *more)


def command_line(*words: object) -> str:
    return shlex.join(["sweeper", *map(str, words)])


def _score(state: SweepState, recommendation: Recommendation) -> Figure:
    pick, score, anchor = recommendation.pick, recommendation.score, recommendation.anchor
    ends = bounds(score.interval)
    doubt = f"{_INTERVAL} {' to '.join(map(format_metric, ends))}" if ends else "from one run"
    if (measured := format_metric(score.measured)) != format_metric(score.value):
        doubt += f"; measured {measured}, less the luck of being chosen"
    change, change_doubt = _without_comparison(pick.trial, anchor.trial), ""
    if (gain := anchor.gain) and pick.trial.number != anchor.trial.number:
        theirs = f"{short_name(anchor.trial)}'s {format_metric(pick.metric - gain.measured)}"
        change = f"{format_gain(gain.value)} against {theirs}"
        change_doubt = "too few runs for an interval"
        if pick.trial.training == anchor.trial.training:
            change_doubt = "they train to the same weights"
        elif interval := gain.interval:
            change_doubt = (
                f"{_INTERVAL} {format_gain(interval.low)} to {format_gain(interval.high)}"
            )
            change_doubt += ": no clear difference" if interval.holds_zero else ""
        if is_visibly_corrected(gain):
            change_doubt += f"; measured {format_gain(gain.measured)}"
    return Figure(score_name(state), format_metric(score.value), doubt, change, change_doubt)


def _time(state: SweepState, recommendation: Recommendation) -> Figure:
    trial, anchor = recommendation.pick.trial, recommendation.anchor
    ends = TimeIntervals(state.trials).of(trial)
    doubt = f"{_INTERVAL} {' to '.join(map(format_duration, ends))}" if ends else "timed once"
    doubt = "an estimate" if trial.epoch_time_estimated else doubt
    name, theirs = short_name(anchor.trial), format_epoch_time(anchor.trial)
    change, change_doubt = _without_comparison(trial, anchor.trial), ""
    is_other = trial.number != anchor.trial.number
    if is_other and anchor.speedup:
        change = f"{format_speedup(anchor.speedup)} as {name}'s {theirs}"
        change_doubt = "too few comparable timings for an interval"
        if interval := anchor.speedup_interval:
            change_doubt = f"{_INTERVAL} {format_speedup_interval(anchor.speedup, interval)}"
    elif is_other and theirs and not anchor.trial.has_failed:
        change = f"{name.capitalize()} takes {theirs}"
        change_doubt = "it has no score"
        if anchor.gain or not state.spec.has_metric:
            change_doubt = "timed in another sitting, so the two do not compare"
    return Figure("Epoch time", format_epoch_time(trial), doubt, change, change_doubt)


def _without_comparison(pick: Trial, anchor: Trial) -> str:
    name = short_name(anchor)
    if pick.number == anchor.number:
        return f"This is {name}"
    if anchor.has_failed:
        return f"{name.capitalize()} failed ({anchor.status})"
    return f"{name.capitalize()} was not {'trained' if anchor.epoch_time_s else 'timed'}"
