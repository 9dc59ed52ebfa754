"""What the Pareto plot shows, apart from how it is drawn."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.text import counted
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_knobs
from sweeper.config.ranks import RANKS_KNOB, ranks_of
from sweeper.config.secrets import without_secrets
from sweeper.config.spec import SweepSpec
from sweeper.report.plan import describe_fidelity
from sweeper.report.recommendation import score_and_time
from sweeper.report.statistics.intervals import ScoreIntervals, TimeIntervals, bounds
from sweeper.report.summary import score_name, set_aside, stand_in_of, varied_knobs
from sweeper.report.timing import cost_columns
from sweeper.state.front import default_pick, points_of, shown_front
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

# Okabe and Ito's colours, which stay apart without telling red from green.
FRONT_COLOUR, PICK_COLOUR, FAILED_COLOUR = "#0072B2", "#E69F00", "#D55E00"
BASELINE_COLOUR, OTHER_COLOUR, FAINT_COLOUR, BAR_COLOUR = "#000000", "#808080", "#C8C8C8", "#7FB8D8"
LABEL_COLOUR = "#333333"

_TICKS_S = (
    *(factor * 10.0**power for power in range(-3, 1) for factor in (1, 2, 5)),
    *(10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 18000, 36000, 86400),
)
_MARGIN = 1.15
_METRIC_MARGIN = 0.1  # of the scores' spread
_CHANCE_REACH = 0.3  # likewise: chance is drawn if it is this near to the scores
_HOVER_WIDTH = 60


@dataclass(frozen=True)
class Dot:
    """One trial on the plot."""

    trial: int
    epoch_time_s: float
    metric: float
    is_estimate: bool
    details: tuple[str, ...]
    label: str
    is_timed_elsewhere: bool
    metric_interval: list[float] | None
    time_interval_s: tuple[float, float] | None


@dataclass(frozen=True)
class ParetoPlot:
    """The trials, sorted by how they are drawn, and the axes. Both the PNG and the page use it."""

    title: str
    timed_on: str
    metric_label: str
    front: list[Dot]
    others: list[Dot]
    stopped: list[Dot]  # at their score so far
    # These two have no score.
    probed: list[Dot]
    failed: list[Dot]
    failed_untimed: list[Dot]  # as most do that run out of memory
    unplaced: int  # other trials without a time, or only timed and off the axis
    pick: Dot | None
    baseline: Dot | None
    stand_in: Dot | None
    set_aside: list[Dot]  # those of `others` that may not lead
    untrained_baseline_s: float | None
    chance: float | None
    metric_range: tuple[float, float]
    time_range_s: tuple[float, float]
    ticks: dict[float, str]

    @property
    def has_times(self) -> bool:
        return any((self.front, self.stopped, self.probed, self.failed))

    @property
    def shows_chance(self) -> bool:
        return self.chance is not None and self.metric_range[0] < self.chance < self.metric_range[1]

    @property
    def with_intervals(self) -> list[Dot]:
        """The points whose intervals are drawn."""
        return list(
            {it.trial: it for it in (*self.front, self.baseline, self.stand_in) if it}.values()
        )


def pareto_plot(state: SweepState) -> ParetoPlot:
    """Place every trial of a sweep by its score and epoch time."""
    spec, varied = state.spec, varied_knobs(state)
    place = state.hardware.describe_ranks(ranks_of(spec.baseline))
    if RANKS_KNOB in varied:
        place = f"slots of {state.hardware.slot_description}"

    dot = _dot_maker(state, varied)
    points, pick, baseline = points_of(state.trials), default_pick(state), state.baseline
    front = [point.trial.number for point in shown_front(state)]
    stand_in = stand_in_of(state)
    finished = {point.trial.number: dot(point.trial) for point in points}
    rest = [it for it in state.trials if it.epoch_time_s and it.number not in finished]
    failed = [dot(trial) for trial in rest if trial.has_failed]
    untimed = [dot(trial) for trial in state.trials if trial.has_failed and not trial.epoch_time_s]
    stopped = [dot(trial) for trial in rest if _score_so_far(state, trial) is not None]
    scored = {it.trial for it in (*failed, *stopped)}
    probed = [dot(trial) for trial in rest if trial.number not in scored]
    untrained_s = baseline.epoch_time_s if baseline and baseline.metric is None else None
    spanned = [*finished.values(), *stopped, *failed, *(() if finished else probed)]
    times_s = [it.epoch_time_s for it in spanned] + ([untrained_s] if untrained_s else [])
    leaders = {*front, *(trial.number for trial in (baseline, stand_in) if trial)}
    barred = [finished[number] for number in leaders & set(finished)]
    times_s += [end for it in barred for end in it.time_interval_s or ()]
    scores = [it.metric for it in (*finished.values(), *stopped)]
    scores += [end for it in barred for end in it.metric_interval or ()]
    low, high = min(times_s, default=1) / _MARGIN, max(times_s, default=10) * _MARGIN
    probed = [it for it in probed if low <= it.epoch_time_s <= high]
    return ParetoPlot(
        title=_title(spec),
        timed_on=place,
        metric_label=score_name(state) if spec.has_metric else "Trial",
        front=[finished[number] for number in front],
        others=[it for number, it in finished.items() if number not in front],
        stopped=stopped,
        probed=probed,
        failed=failed,
        failed_untimed=untimed,
        unplaced=len(state.trials) - sum(map(len, (finished, stopped, probed, failed, untimed))),
        pick=finished[pick.trial.number] if pick else None,
        baseline=finished.get(baseline.number) if baseline else None,
        stand_in=finished.get(stand_in.number) if stand_in else None,
        set_aside=[finished[number] for number in set_aside(state)],
        untrained_baseline_s=untrained_s,
        chance=spec.data.chance,
        metric_range=_metric_range(scores, spec.data.chance),
        time_range_s=(low, high),
        ticks={seconds: _tick_label(seconds) for seconds in _ticks_between(low, high)},
    )


def _metric_range(scores: list[float], chance: float | None) -> tuple[float, float]:
    """Holds every score. A chance level far from them would squeeze them together."""
    scores = list(filter(math.isfinite, scores))
    low, high = min(scores, default=0.0), max(scores, default=1.0)
    spread = high - low or abs(high) / 10 or 1.0
    reach = _CHANCE_REACH * spread
    if chance is not None and low - reach < chance < high + reach:
        low, high = min(low, chance), max(high, chance)
    return low - _METRIC_MARGIN * spread, high + _METRIC_MARGIN * spread


def _dot_maker(state: SweepState, varied: list[str]) -> Callable[[Trial], Dot]:
    spec, noun = state.spec, state.hardware.rank_noun
    scores, times = ScoreIntervals.for_sweep(state), TimeIntervals(state.trials)
    reasons, higher = set_aside(state), describe_fidelity(state, state.higher_fidelity)

    def dot(trial: Trial) -> Dot:
        metric, so_far = trial.metric, _score_so_far(state, trial)
        after = "" if so_far is None else f" after {len(trial.curve)} of {state.epochs} epochs"
        details = (
            f"Trial {trial.number}" + (f": {trial.status}{after}" if metric is None else ""),
            *textwrap.wrap(trial.cause, _HOVER_WIDTH, max_lines=3),
            score_and_time(state, trial) if trial.epoch_time_s else "",
            "" if so_far is None else f"{spec.metric_name} {format_metric(so_far)} so far",
            f"{format_metric(score.metric)} {higher}" if (score := trial.higher_score) else "",
            f"Off the front: {reasons[trial.number]}" if trial.number in reasons else "",
            *(f"{name}: {cell(trial)}" for name, cell in cost_columns(state).items()),
            f"Timed on {trial.timed_on}" if trial.is_timed_elsewhere else "",
            *(format_knobs(trial.knobs, [name]) for name in varied),
        )
        if metric is not None and not spec.has_metric:
            metric = trial.number
        width = (
            f" ({counted(trial.ranks, noun)})" if RANKS_KNOB in varied and trial.ranks > 1 else ""
        )
        return Dot(
            trial=trial.number,
            epoch_time_s=trial.epoch_time_s or 0.0,
            metric=metric or so_far or 0.0,
            is_estimate=trial.epoch_time_estimated,
            details=tuple(filter(None, details)),
            label=f"{trial.number}{width}",
            is_timed_elsewhere=trial.is_timed_elsewhere,
            metric_interval=bounds(scores.of(trial)) if spec.has_metric else None,
            time_interval_s=None if trial.epoch_time_estimated else times.of(trial),
        )

    return dot


def _score_so_far(state: SweepState, trial: Trial) -> float | None:
    if trial.has_failed or trial.metric is not None or not state.spec.has_metric:
        return None
    return next((epoch.metric for epoch in reversed(trial.curve) if epoch.is_scored), None)


def _title(spec: SweepSpec) -> str:
    if spec.command and spec.data.path is None:
        words = without_secrets(spec.command).arguments[:2]
        return " ".join(Path(word).name.strip("{}") for word in words)
    return f"{spec.name} on {spec.data_name}{' (generated)' if spec.is_demo else ''}"


def _ticks_between(low: float, high: float) -> list[float]:
    ticks = [tick for tick in _TICKS_S if low <= tick <= high]
    if len(ticks) >= 3:
        return ticks
    unit = 3600 if low > 3600 else 60 if low > 60 else 1
    step = unit * 10.0 ** math.floor(math.log10((high - low) / unit / 2))
    step *= next(factor for factor in (1, 2, 5) if (high - low) / (step * factor) <= 8)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _tick_label(seconds: float) -> str:
    unit, name = (3600, "h") if seconds >= 3600 else (60, "min") if seconds >= 60 else (1, "s")
    return f"{seconds / unit:.3g} {name}"
