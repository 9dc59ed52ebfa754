"""The document of `sweeper diagnose --json` for a watched program. See docs/reference.md."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TypedDict

from sweeper.config.knobs import KnobValues
from sweeper.report.outputs.diagnosis import DiagnosisDocument
from sweeper.tools.watch.advice import advice
from sweeper.tools.watch.inside import LoaderView
from sweeper.tools.watch.inside_words import large_source
from sweeper.tools.watch.remedies import NO_CURES, Attempt, Cures
from sweeper.tools.watch.sources import Sources
from sweeper.tools.watch.use import (
    GpuUse,
    HostUse,
    ProgramUse,
    RamLimit,
    RamUse,
    WatchEnding,
    present_processes,
)
from sweeper.tools.watch.verdict import LOADER_BOUND, program_bottleneck
from sweeper.tools.watch.words import causes, unknowns, verdict_lines


class RamDocument(TypedDict):
    """Host RAM against its nearest limit."""

    held_bytes: int
    room_bytes: int
    limit_bytes: int | None
    limited_by: RamLimit
    growth_bytes_per_s: float | None
    runs_out_in_s: float | None


class CpuDocument(TypedDict):
    """Who keeps the cores busy."""

    cores: float
    busy_cores: float
    worker_cores: float
    queued_cores: float
    others_cores: float
    workers: int


class GpuDocument(TypedDict):
    """One GPU that the program uses, or may use."""

    name: str
    uuid: str
    gpu_utilization: float | None
    peak_vram_bytes: int | None
    is_certain: bool
    has_others: bool


class ProcessDocument(TypedDict):
    """A trainer or a loader's worker."""

    pid: int
    name: str
    is_worker: bool
    busy_fraction: float
    held_bytes: int | None
    growth_bytes_per_s: float | None


class LoaderDocument(TypedDict):
    """The training or the validation pass."""

    samples: int | None
    steps: int
    workers: int
    data_wait_fraction: float
    slow_lines: list[dict[str, Any]]  # the fields of `SlowLine`


class SourceDocument(TypedDict):
    """The size of the files against that of the input, as width and height."""

    size: tuple[int, int]
    input_size: tuple[int, int]
    prepare: str | None


class ChangeDocument(TypedDict):
    """A change that was timed."""

    knobs: KnobValues
    arguments: str
    speedup: float | None
    epoch_time_s: float | None
    may_change_accuracy: bool


class UntimedChangeDocument(TypedDict):
    """A change that failed, or that the budget did not reach."""

    knobs: KnobValues
    failure: str | None


class ProgramDiagnosisDocument(DiagnosisDocument):
    """The diagnosis of a watched program. Nothing is timed unless the hook saw inside."""

    command: str
    epoch_time_estimated: bool | None
    val_time_s: float | None
    train: LoaderDocument | None
    val: LoaderDocument | None
    source: SourceDocument | None
    remedies: list[ChangeDocument]
    no_help: list[ChangeDocument]
    not_measured: list[UntimedChangeDocument]
    unknown: list[str]
    ram: RamDocument | None
    cpu: CpuDocument | None
    gpus: list[GpuDocument]
    read_bytes_per_s: float | None
    written_bytes_per_s: float | None
    processes: list[ProcessDocument]
    watched_s: float
    steady_s: float
    ended_by: WatchEnding
    exit_code: int | None


def program_document(
    use: ProgramUse, notes: Sequence[str] = (), cures: Cures = NO_CURES
) -> ProgramDiagnosisDocument:
    """The diagnosis as plain data. `notes` are what the user was told on the way."""
    host, ram, recording = use.host, use.ram, use.recording
    inside, sources, found = use.inside, cures.sources, causes(use)
    training, validation = (inside.training, inside.validation) if inside else (None, None)
    if sources and sources.prepare:
        found["large_source"] = " ".join(filter(None, (large_source(sources), sources.command)))
    return {
        "command": recording.command,
        "bottleneck": _bottleneck(use),
        "verdict": " ".join(verdict_lines(use)),
        "epoch_time_s": training.pace.time_s if training else None,
        "epoch_time_estimated": training.pace.is_estimated if training else None,
        "floor_epoch_time_s": inside.floor_s if inside else None,
        "val_time_s": validation.pace.time_s if validation else None,
        "train": _loader(training) if training else None,
        "val": _loader(validation) if validation else None,
        "source": _source(sources) if sources else None,
        "causes": [{"kind": kind, "text": text} for kind, text in found.items()],
        "remedies": [_change(it) for it in cures.remedies],
        "no_help": [_change(it) for it in cures.no_help],
        "not_measured": [{"knobs": it.knobs, "failure": it.failure} for it in cures.not_measured],
        "advice": advice(use),
        "unknown": unknowns(use),
        "cpu_utilization": min(1.0, host.cpu / host.cores) if host else None,
        "gpu_utilization": _utilization(use.gpu_idle_share),
        "peak_ram_bytes": ram.peak_bytes if ram else None,
        "peak_vram_bytes": max((it.peak_bytes for it in use.gpus if it.peak_bytes), default=None),
        "ram": _ram(ram, recording.max_ram_bytes) if ram else None,
        "cpu": _cpu(host) if host else None,
        "gpus": [_gpu(it) for it in use.gpus],
        "read_bytes_per_s": host.read_bytes_per_s if host else None,
        "written_bytes_per_s": host.written_bytes_per_s if host else None,
        "processes": [
            {
                "pid": process.pid,
                "name": process.name,
                "is_worker": process.is_worker,
                "busy_fraction": process.busy_share,
                "held_bytes": process.ram_bytes,
                "growth_bytes_per_s": process.growth_bytes_per_s,
            }
            for process in present_processes(use)
        ],
        "watched_s": recording.snapshots[-1].time_s,
        "steady_s": use.steady_s,
        "ended_by": recording.ending,
        "exit_code": recording.exit_code,
        "notes": list(notes),
    }


def _bottleneck(use: ProgramUse) -> str | None:
    """The bottleneck as a command's trial names it. Why a loader is slow is among the causes."""
    found = program_bottleneck(use)
    return "loader" if found in LOADER_BOUND else None if found == "unknown" else found


def _loader(view: LoaderView) -> LoaderDocument:
    return {
        "samples": view.pace.samples,
        "steps": view.pace.steps,
        "workers": view.workers,
        "data_wait_fraction": view.pace.wait_share,
        "slow_lines": [asdict(line) for line in view.lines],
    }


def _source(sources: Sources) -> SourceDocument:
    return {"size": sources.size, "input_size": sources.input_size, "prepare": sources.command}


def _change(attempt: Attempt) -> ChangeDocument:
    return {
        "knobs": attempt.knobs,
        "arguments": attempt.arguments,
        "speedup": attempt.speedup,
        "epoch_time_s": attempt.epoch_time_s,
        "may_change_accuracy": attempt.may_change_accuracy,
    }


def _utilization(idle_share: float | None) -> float | None:
    return None if idle_share is None else 1 - idle_share


def _ram(ram: RamUse, max_ram_bytes: int | None) -> RamDocument:
    return {
        "held_bytes": ram.held_bytes,
        "room_bytes": ram.room_bytes,
        "limit_bytes": max_ram_bytes if ram.limit == "max_ram" else ram.held_bytes + ram.room_bytes,
        "limited_by": ram.limit,
        "growth_bytes_per_s": ram.growth_bytes_per_s,
        "runs_out_in_s": ram.runs_out_in_s,
    }


def _cpu(host: HostUse) -> CpuDocument:
    return {
        "cores": host.cores,
        "busy_cores": host.cpu,
        "worker_cores": host.worker_cpu,
        "queued_cores": host.queued,
        "others_cores": host.others_cpu,
        "workers": host.workers,
    }


def _gpu(gpu: GpuUse) -> GpuDocument:
    return {
        "name": gpu.name,
        "uuid": gpu.uuid,
        "gpu_utilization": _utilization(gpu.idle_share),
        "peak_vram_bytes": gpu.peak_bytes,
        "is_certain": gpu.is_certain,
        "has_others": gpu.has_others,
    }
