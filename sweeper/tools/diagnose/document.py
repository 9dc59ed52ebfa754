"""A diagnosis as plain data, for `--json`."""

import statistics
from typing import Any

from sweeper.config.loading import CacheForecast
from sweeper.state.profile import StageTimes
from sweeper.tools.diagnose import remedies, words
from sweeper.tools.diagnose.causes import causes
from sweeper.tools.diagnose.costs import read_costs, stage_costs
from sweeper.tools.diagnose.findings import Findings
from sweeper.tools.diagnose.ram import ram_facts
from sweeper.tools.diagnose.verdict import bottleneck, slowest_part


def diagnosis_document(findings: Findings) -> dict[str, Any]:
    profile, pace, trace = findings.profile, findings.pace, findings.trace
    larger = remedies.larger_models(findings)
    return {
        "demo_data": findings.is_demo,
        "knobs": findings.knobs,
        "hardware": findings.machine.description,
        "failure": findings.failure,
        "measured_with": findings.measured_with,
        "bottleneck": bottleneck(profile, pace),
        "verdict": words.verdict(findings),
        "epoch_time_s": pace.epoch_time_s,
        "epoch_time_estimated": pace.is_from_parts,
        "floor_epoch_time_s": profile.train.floor_s,
        "val_time_s": pace.val_time_s,
        "compile_s": pace.compile_s,
        "train": _pass(profile.train)
        | {"warm_loader_s": profile.warm_loader_s, "cold_loader_s": profile.cold_loader_s},
        "val": _pass(profile.val),
        "cache": pace.cache and _cache(pace.cache) | read_costs(findings),
        "causes": [{"kind": kind, "text": text} for kind, text in causes(findings).items()],
        "noise": remedies.noise(findings),
        "remedies": [_outcome(it) for it in remedies.remedies(findings)],
        "advice": words.other_advice(findings),
        "no_help": [_outcome(it) for it in remedies.no_help(findings)],
        "larger_models": [_outcome(it) | {"is_free": remedies.is_free(it)} for it in larger],
        "not_measured": [
            {"knobs": it.change.knobs, "failure": it.failure}
            for it in findings.attempts
            if not it.paces
        ],
        "cpu_utilization": statistics.fmean(trace.cpu) if trace.cpu else None,
        "gpu_utilization": statistics.fmean(trace.gpu) if trace.gpu else None,
        "trace": {
            "interval_s": trace.interval_s,
            "cpu_utilization": trace.cpu,
            "gpu_utilization": trace.gpu,
        },
        "peak_ram_bytes": findings.usage.peak_ram_bytes,
        "peak_vram_bytes": findings.usage.peak_vram_bytes,
        "ram": ram_facts(findings),
    }


def _cache(forecast: CacheForecast) -> dict[str, Any]:
    facts = forecast.model_dump(mode="json")
    return {name.replace("_share", "_fraction"): it for name, it in facts.items()}


def _pass(parts: StageTimes) -> dict[str, Any]:
    return {
        "samples": parts.samples,
        "bottleneck": slowest_part(parts),
        **{f"sample_{name}": it for name, it in stage_costs(parts).items()},
        "floor_s": parts.floor_s,
        "loader_s": parts.loader_s,
    }


def _outcome(outcome: remedies.Outcome) -> dict[str, Any]:
    change, pace = outcome.attempt.change, outcome.pace
    return {
        "knobs": change.knobs,
        "speedup": outcome.speedup,
        "speedup_with_validation": outcome.speedup_with_validation,
        "epoch_time_s": pace.epoch_time_s,
        "val_time_s": pace.val_time_s,
        "may_change_accuracy": change.may_change_accuracy,
        "cache_fill_s": pace.cache.fill_s if pace.cache else 0.0,
        "compile_s": pace.compile_s,
    }
