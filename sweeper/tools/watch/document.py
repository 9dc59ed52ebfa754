"""The diagnosis of a watched program as plain data, under the keys of a task's where it can be."""

from typing import Any

from sweeper.tools.watch.advice import advice
from sweeper.tools.watch.use import GpuUse, HostUse, JobUse, RamUse, Watch, present_processes
from sweeper.tools.watch.verdict import LOADER_BOUND, job_bottleneck
from sweeper.tools.watch.words import causes, unknowns, verdict_lines


def job_document(use: JobUse) -> dict[str, Any]:
    """What is unknown is null. No epoch and no change can be timed from outside."""
    host, watch = use.host, use.watch
    ram = host.ram if host else None
    return {
        "command": watch.command,
        "bottleneck": _bottleneck(use),
        "verdict": " ".join(verdict_lines(use)),
        "epoch_time_s": None,
        "floor_epoch_time_s": None,
        "causes": [{"kind": kind, "text": text} for kind, text in causes(use).items()],
        "remedies": [],
        "advice": advice(use),
        "unknown": unknowns(use),
        "cpu_utilization": host and min(1.0, host.cpu / host.cores),
        "gpu_utilization": _utilization(use.gpu_idle_share),
        "peak_ram_bytes": ram and ram.peak_bytes,
        "peak_vram_bytes": max((it.peak_bytes for it in use.gpus if it.peak_bytes), default=None),
        "ram": ram and _ram(ram, watch),
        "cpu": host and _cpu(host),
        "gpus": [_gpu(it) for it in use.gpus],
        "read_bytes_per_s": host and host.read_bytes_per_s,
        "written_bytes_per_s": host and host.written_bytes_per_s,
        "processes": [
            {
                "pid": it.pid,
                "name": it.name,
                "is_worker": it.is_worker,
                "busy_fraction": it.busy_share,
                "held_bytes": it.ram_bytes,
                "growth_bytes_per_s": it.growth_bytes_per_s,
            }
            for it in present_processes(use)
        ],
        "watched_s": watch.readings[-1].time_s,
        "steady_s": use.steady_s,
        "ended_by": watch.ending,
        "exit_code": watch.exit_code,
    }


def _bottleneck(use: JobUse) -> str | None:
    """As a command's trial names it. Why the loader is slow is among the causes."""
    found = job_bottleneck(use)
    return "loader" if found in LOADER_BOUND else None if found == "unknown" else found


def _utilization(idle_share: float | None) -> float | None:
    return None if idle_share is None else 1 - idle_share


def _ram(ram: RamUse, watch: Watch) -> dict[str, Any]:
    is_given = ram.limit == "max_ram"
    return {
        "held_bytes": ram.held_bytes,
        "room_bytes": ram.room_bytes,
        "limit_bytes": watch.max_ram_bytes if is_given else ram.held_bytes + ram.room_bytes,
        "limited_by": ram.limit,
        "growth_bytes_per_s": ram.growth_bytes_per_s,
        "runs_out_in_s": ram.runs_out_in_s,
    }


def _cpu(host: HostUse) -> dict[str, float]:
    return {
        "cores": host.cores,
        "busy_cores": host.cpu,
        "worker_cores": host.worker_cpu,
        "queued_cores": host.queued,
        "others_cores": host.others_cpu,
        "workers": host.workers,
    }


def _gpu(gpu: GpuUse) -> dict[str, Any]:
    return {
        "name": gpu.name,
        "uuid": gpu.uuid,
        "gpu_utilization": _utilization(gpu.idle_share),
        "peak_vram_bytes": gpu.peak_bytes,
        "is_certain": gpu.is_certain,
        "has_others": gpu.has_others,
    }
