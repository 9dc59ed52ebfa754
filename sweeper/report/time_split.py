"""Where each trial's time goes."""

from typing import Any

from sweeper.config.loading import BOTTLENECK_WORDS, Bottleneck, TimeSplit, bottleneck_of
from sweeper.state.measurements import reads_like_whole_set
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


def split_of(state: SweepState, trial: Trial) -> tuple[TimeSplit, Bottleneck] | None:
    """From the trial's latest epoch, or else its latest timing, which has no validation."""
    split, val_to_train = trial.last_timing.split if trial.last_timing else None, 0.0
    epoch = trial.curve[-1] if trial.curve and trial.curve_from is None else None
    if (
        epoch
        and epoch.split
        and reads_like_whole_set(epoch, trial.last_timing, state.train_share < 1)
    ):
        whole_val_s = epoch.val_time_s * state.spec.data.val / state.val_items
        split, val_to_train = epoch.split, whole_val_s * state.train_share / epoch.train_time_s
    if split is None:
        return None
    workers = 1 if state.spec.command else int(trial.knobs["workers"])
    return split, bottleneck_of(split, workers, val_to_train)


def split_facts(state: SweepState, trial: Trial) -> dict[str, Any]:
    if (found := split_of(state, trial)) is None:
        return {"bottleneck": None}
    split, bottleneck = found
    waiting = split.data_wait_s / split.total_s
    transfer = min(split.transfer_s / split.total_s, 1 - waiting)
    return {
        "bottleneck": bottleneck,
        "data_wait_fraction": waiting,
        "transfer_fraction": transfer,
        "compute_fraction": 1 - waiting - transfer,
        **{f"sample_{name}": it for name, it in split.load.per_sample().items()},
    }


def why_baseline_is_slow(state: SweepState) -> str | None:
    if not state.baseline or (found := split_of(state, state.baseline)) is None:
        return None
    split, bottleneck = found
    if bottleneck == "validation":
        return "The baseline's validation takes longer than its training pass."
    waiting = f"{split.data_wait_s / split.total_s:.0%} of its time"
    if bottleneck == "compute":
        return f"The baseline's bottleneck is the model: it waits for data {waiting}."
    return (
        f"The baseline's bottleneck is {BOTTLENECK_WORDS[bottleneck]}: "
        f"it waits for data {waiting}. `sweeper diagnose` says more."
    )
