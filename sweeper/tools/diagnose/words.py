"""A diagnosis in sentences and table rows."""

import shlex
import statistics
from collections.abc import Sequence

from sweeper.base.units import format_brief, format_bytes, format_duration
from sweeper.config.knobs import KnobValues, format_knobs, format_value
from sweeper.config.loading import BOTTLENECK_WORDS
from sweeper.tools.diagnose import remedies
from sweeper.tools.diagnose.costs import read_costs, stage_costs
from sweeper.tools.diagnose.findings import Findings
from sweeper.tools.diagnose.ram import MOST_WORKERS, RamModel, ram_facts
from sweeper.tools.diagnose.verdict import (
    NOTABLE_STALL,
    bottleneck,
    is_loader_bound,
    slowest_part,
    stall_share,
)

Rows = list[tuple[str, ...]]  # the first holds the headings

_STAGES = ("read", "decode and resize", "augment", "collate", "transfer", "model")
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 40


def verdict(findings: Findings) -> str:
    profile, pace, train = findings.profile, findings.pace, findings.profile.train
    found, epoch = bottleneck(profile, pace), format_duration(pace.epoch_time_s)
    opening = f"The bottleneck is {BOTTLENECK_WORDS[found]}."
    if found == "validation":
        return (
            f"{opening} It takes {format_duration(pace.val_time_s)} after every epoch of {epoch}, "
            f"mostly for {BOTTLENECK_WORDS[slowest_part(profile.val)]}; the model alone would "
            f"validate in {format_duration(profile.val.floor_s)}."
        )
    if found == "compute":
        stall = stall_share(profile, pace)
        also = f" Still, {stall:.0%} of the epoch goes to loading." * (stall >= NOTABLE_STALL)
        return (
            f"{opening} An epoch takes {epoch}, and {format_duration(train.floor_s)} with no "
            f"loading at all. The loader alone would take {format_duration(train.loader_s)}.{also}"
        )
    return (
        f"{opening} An epoch takes {epoch}; the model alone would take "
        f"{format_duration(train.floor_s)} ({pace.epoch_time_s / train.floor_s:.1f}× as fast). "
        f"{stall_share(profile, pace):.0%} of the epoch goes to feeding it."
    )


def failure(findings: Findings) -> str | None:
    if findings.failure is None:
        return None
    changed = format_knobs(findings.measured_with)
    return f"As configured, it fails ({findings.failure}). The times below are with {changed}."


def stage_rows(findings: Findings) -> Rows:
    train, val = (stage_costs(it).values() for it in (findings.profile.train, findings.profile.val))
    rows = zip(_STAGES, map(format_brief, train), map(format_brief, val), strict=True)
    return [("One sample", "Training", "Validation"), *rows]


def pass_rows(findings: Findings) -> Rows:
    profile, pace = findings.profile, findings.pace
    mark = "~" * pace.is_from_parts
    rows: Rows = [
        ("One epoch", "Training", "Validation"),
        ("samples", f"{profile.train.samples:,}", f"{profile.val.samples:,}"),
        (
            "model alone",
            format_duration(profile.train.floor_s),
            format_duration(profile.val.floor_s),
        ),
        (
            "loader alone",
            format_duration(profile.train.loader_s),
            f"~{format_duration(profile.val.loader_s)}",
        ),
    ]
    if profile.train.loader_s != profile.warm_loader_s:
        rows.append(("  with warm files", format_duration(profile.warm_loader_s), ""))
    if profile.cold_loader_s is not None:
        rows.append(("  with cold files", format_duration(profile.cold_loader_s), ""))
    return [
        *rows,
        (
            "together",
            mark + format_duration(pace.epoch_time_s),
            mark + format_duration(pace.val_time_s),
        ),
    ]


def usage_lines(findings: Findings) -> list[str]:
    trace, usage, pace, machine = findings.trace, findings.usage, findings.pace, findings.machine
    lines = ["~ marks a time that was worked out from the parts."]
    if trace.gpu:
        lines.append(f"GPU {statistics.fmean(trace.gpu):4.0%} busy  {_bars(trace.gpu)}")
    elif machine.has_gpu:
        lines.append(
            f"The GPU has work for {1 - stall_share(findings.profile, pace):.0%} of an epoch."
        )
    if trace.cpu:
        lines.append(f"CPU {statistics.fmean(trace.cpu):4.0%} busy  {_bars(trace.cpu)}")
    lines.append(f"The loader alone keeps the cores {findings.profile.loader_cpu_share:.0%} busy.")
    if usage.peak_vram_bytes and machine.gpu_memory_bytes:
        lines.append(
            f"GPU memory: {format_bytes(usage.peak_vram_bytes)} "
            f"of {format_bytes(machine.gpu_memory_bytes)}."
        )
    if pace.cache:
        kinds = zip(("in RAM", "on disk", "a miss"), read_costs(findings).values(), strict=True)
        costs = ", ".join(f"{format_brief(it)} if {kind}" for kind, it in kinds if it is not None)
        lines.append(f"One read of the cache takes {costs}.")
    if pace.compile_s:
        lines.append(f"Compiling takes {format_duration(pace.compile_s)}, once a run.")
    return lines


def remedy_rows(findings: Findings) -> Rows:
    is_validation = bottleneck(findings.profile, findings.pace) == "validation"
    rows: Rows = [("Speed-up", "With validation" if is_validation else "Epoch", "Change", "")]
    for outcome in remedies.remedies(findings):
        change, pace = outcome.attempt.change, outcome.pace
        notes = ["may change accuracy"] * change.may_change_accuracy
        if pace.cache and change.knobs.get("cache"):
            filling = f", filled once in {format_duration(pace.cache.fill_s)}" * bool(
                pace.cache.fill_s
            )
            disk = format_bytes(min(pace.cache.needed_bytes, pace.cache.room_bytes))
            notes.append(f"{disk} of disk{filling}")
            notes += [f"{pace.cache.miss_share:.0%} does not fit"] * bool(pace.cache.miss_share)
        if change.knobs.get("compile"):
            notes.append(f"compiles for {format_duration(pace.compile_s)}")
        time_s = pace.epoch_time_s + pace.val_time_s * is_validation
        cells = f"{outcome.gain:.1f}×", "~" * pace.is_from_parts + format_duration(time_s)
        rows.append((*cells, as_options(change.knobs), "; ".join(notes)))
    return rows


def other_advice(findings: Findings) -> list[str]:
    lines, noise = [], remedies.noise(findings)
    if is_noisy := noise > remedies.LEAST_NOISE:
        lines.append(
            f"This machine is noisy: timed twice, the same epoch differed by {noise:.2f}×. Trust "
            "no smaller ratio here, or give a larger --budget."
        )
    if useless := remedies.no_help(findings):
        listed = ", ".join(
            f"{format_knobs(it.attempt.change.knobs)} ({it.gain:.2f}×)" for it in useless
        )
        lines.append(f"No clear help: {listed}." if is_noisy else f"Will not help: {listed}.")
    profile = findings.profile
    is_full = is_loader_bound(profile.train) and remedies.has_full_cores(findings)
    if is_full and not any(
        "workers" in it.change.knobs for it in findings.attempts if len(it.change.knobs) == 1
    ):
        busy = f"{profile.loader_cpu_share:.0%} busy"
        lines.append(f"More workers will not help: the loader alone keeps every core {busy}.")
    if is_full or slowest_part(profile.train) == "storage":
        rate = profile.train.samples / profile.train.loader_s
        lines.append(
            "More or faster GPUs will not help: they would share "
            f"the loader's {rate:,.1f} samples/s."
        )
    for it in remedies.larger_models(findings):
        option, ratio = as_options(it.attempt.change.knobs), f"{1 / it.gain:.2f}× as long"
        if remedies.is_free(it):
            lines.append(f"Free while the loader is the bottleneck: {option} ({ratio}).")
        else:
            lines.append(f"A larger model is not free: {option} takes {ratio}.")
    unmeasured = [it for it in findings.attempts if not it.paces]
    lines += [
        f"{format_knobs(it.change.knobs)} fails ({it.failure})." for it in unmeasured if it.failure
    ]
    if skipped := [format_knobs(it.change.knobs) for it in unmeasured if not it.failure]:
        lines.append(f"Not measured within the --budget: {', '.join(skipped)}.")
    return lines


def ram_lines(findings: Findings) -> list[str]:
    facts, machine, peak = ram_facts(findings), findings.machine, findings.usage.peak_ram_bytes

    def size(name: str, times: int = 1) -> str:
        return format_bytes(times * (facts[name] or 0))

    seen = (
        f"{format_bytes(peak)} at its peak here, and "
        if peak and not (findings.failure or findings.pace.is_from_parts)
        else ""
    )
    limit = (
        f"--max-ram {size('limit_bytes')}"
        if machine.is_ram_limit_given
        else f"the {size('limit_bytes')} that is safely free"
    )
    workers, batch_size = facts["most_workers"], facts["largest_batch_size"]
    fitting, model, own_batch = [], RamModel.of(findings), int(findings.knobs["batch_size"])
    is_all_held = model.holds_all(int(workers or 0), own_batch)
    if workers is not None:
        is_ample = workers >= min(MOST_WORKERS, model.samples / own_batch)  # the rest would idle
        many = "any useful number of workers" if is_ample else f"workers={workers}"
        fitting.append(f"{many} at this batch size")
    if batch_size is not None:
        large = (
            "any batch size"
            if batch_size == findings.profile.train.samples
            else f"batch_size={batch_size}"
        )
        fitting.append(f"{large} with these workers")
    lines = [
        f"{seen}up to {size('at_most_bytes')} in a whole run.",
        f"It grows by {size('bytes_per_worker')} a worker"
        f"{' (less once they hold a whole epoch)' * is_all_held}, {size('bytes_per_batch_sample')} "
        f"a sample in the batch, and {size('bytes_per_data_sample', 100_000)} for 100,000 samples "
        "of data.",
        f"The most that fits {limit}: {', or '.join(fitting)}."
        if fitting
        else f"Neither fewer workers nor a smaller batch alone would fit {limit}.",
    ]
    if ranks := int(facts["most_ranks"] or 0):
        noun = "GPU" if machine.has_gpu else "rank"
        room = f"at least {ranks} fit" if ranks > 1 else "a second may not fit"
        lines.append(
            f"Each further {noun} needs nearly as much again, so {room}. "
            "`sweeper scale` measures it."
        )
    return [lines[0][0].upper() + lines[0][1:], *lines[1:], _climb(findings)]


def as_options(knobs: KnobValues) -> str:
    return shlex.join(
        word for name, it in knobs.items() for word in ("--set", f"{name}={format_value(it)}")
    )


def _climb(findings: Findings) -> str:
    pace = findings.pace
    if pace.growth_bytes_per_step is None:
        return "There were too few steps to tell whether it climbs; a larger --budget gives more."
    if not pace.growth_bytes_per_step:
        return f"It stayed level over {pace.steps:,} steps."
    steps = -(-findings.profile.train.samples // int(findings.measured_knobs["batch_size"]))
    room_bytes = max(0, findings.machine.ram_limit_bytes - (findings.usage.peak_ram_bytes or 0))
    return (
        f"It is still climbing, by {format_bytes(pace.growth_bytes_per_step)} a step. At that rate "
        f"it reaches the limit in {room_bytes / pace.growth_bytes_per_step / steps:,.1f} epochs."
    )


def _bars(shares: Sequence[float]) -> str:
    width = -(-len(shares) // _MOST_BARS)
    means = (
        statistics.fmean(shares[start : start + width]) for start in range(0, len(shares), width)
    )
    return "".join(_BARS[min(int(mean * len(_BARS)), len(_BARS) - 1)] for mean in means)
