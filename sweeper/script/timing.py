"""What a watched run says of the program's speed."""

import statistics

from sweeper.config.knobs import KnobValues
from sweeper.config.loading import LoadCost, TimeSplit
from sweeper.config.ranks import ranks_of
from sweeper.script.watcher import Watcher
from sweeper.state.events import Timing
from sweeper.state.throughput import Throughput


def timing_of(watcher: Watcher, data_fraction: float = 1.0) -> Timing | None:
    """From a steady epoch; else from steps; else from the first epoch, with its warm-up."""
    times, pace = watcher.times(), watcher.steps.pace()
    steady_s = [it.seconds for it in times if it.is_steady]
    if not times and pace is None:
        return None
    epoch_s = (
        statistics.median(steady_s) if steady_s else pace.epoch_time_s if pace else times[0].seconds
    )
    waiting = _told(watcher, "data_wait_s")
    wait_share = pace.data_wait_fraction if pace else None
    wait_share = wait_share if waiting is None else waiting / epoch_s
    is_probed = pace is not None and not (
        times and watcher.log.epochs[0].ended_at <= (watcher.steps.first_at or 0)
    )
    first_at = (is_probed and watcher.steps.first_at) or watcher.log.epochs[0].ended_at - epoch_s
    return Timing(
        epoch_time_s=epoch_s / data_fraction,
        val_time_s=_told(watcher, "val_time_s") or 0.0,
        startup_s=max(0.0, first_at - watcher.started_at),
        is_whole_pass=bool(steady_s) and data_fraction == 1,
        data_wait_fraction=min(1.0, wait_share or 0.0),
        split=None if wait_share is None else waiting_split(epoch_s, wait_share * epoch_s),
        needs_epochs=not is_probed,
    )


def waiting_split(total_s: float, wait_s: float) -> TimeSplit:
    return TimeSplit(
        total_s=total_s, data_wait_s=min(wait_s, total_s), transfer_s=0, load=LoadCost()
    )


def throughput_of(watcher: Watcher, timing: Timing, knobs: KnobValues) -> Throughput:
    samples, rate = _told(watcher, "samples"), _told(watcher, "samples_per_s")
    if samples is None and rate:
        samples = rate * timing.epoch_time_s
    if samples is None and watcher.steps.steps and isinstance(size := knobs.get("batch_size"), int):
        samples = watcher.steps.steps * size * ranks_of(knobs)
    return Throughput(
        samples=samples or None,
        epoch_times_s=(timing.epoch_time_s,),
        is_scaled_up=not timing.is_whole_pass,
        val_time_s=timing.val_time_s or None,
        startup_s=timing.startup_s,
        data_wait_fraction=timing.data_wait_fraction or None,
    )


def _told(watcher: Watcher, name: str) -> float | None:
    epochs = [it for it in watcher.log.epochs if it.is_closed and name in it.values]
    return epochs[-1].values[name] if epochs else None
