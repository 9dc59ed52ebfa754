"""What the Pareto plot shows, apart from how it is drawn."""

import math
from dataclasses import dataclass
from pathlib import Path

from sweeper.core.front import Point, front_of, points_of
from sweeper.core.knobs import format_knobs
from sweeper.core.ranks import RANKS_KNOB, ranks_of
from sweeper.core.spec import SweepSpec
from sweeper.core.state import SweepState
from sweeper.core.text import counted
from sweeper.report.cost import costs_of
from sweeper.report.recommendation import default_pick, score_and_time
from sweeper.report.summary import varied_knobs

# Okabe and Ito's colours, which stay apart without telling red from green.
FRONT_COLOUR, PICK_COLOUR, BASELINE_COLOUR, OTHER_COLOUR = (
    "#0072B2",
    "#E69F00",
    "#000000",
    "#999999",
)

_TICKS_S = (
    *(factor * 10.0**power for power in range(-3, 1) for factor in (1, 2, 5)),
    *(10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 18000, 36000, 86400),
)
_MARGIN = 1.15


@dataclass(frozen=True)
class Dot:
    trial: int
    epoch_time_s: float
    metric: float
    is_estimate: bool
    details: tuple[str, ...]
    label: str
    is_timed_elsewhere: bool


@dataclass(frozen=True)
class ParetoPlot:
    title: str
    time_label: str
    metric_label: str
    front: list[Dot]
    others: list[Dot]
    pick: Dot | None
    baseline: Dot | None
    untrained_baseline_s: float | None
    chance: float | None
    time_range_s: tuple[float, float]
    ticks: dict[float, str]


def pareto_plot(state: SweepState) -> ParetoPlot:
    spec, varied, noun = state.spec, varied_knobs(state), state.hardware.rank_noun
    place = state.hardware.describe_ranks(ranks_of(spec.baseline))
    if RANKS_KNOB in varied:
        place = f"slots of {state.hardware.slot_description}"

    def dot(point: Point) -> Dot:
        trial = point.trial
        details = (
            f"Trial {trial.number}",
            score_and_time(state, trial),
            *(f"{name}: {cost}" for name, cost in costs_of(state, trial).items()),
            *[f"Timed on {trial.timed_on}"] * trial.is_timed_elsewhere,
            *(format_knobs(trial.knobs, [name]) for name in varied),
        )
        width = f" ({counted(trial.ranks, noun)})" * (RANKS_KNOB in varied and trial.ranks > 1)
        return Dot(
            trial.number,
            point.epoch_time_s,
            point.metric if spec.has_metric else trial.number,
            trial.epoch_time_estimated,
            details,
            f"{trial.number}{width}",
            trial.is_timed_elsewhere,
        )

    points, pick, baseline = points_of(state.trials), default_pick(state), state.baseline
    front = front_of(points)
    on_front = {point.trial.number for point in front}
    untrained_s = baseline.epoch_time_s if baseline and baseline.metric is None else None
    times_s = [point.epoch_time_s for point in points] + ([untrained_s] if untrained_s else [])
    low, high = min(times_s, default=1) / _MARGIN, max(times_s, default=10) * _MARGIN
    return ParetoPlot(
        title=_title(spec),
        time_label=f"Epoch time on {place} (log scale)",
        metric_label=f"{spec.metric_name} after {counted(spec.epochs, 'epoch')}"
        + " (lower is better)" * (spec.goal == "minimize")
        if spec.has_metric
        else "Trial",
        front=[dot(point) for point in front],
        others=[dot(point) for point in points if point.trial.number not in on_front],
        pick=dot(pick) if pick else None,
        baseline=next((dot(point) for point in points if point.trial.is_baseline), None),
        untrained_baseline_s=untrained_s,
        chance=spec.data.chance,
        time_range_s=(low, high),
        ticks={seconds: _tick_label(seconds) for seconds in _ticks_between(low, high)},
    )


def _title(spec: SweepSpec) -> str:
    if spec.command and spec.data.path is None:
        return " ".join(Path(it).name.strip("{}") for it in spec.command.arguments[:2])
    return f"{spec.name} on {spec.data_name}{' (generated)' * spec.is_demo}"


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
