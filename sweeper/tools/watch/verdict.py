"""What holds a watched program back.

A process is busy while it runs or is ready to. Unlike its CPU time, that does not fall when other
programs take the cores.
"""

from collections.abc import Sequence
from typing import Literal

from sweeper.tools.watch.use import HostUse, ProcessUse, ProgramUse

ProgramBottleneck = Literal[
    "busy_cores",
    "idle_cores",
    "no_workers",
    "waiting_workers",
    "storage",
    "main_process",
    "compute",
    "waiting",
    "unknown",
]

LOADER_BOUND = ("busy_cores", "idle_cores", "no_workers", "waiting_workers")
_STARVED_GPU = 0.25  # idle for this share of the time
_BUSY, _BLOCKED, _FULL = 0.6, 0.3, 0.85
_MOSTLY_LOADING = 2 / 3
_CROWDED = 0.2
_SOON_S = 7 * 86400.0


def is_leaking(use: ProgramUse) -> bool:
    """Whether host RAM grows fast enough to run out within a week."""
    left_s = use.ram.runs_out_in_s if use.ram else None
    return left_s is not None and left_s < _SOON_S


def is_out_of_ram(use: ProgramUse) -> bool:
    """Whether the program was killed for want of host RAM, or has no room left."""
    return use.recording.was_oom_killed or (use.ram is not None and not use.ram.room_bytes)


def grows_in_workers(host: HostUse) -> bool:
    """Whether most of the growth in RAM is in the loader's workers."""
    own = sum(it.growth_bytes_per_s or 0 for it in host.processes if not it.is_worker)
    whole = (host.ram and host.ram.growth_bytes_per_s) or 0
    return any(it.is_worker for it in host.processes) and own < whole / 2


def program_bottleneck(use: ProgramUse) -> ProgramBottleneck:
    """Whether the loader is to blame is told from inside, where that was seen, and why from out."""
    outside, inside, host = _from_outside(use), use.inside, use.host
    if inside is None or (outside == "waiting" and inside.has_stalled):
        return outside
    if not inside.is_loader_bound:
        is_gpu_starved = (use.gpu_idle_share or 0.0) >= _STARVED_GPU
        return (
            "waiting" if outside == "waiting" else "main_process" if is_gpu_starved else "compute"
        )
    if outside == "storage":
        return outside
    if not inside.training.workers:
        return "no_workers"
    if outside in LOADER_BOUND:
        return outside
    if host is None:
        return "idle_cores"
    if _busy_share([it for it in host.processes if it.is_worker]) < _BUSY:
        return "waiting_workers"
    return "busy_cores" if inside.training.workers >= host.cores else "idle_cores"


def _from_outside(use: ProgramUse) -> ProgramBottleneck:
    """Tells the bottleneck from how busy the GPU, the trainer and the loader's workers are."""
    host, idle_share = use.host, use.gpu_idle_share
    # A card that is busy with another program's work says nothing of this one.
    if idle_share is not None and idle_share < _STARVED_GPU and not use.shares_gpu:
        return "compute"
    if host is None:
        return "unknown"
    trainers = [it for it in host.processes if not it.is_worker]
    workers = [it for it in host.processes if it.is_worker]
    # A helper that ran for a moment was busy for all of its life, but not for long.
    training = min(_busy_share(trainers), sum(it.busy_s for it in trainers) / use.steady_s)
    training = max(training, *(min(1.0, it.cpu_s / use.steady_s) for it in trainers), 0.0)
    wanted = _wanted_cores(host, workers)
    loading = min(_busy_share(workers), wanted)
    # The trainer spins while it waits for a GPU, so there only the card shows that it is starved.
    is_gpu_starved = (idle_share or 0.0) >= _STARVED_GPU
    if is_gpu_starved or training < _BUSY or host.worker_cpu >= _MOSTLY_LOADING * host.cpu:
        if _blocked_share(workers or trainers) >= _BLOCKED:
            return "storage"
        if wanted >= _FULL * host.cores:
            return "busy_cores"
        if loading >= _BUSY or (loading > training and loading + training >= _BUSY):
            is_full = host.workers >= host.cores or host.cpu >= _FULL * host.cores
            return "busy_cores" if is_full else "idle_cores"
    if use.gpus and not is_gpu_starved:
        return "unknown"
    if training + loading < _BUSY:
        return "waiting"
    return "compute" if workers and not use.gpus else "main_process"


def is_crowded(host: HostUse) -> bool:
    """Whether other programs keep this one from the cores."""
    return host.others_cpu >= _CROWDED * host.cores and host.queued >= _CROWDED * max(1, host.cpu)


def _wanted_cores(host: HostUse, workers: Sequence[ProcessUse]) -> float:
    """The cores that the workers used, and those that they queued for at the rate seen."""
    seen_cpu_s = sum(it.cpu_s for it in workers)
    queued_s = sum(it.queued_s for it in workers)
    return host.worker_cpu * (1 + queued_s / seen_cpu_s) if seen_cpu_s else host.worker_cpu


def _busy_share(processes: Sequence[ProcessUse]) -> float:
    """The mean busy share, weighted by work so that validation's idle workers do not count."""
    busy_s = sum(it.busy_s for it in processes)
    return sum(it.busy_share * it.busy_s for it in processes) / busy_s if busy_s else 0.0


def _blocked_share(loaders: Sequence[ProcessUse]) -> float:
    """The mean share spent waiting for a disk, weighted by work with that wait included."""
    weights = [it.busy_s + it.blocked_share * it.seen_s for it in loaders]
    blocked = sum(it.blocked_share * weight for it, weight in zip(loaders, weights, strict=True))
    return blocked / sum(weights) if any(weights) else 0.0
