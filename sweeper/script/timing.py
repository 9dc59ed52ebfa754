"""Turns what a program has reported into the timing records that our own loop gives."""

import statistics

from sweeper.config.knobs import KnobValues
from sweeper.config.loading import LoadCost, TimeSplit
from sweeper.config.ranks import ranks_of
from sweeper.script.run import ScriptRun
from sweeper.state.events import Timing
from sweeper.state.profile import Throughput


def timing_of(script: ScriptRun, data_fraction: float = 1.0) -> Timing | None:
    """Times a run by its steady epochs; else by its steps; else by its first, warm-up epoch."""
    times, estimate = script.times(), script.step_log.estimate()
    passes = script.inside.epochs if script.inside else []
    if script.inside and not times:  # it reports seldom
        seen = (script.inside.epoch_time(at, it.last_at, None) for at, it in enumerate(passes))
        times = list(filter(None, seen))
    if not times and estimate is None:
        return None
    epoch_s = estimate.epoch_time_s if estimate else times[0].seconds
    wait_share = estimate.data_wait_fraction if estimate else None
    if estimate and script.inside and script.step_log is script.inside.step_log:
        latest = script.inside.hook.training[-1]
        start_s = 0.0 if latest.is_persistent else latest.extra_start_s  # in every epoch
        wait_share = ((wait_share or 0.0) * epoch_s + start_s) / (epoch_s + start_s)
        epoch_s += start_s
    if steady_s := [time.seconds for time in times if time.is_steady]:
        epoch_s = statistics.median(steady_s)
    if (wait_s := _latest(script, "data_wait_s")) is not None:
        wait_share = wait_s / epoch_s
    elif (steady_s or not estimate) and (wait_s := times[-1].wait_s) is not None:
        wait_share = wait_s / times[-1].seconds
    first_at, is_probed = _first_step(script, epoch_s)
    return Timing(
        epoch_time_s=epoch_s / data_fraction,
        val_time_s=_latest(script, "val_time_s") or (times[0].val_s if times else None) or 0.0,
        startup_s=max(0.0, first_at - script.started_at),
        is_whole_pass=bool(steady_s) and data_fraction == 1,
        data_wait_fraction=min(1.0, wait_share or 0.0),
        split=None if wait_share is None else waiting_split(epoch_s, wait_share * epoch_s),
        needs_epochs=not is_probed,
    )


def _first_step(script: ScriptRun, epoch_s: float) -> tuple[float, bool]:
    """When the training began, and whether steps could time it before an epoch had ended."""
    if script.inside:
        return script.inside.hook.training[0].started_at, True
    first_at, closed = script.step_log.first_at or 0, script.epoch_log.closed
    if script.step_log.estimate() and not (closed and script.epochs[0].ended_at <= first_at):
        return first_at, True
    return script.epochs[0].ended_at - epoch_s, False


def waiting_split(total_s: float, wait_s: float) -> TimeSplit:
    """A time split with only the wait for data, which is all that a program can report."""
    wait_s = min(wait_s, total_s)
    return TimeSplit(total_s=total_s, data_wait_s=wait_s, transfer_s=0, load=LoadCost())


def throughput_of(script: ScriptRun, timing: Timing, knobs: KnobValues) -> Throughput:
    """A run's throughput, with the samples an epoch as reported, or else as they follow."""
    samples, rate = _latest(script, "samples"), _latest(script, "samples_per_s")
    if samples is None and rate:
        samples = rate * timing.epoch_time_s
    if samples is None and script.inside:
        samples = script.inside.hook.training[-1].samples
    steps, size = script.step_log.steps, knobs.get("batch_size")
    if samples is None and steps and isinstance(size, int):
        samples = steps * size * ranks_of(knobs)
    return Throughput(
        samples=samples or None,
        epoch_times_s=(timing.epoch_time_s,),
        is_scaled_up=not timing.is_whole_pass,
        val_time_s=timing.val_time_s or None,
        startup_s=timing.startup_s,
        data_wait_fraction=timing.data_wait_fraction or None,
    )


def _latest(script: ScriptRun, name: str) -> float | None:
    values = [epoch.values[name] for epoch in script.epoch_log.closed if name in epoch.values]
    return values[-1] if values else None
