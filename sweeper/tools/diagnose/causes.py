"""Checks for the known causes of a slow training. Each gives a sentence if its cause holds."""

from collections.abc import Callable

from sweeper.base.text import counted, some_of
from sweeper.base.units import format_brief, format_bytes, format_duration
from sweeper.config.loading import needed_side
from sweeper.system.cores import crowding_warning
from sweeper.tools.diagnose.findings import NOTABLE_STALL, Findings, is_loader_bound, slowest_part
from sweeper.tools.diagnose.ram import RamModel

_LARGE_SOURCE = 4  # times the pixels that are needed
_SLOW_FIRST_EPOCH = 1.5  # times as long as with warm files
_BUSY_GPU, _TAKEN_GPU_MEMORY = 0.15, 0.1  # a desktop takes less


def causes(findings: Findings) -> dict[str, str]:
    """A sentence for each cause that holds, keyed by its kind."""
    return {kind: text for kind, check in _CHECKS.items() if (text := check(findings))}


def _is_stalled(findings: Findings) -> bool:
    is_val_stalled = findings.bottleneck == "validation" and is_loader_bound(findings.profile.val)
    return findings.stall_share >= NOTABLE_STALL or is_val_stalled


def _large_source(findings: Findings) -> str | None:
    source = findings.profile.source
    if source is None or not findings.profile.steady_load.misses.count:
        return None
    (width, height), (needed_width, needed_height) = source.size, source.decoded_size
    times = width * height / (needed_width * needed_height)
    if times < _LARGE_SOURCE or not _is_stalled(findings):
        return None
    return (
        f"The source is {width}×{height}: {times:.0f} times the pixels of the "
        f"{needed_width}×{needed_height} that it is resized to. "
        f"`sweeper prepare --shorter-side {needed_side(source.size, source.decoded_size)}` writes "
        "a small copy for any trainer."
    )


def _repeated_decoding(findings: Findings) -> str | None:
    train = findings.profile.train
    if not train.load.frames_decoded or not _is_stalled(findings):
        return None
    each = train.load.frames_decoded / train.load.samples
    return (
        f"Every epoch decodes {counted(round(each * train.samples), 'frame')} afresh ({each:.3g} a "
        f"sample), at {format_brief(train.load.decode_s / train.load.frames_decoded)} each."
    )


def _too_many_workers(findings: Findings) -> str | None:
    workers, cores = int(findings.knobs["workers"]), findings.machine.cores
    if workers <= cores or slowest_part(findings.profile.train) == "storage":
        return None
    return f"{workers} workers share {counted(cores, 'core')}. Those beyond {cores} only take RAM."


def _idle_cores(findings: Findings) -> str | None:
    workers, cores = int(findings.measured_knobs["workers"]), findings.machine.cores
    if workers >= cores or cores == 1 or not _is_stalled(findings) or findings.failure:
        return None
    if not workers:
        return f"With no workers, only one of the {cores} cores loads."
    return f"{counted(workers, 'worker')} can use only {workers} of the {cores} cores."


def _small_shared_memory(findings: Findings) -> str | None:
    knobs, room = findings.knobs, findings.machine.shared_memory_bytes
    needed = RamModel.of(findings).shared_bytes(int(knobs["workers"]), int(knobs["batch_size"]))
    if needed <= room:
        return None
    return (
        f"/dev/shm has {format_bytes(room)} free, and the workers' batches need up to "
        f"{format_bytes(needed)}. Give Docker a larger --shm-size, or use fewer workers."
    )


def _too_much_ram(findings: Findings) -> str | None:
    knobs, limit = findings.knobs, findings.machine.ram_limit_bytes
    needed = RamModel.of(findings).peak_bytes(int(knobs["workers"]), int(knobs["batch_size"]))
    if needed <= limit:
        return None
    return f"It may need {format_bytes(needed)} of host RAM, and has {format_bytes(limit)}."


def _amp_off(findings: Findings) -> str | None:
    if findings.knobs["amp"] or not findings.machine.has_amp:
        return None
    is_starved = is_loader_bound(findings.profile.train)
    later = " That will matter once the loader keeps up." if is_starved else ""
    return f"This device has mixed precision, and amp is off.{later}"


def _gpu_shared(findings: Findings) -> str | None:
    other, total_bytes = findings.machine.other_gpu_use, findings.machine.gpu_memory_bytes
    if other is None or total_bytes is None:
        return None
    has_taken_memory = other.used_bytes >= _TAKEN_GPU_MEMORY * total_bytes
    if not (other.pids or other.utilization >= _BUSY_GPU or has_taken_memory):
        return None
    who = f" (process {some_of([str(pid) for pid in other.pids])})" if other.pids else ""
    return (
        f"Something else is using this GPU{who}: before we started it was {other.utilization:.0%} "
        f"busy, with {format_bytes(other.used_bytes)} taken. Every time here suffers from that."
    )


def _cpu_shared(findings: Findings) -> str | None:
    return crowding_warning(findings.machine.others_cores, findings.machine.cores)


def _cold_files(findings: Findings) -> str | None:
    profile = findings.profile
    if profile.source is None or profile.cold_loader_s is None or findings.knobs["cache"]:
        return None
    warm_epoch_s = max(profile.warm_loader_s, profile.train.floor_s)
    if profile.cold_loader_s < _SLOW_FIRST_EPOCH * warm_epoch_s:
        return None
    cold, warm = format_duration(profile.cold_loader_s), format_duration(profile.warm_loader_s)
    size, share = format_bytes(profile.source.file_bytes), profile.source.cold_share
    later = f"The files take {size}, so {share:.0%} of them come from disk in every epoch."
    if not share:
        later = f"The files ({size}) fit in RAM, so only the first epoch pays that."
    return f"Loading takes {cold} from disk, against {warm} from RAM. {later}"


def _partial_cache(findings: Findings) -> str | None:
    cache = findings.timing.cache
    if cache is None or cache.hit_share == 1:
        return None
    needed, disk = format_bytes(cache.needed_bytes), format_bytes(cache.room_bytes)
    ram = format_bytes(cache.free_ram_bytes)
    return (
        f"The cache needs {needed}, and has {disk} of disk and {ram} of RAM. So "
        f"{cache.miss_share:.0%} of reads are decoded and {cache.disk_share:.0%} come from disk."
    )


def _long_validation(findings: Findings) -> str | None:
    profile = findings.profile
    if findings.bottleneck != "validation":
        return None
    return (
        f"Every epoch validates on {profile.val.samples:,} samples, after training on "
        f"{profile.train.samples:,}. A smaller validation set would shorten that in proportion."
    )


_CHECKS: dict[str, Callable[[Findings], str | None]] = {
    "gpu_shared": _gpu_shared,
    "too_much_ram": _too_much_ram,
    "cpu_shared": _cpu_shared,
    "small_shm": _small_shared_memory,
    "long_validation": _long_validation,
    "large_source": _large_source,
    "repeated_decoding": _repeated_decoding,
    "cold_files": _cold_files,
    "partial_cache": _partial_cache,
    "too_many_workers": _too_many_workers,
    "idle_cores": _idle_cores,
    "amp_off": _amp_off,
}
