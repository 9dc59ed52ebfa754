"""A diagnosis in sentences and table rows."""

import shlex
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import cast

from sweeper.base.units import format_brief, format_bytes, format_duration
from sweeper.config.knobs import KnobValues, format_knobs, format_value
from sweeper.config.loading import BOTTLENECK_WORDS
from sweeper.tools.diagnose import remedies
from sweeper.tools.diagnose.findings import (
    NOTABLE_STALL,
    Findings,
    is_loader_bound,
    sample_costs,
    slowest_part,
)
from sweeper.tools.diagnose.ram import MOST_WORKERS, RamForecast, RamModel, ram_forecast

Rows = list[tuple[str, ...]]  # the first holds the headings

_STAGES = ("read", "decode and resize", "augment", "collate", "transfer", "model")
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 40


def verdict(findings: Findings) -> str:
    """Names the bottleneck, and what an epoch would take without it."""
    profile, timing, train = findings.profile, findings.timing, findings.profile.train
    found, epoch = findings.bottleneck, format_duration(timing.epoch_time_s)
    opening, stall = f"The bottleneck is {BOTTLENECK_WORDS[found]}.", findings.stall_share
    if found == "validation":
        return (
            f"{opening} It takes {format_duration(timing.val_time_s)} after every epoch of "
            f"{epoch}, mostly for {BOTTLENECK_WORDS[slowest_part(profile.val)]}; the model alone "
            f"would validate in {format_duration(profile.val.floor_s)}."
        )
    if found == "compute":
        also = f" Still, {stall:.0%} of the epoch goes to loading."
        return (
            f"{opening} An epoch takes {epoch}, and {format_duration(train.floor_s)} with no "
            f"loading at all. The loader alone would take {format_duration(train.loader_s)}."
            f"{also if stall >= NOTABLE_STALL else ''}"
        )
    return (
        f"{opening} An epoch takes {epoch}; the model alone would take "
        f"{format_duration(train.floor_s)} ({timing.epoch_time_s / train.floor_s:.1f}× as fast). "
        f"{stall:.0%} of the epoch goes to feeding it."
    )


def failure(findings: Findings) -> str | None:
    """The warning that the configuration could not run, and another was timed in its place."""
    if findings.failure is None:
        return None
    changed = format_knobs(findings.measured_with)
    return f"As configured, it fails ({findings.failure}). The times below are with {changed}."


def stage_rows(findings: Findings) -> Rows:
    """The table of what one sample takes in each stage."""
    passes = findings.profile.train, findings.profile.val
    train, val = (cast(Iterable[float], sample_costs(it).values()) for it in passes)
    rows = zip(_STAGES, map(format_brief, train), map(format_brief, val), strict=True)
    return [("One sample", "Training", "Validation"), *rows]


def pass_rows(findings: Findings) -> Rows:
    """The table of what an epoch takes for the model alone, the loader alone, and both."""
    profile, timing = findings.profile, findings.timing
    train, val = profile.train, profile.val
    rows: Rows = [
        ("One epoch", "Training", "Validation"),
        ("samples", f"{train.samples:,}", f"{val.samples:,}"),
        ("model alone", format_duration(train.floor_s), format_duration(val.floor_s)),
        ("loader alone", format_duration(train.loader_s), _time(val.loader_s, is_estimated=True)),
    ]
    if train.loader_s != profile.warm_loader_s:
        rows.append(("  with warm files", format_duration(profile.warm_loader_s), ""))
    if profile.cold_loader_s is not None:
        rows.append(("  with cold files", format_duration(profile.cold_loader_s), ""))
    together = (_time(it, timing.is_from_parts) for it in (timing.epoch_time_s, timing.val_time_s))
    return [*rows, ("together", *together)]


def usage_lines(findings: Findings) -> list[str]:
    """How busy the GPU and the cores were, and what the cache and compiling cost."""
    trace, timing, machine = findings.trace, findings.timing, findings.machine
    lines = ["~ marks a time that was worked out from the parts."]
    if trace.gpu:
        lines.append(f"GPU {fmean(trace.gpu):4.0%} busy  {_bars(trace.gpu)}")
    elif machine.has_gpu:
        lines.append(f"The GPU has work for {1 - findings.stall_share:.0%} of an epoch.")
    if trace.cpu:
        lines.append(f"CPU {fmean(trace.cpu):4.0%} busy  {_bars(trace.cpu)}")
    lines.append(f"The loader alone keeps the cores {findings.profile.loader_cpu_share:.0%} busy.")
    if (peak := findings.usage.peak_vram_bytes) and (total := machine.gpu_memory_bytes):
        lines.append(f"GPU memory: {format_bytes(peak)} of {format_bytes(total)}.")
    if timing.cache:
        kinds = zip(("in RAM", "on disk", "a miss"), findings.read_costs.values(), strict=True)
        costs = ", ".join(f"{format_brief(it)} if {kind}" for kind, it in kinds if it is not None)
        lines.append(f"One read of the cache takes {costs}.")
    if timing.compile_s:
        lines.append(f"Compiling takes {format_duration(timing.compile_s)}, once a run.")
    return lines


def remedy_rows(findings: Findings) -> Rows:
    """The table of the changes that helped, best first."""
    is_validation = findings.bottleneck == "validation"
    rows: Rows = [("Speed-up", "With validation" if is_validation else "Epoch", "Change", "")]
    for remedy in remedies.remedies(findings):
        change, timing = remedy.attempt.change, remedy.attempt.timing
        notes = ["may change accuracy"] if change.may_change_accuracy else []
        if (cache := timing.cache) and any(name.startswith("cache") for name in change.knobs):
            filling = f", filled once in {format_duration(cache.fill_s)}" if cache.fill_s else ""
            disk = format_bytes(min(cache.needed_bytes, cache.room_bytes))
            notes.append(f"{disk} of disk{filling}")
            if cache.miss_share:
                notes.append(f"{cache.miss_share:.0%} does not fit")
        if change.knobs.get("compile"):
            notes.append(f"compiles for {format_duration(timing.compile_s)}")
        time_s = timing.epoch_time_s + (timing.val_time_s if is_validation else 0)
        cells = f"{remedy.gain:.1f}×", _time(time_s, timing.is_from_parts)
        rows.append((*cells, as_options(change.knobs), "; ".join(notes)))
    return rows


def other_advice(findings: Findings) -> list[str]:
    """What did not or would not help, what a larger model costs, and what was not timed."""
    lines, noise = [], remedies.noise(findings)
    if is_noisy := noise > remedies.LEAST_NOISE:
        lines.append(
            f"This machine is noisy: timed twice, the same epoch differed by {noise:.2f}×. Trust "
            "no smaller ratio here, or give a larger --budget."
        )
    if useless := remedies.no_help(findings):
        gains = (f"{format_knobs(it.attempt.change.knobs)} ({it.gain:.2f}×)" for it in useless)
        listed = ", ".join(gains)
        lines.append(f"No clear help: {listed}." if is_noisy else f"Will not help: {listed}.")
    profile = findings.profile
    is_full = is_loader_bound(profile.train) and remedies.has_full_cores(findings)
    if is_full and not any(set(it.change.knobs) == {"workers"} for it in findings.attempts):
        busy = f"{profile.loader_cpu_share:.0%} busy"
        lines.append(f"More workers will not help: the loader alone keeps every core {busy}.")
    if is_full or slowest_part(profile.train) == "storage":
        rate = f"{profile.train.samples / profile.train.loader_s:,.1f} samples/s"
        lines.append(f"More or faster GPUs will not help: they would share the loader's {rate}.")
    for larger in remedies.larger_models(findings):
        option, ratio = as_options(larger.attempt.change.knobs), f"{1 / larger.gain:.2f}× as long"
        if larger.is_free:
            lines.append(f"Free while the loader is the bottleneck: {option} ({ratio}).")
        else:
            lines.append(f"A larger model is not free: {option} takes {ratio}.")
    untimed = [(it.change.knobs, it.failure) for it in findings.attempts if not it.timings]
    lines += [f"{format_knobs(knobs)} fails ({why})." for knobs, why in untimed if why]
    if skipped := [format_knobs(knobs) for knobs, why in untimed if not why]:
        lines.append(f"Not measured within the --budget: {', '.join(skipped)}.")
    return lines


def ram_lines(findings: Findings) -> list[str]:
    """How much host RAM is needed, what it grows with, and whether it leaks."""
    forecast, peak = ram_forecast(findings), findings.usage.peak_ram_bytes
    opening = "Up to"
    if peak and not (findings.failure or findings.timing.is_from_parts):
        opening = f"{format_bytes(peak)} at its peak here, and up to"
    workers, batch_size = forecast["most_workers"] or 0, int(findings.knobs["batch_size"])
    is_all_held = RamModel.of(findings).holds_all(workers, batch_size)
    lines = [
        f"{opening} {format_bytes(forecast['at_most_bytes'])} in a whole run.",
        *_held_lines(forecast),
        f"It grows by {format_bytes(forecast['bytes_per_worker'])} a worker"
        f"{' (less once they hold a whole epoch)' if is_all_held else ''}, "
        f"{format_bytes(forecast['bytes_per_batch_sample'])} a sample in the batch, and "
        f"{format_bytes(100_000 * forecast['bytes_per_data_sample'])} for 100,000 samples of data.",
        _what_fits(findings, forecast),
    ]
    if ranks := forecast["most_ranks"]:
        noun = "GPU" if findings.machine.has_gpu else "rank"
        room = f"at least {ranks} fit" if ranks > 1 else "a second may not fit"
        lines.append(
            f"Each further {noun} needs nearly as much again, so {room}. "
            "`sweeper scale` measures it."
        )
    return [*lines, _climb(findings)]


def as_options(knobs: KnobValues) -> str:
    """Knob values as `--set` options, quoted for a shell."""
    assignments = (f"{name}={format_value(value)}" for name, value in knobs.items())
    return " ".join(f"--set {shlex.quote(it)}" for it in assignments)


def _held_lines(forecast: RamForecast) -> list[str]:
    lines = []
    if size := forecast["pinned_bytes"]:
        lines.append(
            f"Pinned batches take up to {format_bytes(size)} of that; "
            "--set pin_memory=false frees it, and makes copies to the GPU slower."
        )
    if size := forecast["open_video_bytes"]:
        lines.append(f"Long videos that are kept open take up to {format_bytes(size)} of that.")
    return lines


def _what_fits(findings: Findings, forecast: RamForecast) -> str:
    size, is_given = format_bytes(forecast["limit_bytes"]), findings.machine.is_ram_limit_given
    limit = f"--max-ram {size}" if is_given else f"the {size} that is safely free"
    samples, fitting = findings.profile.train.samples, []
    if (workers := forecast["most_workers"]) is not None:
        useful = min(MOST_WORKERS, samples / int(findings.knobs["batch_size"]))  # more would idle
        many = "any useful number of workers" if workers >= useful else f"workers={workers}"
        fitting.append(f"{many} at this batch size")
    if (batch_size := forecast["largest_batch_size"]) is not None:
        large = "any batch size" if batch_size == samples else f"batch_size={batch_size}"
        fitting.append(f"{large} with these workers")
    if not fitting:
        return f"Neither fewer workers nor a smaller batch alone would fit {limit}."
    return f"The most that fits {limit}: {', or '.join(fitting)}."


def _time(time_s: float, is_estimated: bool) -> str:
    return ("~" if is_estimated else "") + format_duration(time_s)


def _climb(findings: Findings) -> str:
    if (growth := findings.timing.growth_bytes_per_step) is None:
        return "There were too few steps to tell whether it climbs; a larger --budget gives more."
    if not growth:
        return f"It stayed level over {findings.timing.steps:,} steps."
    steps = -(-findings.profile.train.samples // int(findings.measured_knobs["batch_size"]))
    room_bytes = max(0, findings.machine.ram_limit_bytes - (findings.usage.peak_ram_bytes or 0))
    return (
        f"It is still climbing, by {format_bytes(growth)} a step. At that rate "
        f"it reaches the limit in {room_bytes / growth / steps:,.1f} epochs."
    )


def _bars(shares: Sequence[float]) -> str:
    """A sparkline of shares from 0 to 1."""
    width = -(-len(shares) // _MOST_BARS)
    means = (fmean(shares[start : start + width]) for start in range(0, len(shares), width))
    return "".join(_BARS[min(int(mean * len(_BARS)), len(_BARS) - 1)] for mean in means)
