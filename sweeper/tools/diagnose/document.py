"""The document of `sweeper diagnose TASK --json`. docs/reference.md explains its keys."""

from collections.abc import Sequence
from statistics import fmean
from typing import NotRequired, TypedDict

from sweeper.config.knobs import KnobValues
from sweeper.config.loading import Bottleneck
from sweeper.report.outputs.diagnosis import DiagnosisDocument
from sweeper.state.profile import StageTimes
from sweeper.tools.diagnose import remedies, words
from sweeper.tools.diagnose.causes import causes
from sweeper.tools.diagnose.findings import Findings, SampleCosts, sample_costs, slowest_part
from sweeper.tools.diagnose.ram import RamForecast, ram_forecast


class PassDocument(SampleCosts):
    """The stages of the training or the validation pass."""

    samples: int
    bottleneck: Bottleneck
    floor_s: float
    loader_s: float


class TrainPassDocument(PassDocument):
    """The training pass, whose loader is also timed with warm and with cold files."""

    warm_loader_s: float
    cold_loader_s: float | None


class ChangeDocument(TypedDict):
    """A change that was timed."""

    knobs: KnobValues
    speedup: float
    speedup_with_validation: float
    epoch_time_s: float
    val_time_s: float
    may_change_accuracy: bool
    cache_fill_s: float
    compile_s: float
    is_free: NotRequired[bool]  # for a larger model


class UntimedChangeDocument(TypedDict):
    """A change that failed, or that the budget did not reach."""

    knobs: KnobValues
    failure: str | None


class TraceDocument(TypedDict):
    """Utilisation over time."""

    interval_s: float
    cpu_utilization: Sequence[float]
    gpu_utilization: Sequence[float]


class TaskDiagnosisDocument(DiagnosisDocument):
    """The diagnosis of a task, whose stages and remedies were timed."""

    demo_data: bool
    knobs: KnobValues
    hardware: str
    failure: str | None
    measured_with: KnobValues
    epoch_time_estimated: bool
    val_time_s: float
    compile_s: float
    train: TrainPassDocument
    val: PassDocument
    cache: dict[str, str | float | None] | None  # a `CacheForecast` and `Findings.read_costs`
    noise: float
    remedies: list[ChangeDocument]
    no_help: list[ChangeDocument]
    larger_models: list[ChangeDocument]
    not_measured: list[UntimedChangeDocument]
    trace: TraceDocument
    ram: RamForecast


def diagnosis_document(findings: Findings, notes: Sequence[str] = ()) -> TaskDiagnosisDocument:
    """The findings as plain data. `notes` are what the user was told on the way."""
    profile, timing, trace = findings.profile, findings.timing, findings.trace
    larger = remedies.larger_models(findings)
    untimed = [attempt for attempt in findings.attempts if not attempt.timings]
    return {
        "demo_data": findings.is_demo,
        "knobs": findings.knobs,
        "hardware": findings.machine.description,
        "failure": findings.failure,
        "measured_with": findings.measured_with,
        "bottleneck": findings.bottleneck,
        "verdict": words.verdict(findings),
        "epoch_time_s": timing.epoch_time_s,
        "epoch_time_estimated": timing.is_from_parts,
        "floor_epoch_time_s": profile.train.floor_s,
        "val_time_s": timing.val_time_s,
        "compile_s": timing.compile_s,
        "train": {
            **_pass(profile.train),
            "warm_loader_s": profile.warm_loader_s,
            "cold_loader_s": profile.cold_loader_s,
        },
        "val": _pass(profile.val),
        "cache": _cache(findings),
        "causes": [{"kind": kind, "text": text} for kind, text in causes(findings).items()],
        "noise": remedies.noise(findings),
        "remedies": [_change(it) for it in remedies.remedies(findings)],
        "advice": words.other_advice(findings),
        "no_help": [_change(it) for it in remedies.no_help(findings)],
        "larger_models": [_change(it) | {"is_free": it.is_free} for it in larger],
        "not_measured": [{"knobs": it.change.knobs, "failure": it.failure} for it in untimed],
        "cpu_utilization": fmean(trace.cpu) if trace.cpu else None,
        "gpu_utilization": fmean(trace.gpu) if trace.gpu else None,
        "trace": {
            "interval_s": trace.interval_s,
            "cpu_utilization": trace.cpu,
            "gpu_utilization": trace.gpu,
        },
        "peak_ram_bytes": findings.usage.peak_ram_bytes,
        "peak_vram_bytes": findings.usage.peak_vram_bytes,
        "ram": ram_forecast(findings),
        "notes": list(notes),
    }


def _cache(findings: Findings) -> dict[str, str | float | None] | None:
    if (forecast := findings.timing.cache) is None:
        return None
    facts = forecast.model_dump(mode="json") | findings.read_costs
    return {name.replace("_share", "_fraction"): value for name, value in facts.items()}


def _pass(times: StageTimes) -> PassDocument:
    return {
        "samples": times.samples,
        "bottleneck": slowest_part(times),
        **sample_costs(times),
        "floor_s": times.floor_s,
        "loader_s": times.loader_s,
    }


def _change(timed: remedies.TimedChange) -> ChangeDocument:
    change, timing = timed.attempt.change, timed.attempt.timing
    return {
        "knobs": change.knobs,
        "speedup": timed.speedup,
        "speedup_with_validation": timed.speedup_with_validation,
        "epoch_time_s": timing.epoch_time_s,
        "val_time_s": timing.val_time_s,
        "may_change_accuracy": change.may_change_accuracy,
        "cache_fill_s": timing.cache.fill_s if timing.cache else 0.0,
        "compile_s": timing.compile_s,
    }
