"""A trial's time as reports state it: epoch time, speed-up, a full run, cost, and the cause."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict, cast

from sweeper.base.units import format_duration
from sweeper.config.loading import BOTTLENECK_WORDS, Bottleneck, TimeSplit, bottleneck_of
from sweeper.config.ranks import RANKS_KNOB, rank_counts
from sweeper.state.open_job import reads_like_whole_set
from sweeper.state.sweep import SweepState
from sweeper.state.trial import SAME_TIME, Trial


def format_epoch_time(trial: Trial) -> str:
    """The epoch time, with `~` before an estimate and `*` after a time from other hardware."""
    if trial.epoch_time_s is None:
        return ""
    before = "~" if trial.epoch_time_estimated else ""
    return before + format_duration(trial.epoch_time_s) + ("*" if trial.is_timed_elsewhere else "")


def format_speedup(speedup: float) -> str:
    """A speed-up in words: `4.1× as fast`, `2.0× as slow` or `about as fast`."""
    if speedup < 1 / SAME_TIME:
        return f"{_factor(1 / speedup)} as slow"
    return f"{_factor(speedup)} as fast" if speedup > SAME_TIME else "about as fast"


def format_speedup_interval(speedup: float, interval: tuple[float, float]) -> str:
    """A speed-up's interval, in the terms that `format_speedup` uses for `speedup`."""
    low, high = interval
    if low < 1 < high:
        return f"{1 - 1 / high:.0%} less to {1 / low - 1:.0%} more time"
    ends = (1 / high, 1 / low) if speedup < 1 else interval
    return " to ".join(f"{end:.2f}×" if end < 1.15 else _factor(end) for end in ends)


def _factor(factor: float) -> str:
    return f"{factor:.1f}×" if round(factor, 1) < 100 else f"{factor:,.0f}×"


def epoch_price(state: SweepState, trial: Trial) -> float | None:
    """What one epoch costs in money, if the sweep has prices."""
    prices, time_s = state.spec.prices, trial.epoch_time_s
    return prices.of(trial.ranks, time_s) if prices and time_s else None


def rank_seconds_name(state: SweepState) -> str:
    """The heading for epoch time multiplied by the number of ranks."""
    return "GPU-seconds" if state.hardware.gpus else "Rank-seconds"


def cost_columns(state: SweepState) -> dict[str, Callable[[Trial], str]]:
    """A heading and a formatter for each cost of an epoch that this sweep has besides its time."""
    spec, columns = state.spec, dict[str, Callable[[Trial], str]]()
    if max(rank_counts(spec.space.domains.get(RANKS_KNOB), spec.baseline)) > 1:
        columns[rank_seconds_name(state)] = _format_gpu_seconds
    if prices := spec.prices:
        columns["Price an epoch"] = lambda trial: (
            prices.format(price) if (price := epoch_price(state, trial)) else ""
        )
    return columns


def _format_gpu_seconds(trial: Trial) -> str:
    if not (seconds := trial.gpu_seconds):
        return ""
    return f"{seconds:,.0f}" if seconds >= 99.5 else f"{seconds:.3g}"


def split_of(state: SweepState, trial: Trial) -> tuple[TimeSplit, Bottleneck] | None:
    """Where a trial's time goes, by its latest epoch or else its timing, which never validates."""
    split, val_to_train = trial.last_timing.split if trial.last_timing else None, 0.0
    epoch = trial.curve[-1] if trial.curve and trial.curve_from is None else None
    is_subset = state.train_share < 1
    if epoch and epoch.split and reads_like_whole_set(epoch, trial.last_timing, is_subset):
        val_s = epoch.val_time_s * state.spec.data.val / state.val_items
        split, val_to_train = epoch.split, val_s * state.train_share / epoch.train_time_s
    if split is None:
        return None
    workers = int(trial.knobs["workers"]) if state.spec.traits.controls_loader else 1
    return split, bottleneck_of(split, workers, val_to_train)


class SplitFacts(TypedDict, total=False):
    """Where a trial's time goes, as keys of its JSON. Unless that is known, all are left out."""

    bottleneck: Bottleneck | None  # null instead
    data_wait_fraction: float | None
    transfer_fraction: float
    compute_fraction: float
    sample_read_s: float
    sample_decode_s: float
    sample_augment_s: float
    sample_collate_s: float


def split_facts(state: SweepState, trial: Trial) -> SplitFacts:
    """`split_of` as plain data."""
    if (found := split_of(state, trial)) is None:
        return {"bottleneck": None}
    split, bottleneck = found
    waiting = split.data_wait_s / split.total_s
    transfer = min(split.transfer_s / split.total_s, 1 - waiting)
    per_sample = {f"sample_{name}": it for name, it in split.load.per_sample().items()}
    return {
        "bottleneck": bottleneck,
        "data_wait_fraction": waiting,
        "transfer_fraction": transfer,
        "compute_fraction": 1 - waiting - transfer,
        **cast(SplitFacts, per_sample),
    }


def why_baseline_is_slow(state: SweepState) -> str | None:
    """A sentence on the baseline's bottleneck, if that is known."""
    if not state.baseline or (found := split_of(state, state.baseline)) is None:
        return None
    split, bottleneck = found
    if bottleneck == "validation":
        return "The baseline's validation takes longer than its training pass."
    waiting = f"{split.data_wait_s / split.total_s:.0%} of its time"
    if bottleneck == "compute":
        return f"The baseline's bottleneck is the model. Waiting for data takes {waiting}."
    cause = BOTTLENECK_WORDS[bottleneck]
    return f"The baseline's bottleneck is {cause}: it waits for data {waiting}."


@dataclass(frozen=True)
class FullRun:
    """The forecast time of training on all the data, for any number of epochs."""

    once_s: float  # start-up, compiling and filling the rest of the cache
    each_s: float  # an epoch with its validation

    def time_s(self, epochs: int) -> float:
        return self.once_s + epochs * self.each_s


def full_run(state: SweepState, trial: Trial) -> FullRun | None:
    """What a trial's knobs would take on all the data. None if it failed or was never timed."""
    if trial.epoch_time_s is None or trial.has_failed:
        return None
    timing = trial.last_timing
    once_s = timing.startup_s + timing.compile_s if timing else 0.0
    once_s += timing.cache.fill_s if timing and timing.cache else 0.0
    return FullRun(once_s, trial.epoch_time_s + whole_val_s(state, trial))


def whole_val_s(state: SweepState, trial: Trial) -> float:
    """An epoch's validation time, scaled to the whole set. It is 0 until the trial has trained."""
    times_s = [epoch.val_time_s for epoch in trial.curve if epoch.val_time_s]
    if not times_s:
        return 0.0
    # A command keeps its own schedule. `sweeper train` validates every epoch, even if trials don't.
    validated = 1.0 if state.spec.traits.controls_validation else len(times_s) / len(trial.curve)
    return statistics.median(times_s) * validated * state.spec.data.val / state.val_items
