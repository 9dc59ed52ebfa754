"""The table of trials, in every form. To add a column, edit this file alone.

For JSON, trials.csv and `Results.dataframe()`, add a key to `TrialFacts` and `trial_facts`.
For the terminal and report.html, add a `Column` to `columns_of`.
"""

from typing import Any, NotRequired, TypedDict, cast

from sweeper.config.ranks import step_facts
from sweeper.report.full_run import whole_val_s
from sweeper.report.summary import ROLES, roles_of
from sweeper.report.timing import SplitFacts, epoch_price, split_facts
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


class TrialFacts(CostFacts, SplitFacts):
    """A trial as one flat row, without its knobs. docs/json.md explains the keys."""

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
    peak_vram_bytes: NotRequired[int]
    gpu_utilization: NotRequired[float]
    gpu_power_w: NotRequired[float]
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
        **cast(TrialFacts, trial.usage.model_dump(exclude_none=True)),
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
