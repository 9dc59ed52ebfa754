"""The table of trials, in every form. To add a column, edit this file alone.

For JSON, trials.csv and `Results.dataframe()`, add a key to `TrialFacts` and `trial_facts`.
For the terminal and report.html, add a `Column` to `columns_of`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, cast

from sweeper.base.units import format_bytes
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_knobs
from sweeper.config.ranks import step_facts
from sweeper.report.plan import describe_fidelity
from sweeper.report.summary import (
    ROLES,
    format_roles,
    is_repeated,
    roles_of,
    set_aside,
    varied_knobs,
)
from sweeper.report.timing import (
    SplitFacts,
    cost_columns,
    epoch_price,
    format_epoch_time,
    split_facts,
    split_of,
    whole_val_s,
)
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Status, Trial


class CostFacts(TypedDict):
    """What an epoch costs and, in sweeper's own loop, what the optimizer sees."""

    gpu_seconds: float | None
    epoch_price: float | None
    global_batch_size: NotRequired[int]
    effective_lr: NotRequired[float]


def cost_facts(state: SweepState, trial: Trial) -> CostFacts:
    """The keys that a trial's row shares with `recommend --json`."""
    facts: CostFacts = {"gpu_seconds": trial.gpu_seconds, "epoch_price": epoch_price(state, trial)}
    return facts | cast(CostFacts, step_facts(trial.knobs))


class _GpuFacts(TypedDict, total=False):
    peak_vram_bytes: int
    gpu_utilization: float
    gpu_power_w: float


class TrialFacts(CostFacts, SplitFacts, _GpuFacts):
    """A trial as one flat row, without its knobs. docs/reference.md explains the keys."""

    number: int
    status: Status
    epochs: int
    metric: float | None
    search_metric: float | None
    confirming_runs: int
    higher_fidelity_metric: float | None
    epoch_time_s: float | None
    epoch_time_estimated: bool
    hardware: str | None
    timed_on_other_hardware: bool
    val_time_s: float | None
    cache_fill_s: float
    compile_s: float
    precision: str | None
    peak_ram_bytes: int | None
    metric_from_trial: int | None
    cause: str | None


def trial_facts(state: SweepState, trial: Trial) -> TrialFacts:
    """A trial's figures. Their order here is that of the JSON keys and of trials.csv."""
    epochs = [] if trial.curve_from is not None else trial.curve
    times_every_wait = state.spec.traits.controls_loader
    train_s = sum(epoch.train_time_s for epoch in epochs if epoch.split or times_every_wait)
    return {
        "number": trial.number,
        "status": trial.status,
        "epochs": len(trial.curve),
        "metric": shown_metric(state, trial.metric),
        "search_metric": shown_metric(state, trial.search_metric),
        "confirming_runs": len(trial.confirmed),
        "higher_fidelity_metric": higher_metric(state, trial),
        "epoch_time_s": trial.epoch_time_s,
        "epoch_time_estimated": trial.epoch_time_estimated,
        **cost_facts(state, trial),
        "hardware": trial.timed_on,
        "timed_on_other_hardware": trial.is_timed_elsewhere,
        "val_time_s": whole_val_s(state, trial) or None,
        "data_wait_fraction": sum(it.data_wait_s for it in epochs) / train_s if train_s else None,
        **split_facts(state, trial),
        "cache_fill_s": sum(epoch.cache_fill_s for epoch in epochs),
        "compile_s": trial.last_timing.compile_s if trial.last_timing else 0.0,
        "precision": trial.curve[-1].precision if trial.curve else None,
        "peak_ram_bytes": trial.usage.peak_ram_bytes,
        **cast(_GpuFacts, trial.usage.model_dump(exclude_none=True)),
        "metric_from_trial": trial.curve_from,
        "cause": trial.cause or None,
    }


def trial_table(state: SweepState) -> list[dict[str, Any]]:
    """The rows of trials.csv. A knob or another metric that is named like a fact gets a prefix."""
    roles, rows = roles_of(state), []
    for trial in state.trials:
        row: dict[str, Any] = dict(trial_facts(state, trial))
        row |= {role: role in roles.get(trial.number, ()) for role in ROLES}
        row["demo_data"] = state.spec.is_demo
        if not state.spec.traits.controls_epochs:
            row["stopped_early_after"] = trial.stopped_early_after
        for prefix, named in (("metric_", trial.other_metrics), ("knob_", trial.knobs)):
            row |= {prefix + name if name in row else name: it for name, it in named.items()}
        rows.append(row)
    return rows


def shown_metric(state: SweepState, metric: float | None) -> float | None:
    """A score for output: None in a sweep that only times, whose scores are placeholders."""
    return metric if state.spec.has_metric else None


def higher_metric(state: SweepState, trial: Trial) -> float | None:
    """A finalist's score at the higher fidelity, for output."""
    return shown_metric(state, trial.higher_score.metric if trial.higher_score else None)


@dataclass(frozen=True)
class Column:
    """A column that stands between a trial's score and its knobs, with its heading in each view."""

    cell: Callable[[Trial], str]
    show: str  # the table of all trials in `sweeper show`
    front: str  # the front in the terminal, where it is a row
    page: str | None  # both tables of report.html; None leaves it out


def columns_of(state: SweepState) -> list[Column]:
    """The columns of this sweep's trials, from left to right."""

    def peak_ram(trial: Trial) -> str:
        return format_bytes(peak) if (peak := trial.usage.peak_ram_bytes) else ""

    def bottleneck(trial: Trial) -> str:
        return split[1] if (split := split_of(state, trial)) else ""

    return [
        Column(format_epoch_time, show="Epoch", front="epoch time", page="Epoch"),
        *(
            Column(cell, show=name, front=name.lower().replace("gpu", "GPU"), page=name)
            for name, cell in cost_columns(state).items()
        ),
        Column(peak_ram, show="RAM", front="host RAM", page="Host RAM"),
        Column(bottleneck, show="Bottleneck", front="bottleneck", page=None),
    ]


@dataclass(frozen=True)
class TrialRow:
    """The text before and after a trial's `Column`s, which each view lays out in its own way."""

    trial: Trial
    roles: str
    status: str
    metric: str
    knobs: tuple[str, ...]


def trial_rows(state: SweepState, trials: Iterable[Trial]) -> list[TrialRow]:
    """A row for each of `trials`, with the knobs that the sweep varied."""
    roles, varied = roles_of(state), varied_knobs(state)
    for number, reason in set_aside(state).items():
        roles.setdefault(number, []).append(reason)
    return [
        TrialRow(
            trial=trial,
            roles=format_roles(roles.get(trial.number, ())),
            status=_status_cell(state, trial),
            metric=_score_cell(state, trial),
            knobs=tuple(format_knobs(trial.knobs, [name]) for name in varied),
        )
        for trial in trials
    ]


def mark_legend(state: SweepState, trials: Sequence[Trial]) -> list[str]:
    """What the marks in these trials' rows mean."""
    timed, notes = [trial for trial in trials if trial.measurements], []
    if any(trial.epoch_time_estimated for trial in timed):
        notes.append("~ marks an estimate: scaled up from part of an epoch, or not timed alone.")
    if any(trial.is_timed_elsewhere for trial in timed):
        notes.append("* marks a time from other hardware, which does not compare with the rest.")
    if any(is_repeated(state, trial) for trial in trials):
        notes.append("(n) marks a score from n confirming runs; the others are first runs.")
    return notes


def legend(state: SweepState, trials: Sequence[Trial]) -> list[str]:
    """How to read these trials' rows: their marks, and what their scores and times include."""
    timed, notes = [trial for trial in trials if trial.measurements], mark_legend(state, trials)
    if state.spec.has_metric and any(trial.metric is not None for trial in trials):
        notes.insert(0, f"Scores are as measured, {describe_fidelity(state)}.")
    if state.spec.command:
        results = state.spec.command.results
        is_told = any("epoch_time_s" in names for names in (*results.groups, results.keys))
        is_told = is_told or state.training_loader is not None
        if not is_told and any(not it.val_time_s for trial in timed for it in trial.curve):
            notes.append("Unless the command reports its epoch_time_s, that includes validation.")
    if not state.spec.traits.controls_loader:
        return notes
    if any(trial.is_baseline and not trial.knobs.get("cache") for trial in timed):
        notes.append("The baseline is timed with its own knobs on sweeper's loader, with no cache.")
    if any(it.knobs.get("cache_format") == "jpeg" and not it.knobs["cache"] for it in timed):
        notes.append("With cache=false, a time includes compressing each frame as the cache would.")
    if any(trial.knobs.get("cache") for trial in timed):
        notes.append("A time with cache=true is for a filled cache, and leaves out filling it.")
    return notes


def _score_cell(state: SweepState, trial: Trial) -> str:
    if trial.metric is None or not state.spec.has_metric:
        return ""
    runs = f" ({len(trial.confirmed)})" if is_repeated(state, trial) else ""
    return format_metric(trial.metric) + runs


def _status_cell(state: SweepState, trial: Trial) -> str:
    trained = trial.stopped_early_after if trial.status == "complete" else len(trial.curve)
    return f"{trial.status} {trained}/{state.epochs}" if trained else trial.status
