"""A sweep as plain data, for `--json` and for tables."""

from typing import Any

from sweeper.config.config_file import Config
from sweeper.config.ranks import step_facts
from sweeper.report.certainty import bounds, is_selected
from sweeper.report.comparison import Comparison
from sweeper.report.fidelity import fidelity_document
from sweeper.report.full_run import full_run, whole_val_s
from sweeper.report.plan import plan_document
from sweeper.report.recommendation import Recommendation, stated_metric
from sweeper.report.statistics.intervals import Intervals
from sweeper.report.summary import ROLES, roles_of
from sweeper.report.timing import epoch_price, split_facts
from sweeper.state.front import default_pick, shown_front
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder

# Named one by one, so that a new field of the record does not become public by accident.
_DATA_KEYS = {
    "path",
    "options",
    "layout",
    "classes",
    "train",
    "val",
    "train_by_class",
    "val_by_class",
    "chance",
    "fingerprint",
}


def trial_facts(state: SweepState, trial: Trial) -> dict[str, Any]:
    """One flat row, without the knobs."""
    epochs = [] if trial.curve_from is not None else trial.curve
    train_s = sum(it.train_time_s for it in epochs if it.split or not state.spec.command)
    return {
        "number": trial.number,
        "status": trial.status,
        "epochs": len(trial.curve),
        "metric": _shown(state, trial.metric),
        "search_metric": _shown(state, trial.search_metric),
        "confirming_runs": len(trial.confirmed),
        "higher_fidelity_metric": _higher_metric(state, trial),
        "epoch_time_s": trial.epoch_time_s,
        "epoch_time_estimated": trial.epoch_time_estimated,
        **_cost_facts(state, trial),
        "hardware": trial.timed_on,
        "timed_on_other_hardware": trial.is_timed_elsewhere,
        "val_time_s": whole_val_s(state, trial) or None,
        "data_wait_fraction": sum(it.data_wait_s for it in epochs) / train_s if train_s else None,
        **split_facts(state, trial),
        "cache_fill_s": sum(epoch.cache_fill_s for epoch in epochs),
        "compile_s": trial.last_timing.compile_s if trial.last_timing else 0.0,
        "precision": trial.curve[-1].precision if trial.curve else None,
        "peak_ram_bytes": trial.usage.peak_ram_bytes,
        **trial.usage.model_dump(exclude_none=True),
        "metric_from_trial": trial.curve_from,
        "cause": trial.cause or None,
    }


def trial_table(state: SweepState) -> list[dict[str, Any]]:
    """A row a trial. A knob or another metric that is named like a figure gets a prefix."""
    roles, rows = roles_of(state), []
    for trial in state.trials:
        row = trial_facts(state, trial)
        row |= {role: role in roles.get(trial.number, ()) for role in ROLES}
        row["demo_data"] = state.spec.is_demo
        if state.spec.command:
            row["stopped_early_after"] = trial.stopped_early_after
        for prefix, named in (("metric_", trial.other_metrics), ("knob_", trial.knobs)):
            row |= {prefix + name if name in row else name: it for name, it in named.items()}
        rows.append(row)
    return rows


def _shown(state: SweepState, metric: float | None) -> float | None:
    return metric if state.spec.has_metric else None


def _higher_metric(state: SweepState, trial: Trial) -> float | None:
    return _shown(state, trial.higher_score.metric if trial.higher_score else None)


def _fidelity_facts(state: SweepState) -> dict[str, Any]:
    return {
        "fidelity": fidelity_document(state, state.fidelity),
        "higher_fidelity": fidelity_document(state, state.higher_fidelity),
        "target_epochs": state.spec.target_epochs,
    }


def _comparison_facts(comparison: Comparison) -> dict[str, Any]:
    gain, interval = comparison.gain, comparison.speedup_interval
    return {
        "speedup": comparison.speedup,
        "speedup_interval": list(interval) if interval else None,
        "metric_gain": gain.value if gain else None,
        "metric_gain_interval": bounds(gain.interval) if gain else None,
    }


def _cost_facts(state: SweepState, trial: Trial) -> dict[str, float | None]:
    costs = {"gpu_seconds": trial.gpu_seconds, "epoch_price": epoch_price(state, trial)}
    return {**costs, **step_facts(trial.knobs)}


def sweep_overview(folder: SweepFolder, state: SweepState) -> dict[str, Any]:
    spec, pick = state.spec, default_pick(state)
    return {
        "sweep": str(folder.path),
        "task": spec.task,
        "demo_data": spec.is_demo,
        "state": state.phase,
        "ended_by": state.ended.ending if state.ended else None,
        "budget_s": state.budget_s,
        "elapsed_s": state.elapsed_s,
        "metric_name": spec.metric_name,
        "trial_count": len(state.trials),
        "recommended": pick.trial.number if pick else None,
        "goal": spec.goal,
        "metric": _shown(state, stated_metric(state, pick) if pick else None),
        "measured_metric": _shown(state, pick.metric if pick else None),
        "epoch_time_s": pick.epoch_time_s if pick else None,
        **_fidelity_facts(state),
    }


def sweep_document(folder: SweepFolder, state: SweepState) -> dict[str, Any]:
    spec, intervals = state.spec, Intervals.for_sweep(state)
    return sweep_overview(folder, state) | {
        "busy_fraction": state.busy_fraction,
        "front": [point.trial.number for point in shown_front(state)],
        "baseline": state.baseline.number if state.baseline else None,
        "anchor": state.anchor.number if state.anchor else None,
        "plan": plan_document(state),
        "sampler": spec.sampler,
        "epochs": state.epochs,
        "seed": spec.seed,
        "data": spec.data.model_dump(
            mode="json", include=_DATA_KEYS if spec.data.is_counted else {"path"}
        ),
        "hardware": state.hardware.model_dump(
            mode="json", exclude={"nodes": {"__all__": {"ray_id"}}}
        ),
        "lost_nodes": [it.name for it in state.hardware.nodes if it not in state.nodes],
        "weights": {name: it.model_dump(mode="json") for name, it in spec.weights.items()},
        "notes": list(spec.notes),
        "data_problems": list(spec.data.problems),
        "trials": [
            trial_facts(state, trial)
            | {
                "knobs": trial.knobs,
                "nodes": list(trial.nodes),
                "other_metrics": trial.other_metrics,
                "curve": [_shown(state, it.metric if it.is_scored else None) for it in trial.curve],
                "stopped_early_after": trial.stopped_early_after,
                "confirmed_metrics": [score.metric for score in trial.confirmed.values()],
                "metric_interval": bounds(intervals.of(trial)),
                "log": str(folder.log(trial.number)),
            }
            for trial in state.trials
        ],
    }


def dry_run_document(state: SweepState) -> dict[str, Any]:
    return {
        "task": state.spec.task,
        "demo_data": state.spec.is_demo,
        "budget_s": state.budget_s,
        "epochs": state.epochs,
        "baseline": state.baseline.number if state.baseline else None,
        "anchor": state.anchor.number if state.anchor else None,
        **_fidelity_facts(state),
        "plan": plan_document(state),
        "trials": [trial_facts(state, trial) | {"knobs": trial.knobs} for trial in state.trials],
    }


def recommendation_document(
    state: SweepState, recommendation: Recommendation, config: Config
) -> dict[str, Any]:
    pick, score, anchor = recommendation.pick, recommendation.score, recommendation.anchor
    run = full_run(state, pick.trial)
    return {
        "trial": pick.trial.number,
        "task": config.task,
        "demo_data": state.spec.is_demo,
        "knobs": config.knobs,
        "metric_name": state.spec.metric_name,
        "metric": _shown(state, score.value),
        "measured_metric": _shown(state, score.measured),
        "other_metrics": pick.trial.other_metrics,
        "metric_interval": bounds(score.interval),
        "confirming_runs": len(pick.trial.confirmed),
        "selected_on_validation": is_selected(state, pick.trial),
        "epoch_time_s": pick.epoch_time_s,
        "epoch_time_estimated": pick.trial.epoch_time_estimated,
        **_cost_facts(state, pick.trial),
        "peak_ram_bytes": pick.trial.usage.peak_ram_bytes,
        "run_time_s": run.time_s(config.epochs) if run else None,
        **_fidelity_facts(state),
        "higher_fidelity_metric": _higher_metric(state, pick.trial),
        **_comparison_facts(recommendation.baseline),
        "baseline_epoch_time_s": recommendation.baseline.trial.epoch_time_s,
        "anchor": {"trial": anchor.trial.number, **_comparison_facts(anchor)},
        "beats_baseline": recommendation.beats_baseline,
        "beats_chance": recommendation.beats_chance,
        "reasons": list(recommendation.reasons),
    }
