"""The answer in a few short figures, for the top of the report and of MLflow's description."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from sweeper.core.goal import format_gain, format_metric
from sweeper.core.intervals import CONFIDENCE, Intervals, TimeIntervals
from sweeper.core.knobs import format_value
from sweeper.core.state import SweepState
from sweeper.core.trial import BASELINE, Trial
from sweeper.core.units import format_duration
from sweeper.report.certainty import bounds
from sweeper.report.pace import format_pace, format_pace_interval
from sweeper.report.recommendation import Recommendation, format_epoch_time
from sweeper.report.summary import score_name, varied_knobs
from sweeper.store.folder import SweepFolder

_INTERVAL = f"{CONFIDENCE:.0%} interval"


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    doubt: str
    change: str  # against the baseline
    change_doubt: str


def figures_of(state: SweepState, recommendation: Recommendation) -> list[Figure]:
    score = [_score(state, recommendation)] if state.spec.has_metric else []
    return [*score, _time(state, recommendation)]


def knob_changes(state: SweepState, trial: Trial) -> list[tuple[str, str, str]]:
    """Each knob's name, the baseline's value and the trial's."""
    before = state.trials[BASELINE].knobs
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
    return command_line("resume", folder.path.resolve(), "--budget", "1h", *more)


def command_line(*words: object) -> str:
    return shlex.join(["sweeper", *map(str, words)])


def _score(state: SweepState, recommendation: Recommendation) -> Figure:
    pick, baseline = recommendation.pick, state.trials[BASELINE]
    ends = bounds(Intervals.for_sweep(state).of(pick.trial))
    doubt = f"{_INTERVAL} {' to '.join(map(format_metric, ends))}" if ends else "from one run"
    gain, interval = recommendation.metric_gain, recommendation.gain_interval
    change, change_doubt = _without_comparison(pick.trial, baseline, "trained"), ""
    if gain is not None and not pick.trial.is_baseline:
        change = f"{format_gain(gain)} against the baseline's {format_metric(pick.metric - gain)}"
        change_doubt = "too few runs for an interval"
        if pick.trial.training == baseline.training:
            change_doubt = "they train to the same weights"
        elif interval:
            change_doubt = (
                f"{_INTERVAL} {format_gain(interval.low)} to {format_gain(interval.high)}"
            )
            change_doubt += ": no clear difference" * interval.holds_zero
    return Figure(score_name(state.spec), format_metric(pick.metric), doubt, change, change_doubt)


def _time(state: SweepState, recommendation: Recommendation) -> Figure:
    trial, baseline = recommendation.pick.trial, state.trials[BASELINE]
    ends = TimeIntervals(state.trials).of(trial)
    doubt = f"{_INTERVAL} {' to '.join(map(format_duration, ends))}" if ends else "timed once"
    doubt = "an estimate" if trial.epoch_time_estimated else doubt
    speedup, interval = recommendation.speedup, recommendation.speedup_interval
    change, change_doubt = _without_comparison(trial, baseline, "timed"), ""
    if speedup is not None and not trial.is_baseline:
        change = f"{format_pace(speedup)} as the baseline's {format_epoch_time(baseline)}"
        change_doubt = "too few comparable timings for an interval"
        if interval:
            change_doubt = f"{_INTERVAL} {format_pace_interval(speedup, interval)}"
    return Figure("Epoch time", format_epoch_time(trial), doubt, change, change_doubt)


def _without_comparison(pick: Trial, baseline: Trial, what: str) -> str:
    if pick.is_baseline:
        return "This is the baseline"
    if baseline.has_failed:
        return f"The baseline failed ({baseline.status})"
    return f"The baseline was not {what}"
