"""The JSON documents of a sweep, each with its type. docs/reference.md explains the keys."""

from typing import Any, TypedDict

from sweeper.config.config_file import Config
from sweeper.config.goal import Goal
from sweeper.config.knobs import KnobValues
from sweeper.report.caveats import is_selected
from sweeper.report.commands import script_of
from sweeper.report.comparison import Comparison
from sweeper.report.plan import FidelityDocument, PlanDocument, fidelity_document, plan_document
from sweeper.report.recommendation import Recommendation, stated_metric
from sweeper.report.statistics.intervals import ScoreIntervals, bounds
from sweeper.report.summary import scores_by_epoch
from sweeper.report.timing import full_run
from sweeper.report.trial_table import (
    CostFacts,
    TrialFacts,
    cost_facts,
    higher_metric,
    shown_metric,
    trial_facts,
)
from sweeper.script.invocation import Invocation
from sweeper.state.facts import Phase
from sweeper.state.front import default_pick, shown_front
from sweeper.state.sweep import SweepState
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


class _FidelityFacts(TypedDict):
    fidelity: FidelityDocument
    higher_fidelity: FidelityDocument | None
    target_epochs: int | None


def _fidelity_facts(state: SweepState) -> _FidelityFacts:
    higher = state.higher_fidelity
    return {
        "fidelity": fidelity_document(state, state.fidelity),
        "higher_fidelity": fidelity_document(state, higher) if higher else None,
        "target_epochs": state.spec.target_epochs,
    }


class _SweepFacts(_FidelityFacts):
    task: str
    demo_data: bool
    budget_s: float


class SweepOverview(_SweepFacts):
    """One sweep in `list --json`. The scores and the epoch time are its pick's."""

    sweep: str
    state: Phase
    ended_by: str | None
    elapsed_s: float
    metric_name: str
    trial_count: int
    recommended: int | None
    goal: Goal
    metric: float | None
    measured_metric: float | None
    epoch_time_s: float | None


def sweep_overview(folder: SweepFolder, state: SweepState) -> SweepOverview:
    """A sweep's state and its pick, without its trials."""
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
        "metric": shown_metric(state, stated_metric(state, pick) if pick else None),
        "measured_metric": shown_metric(state, pick.metric if pick else None),
        "epoch_time_s": pick.epoch_time_s if pick else None,
        **_fidelity_facts(state),
    }


class _TrialWithKnobs(TrialFacts):
    knobs: KnobValues


class TrialDocument(_TrialWithKnobs):
    """One trial in `show --json`: its row, and what does not fit in one."""

    kept: bool  # by --from, so that it was not trained in this sweep
    nodes: list[str]
    other_metrics: dict[str, float]
    curve: list[float | None]
    stopped_early_after: int | None
    confirmed_metrics: list[float]
    metric_interval: list[float] | None
    log: str


class _PlanFacts(TypedDict):
    epochs: int
    baseline: int | None
    anchor: int | None
    plan: PlanDocument | None


class SweepDocument(SweepOverview, _PlanFacts):
    """What `run`, `resume`, `stop` and `show` print."""

    busy_fraction: float | None
    front: list[int]
    sampler: str
    seed: int
    data: dict[str, Any]  # a `DataSummary`
    hardware: dict[str, Any]  # a `Hardware`
    lost_nodes: list[str]
    weights: dict[str, dict[str, Any]]  # a `WeightsOrigin` for each backbone
    notes: list[str]
    data_problems: list[str]
    trials: list[TrialDocument]


def sweep_document(folder: SweepFolder, state: SweepState) -> SweepDocument:
    """A whole sweep as plain data."""
    spec, intervals = state.spec, ScoreIntervals.for_sweep(state)
    return {
        **sweep_overview(folder, state),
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
            {
                **trial_facts(state, trial),
                "knobs": trial.knobs,
                "kept": trial.is_kept,
                "nodes": list(trial.nodes),
                "other_metrics": trial.other_metrics,
                "curve": [shown_metric(state, score) for score in scores_by_epoch(trial)],
                "stopped_early_after": trial.stopped_early_after,
                "confirmed_metrics": [score.metric for score in trial.confirmed.values()],
                "metric_interval": bounds(intervals.of(trial)),
                "log": str(folder.log(trial.number)),
            }
            for trial in state.trials
        ],
    }


class DryRunDocument(_SweepFacts, _PlanFacts):
    """What `run --dry-run` prints."""

    trials: list[_TrialWithKnobs]


def dry_run_document(state: SweepState) -> DryRunDocument:
    """A sweep that was only probed and planned, as plain data."""
    return {
        "task": state.spec.task,
        "demo_data": state.spec.is_demo,
        "budget_s": state.budget_s,
        "epochs": state.epochs,
        "baseline": state.baseline.number if state.baseline else None,
        "anchor": state.anchor.number if state.anchor else None,
        **_fidelity_facts(state),
        "plan": plan_document(state),
        "trials": [{**trial_facts(state, it), "knobs": it.knobs} for it in state.trials],
    }


class _ComparisonFacts(TypedDict):
    speedup: float | None
    speedup_interval: list[float] | None
    metric_gain: float | None
    metric_gain_interval: list[float] | None


def _comparison_facts(comparison: Comparison) -> _ComparisonFacts:
    gain, interval = comparison.gain, comparison.speedup_interval
    return {
        "speedup": comparison.speedup,
        "speedup_interval": list(interval) if interval else None,
        "metric_gain": gain.value if gain else None,
        "metric_gain_interval": bounds(gain.interval) if gain else None,
    }


class _AnchorDocument(_ComparisonFacts):
    trial: int


class _CommandFacts(TypedDict, total=False):
    command: list[str]
    env: dict[str, str]
    cwd: str
    script: str


def _command_facts(invocation: Invocation | None) -> _CommandFacts:
    if invocation is None:
        return {}
    return {
        "command": invocation.filled(invocation.command.arguments),
        "env": invocation.own_environment(),
        "cwd": str(invocation.command.folder),
        "script": script_of(invocation),
    }


class RecommendationDocument(CostFacts, _FidelityFacts, _ComparisonFacts, _CommandFacts):
    """What `recommend` prints. Its own speed-up and gain are against the baseline."""

    trial: int
    task: str
    demo_data: bool
    knobs: KnobValues
    metric_name: str
    metric: float | None
    measured_metric: float | None
    other_metrics: dict[str, float]
    metric_interval: list[float] | None
    confirming_runs: int
    selected_on_validation: bool
    epoch_time_s: float
    epoch_time_estimated: bool
    peak_ram_bytes: int | None
    run_time_s: float | None
    higher_fidelity_metric: float | None
    baseline_epoch_time_s: float | None
    anchor: _AnchorDocument
    beats_baseline: bool | None
    beats_chance: bool | None
    reasons: list[str]


def recommendation_document(
    state: SweepState,
    recommendation: Recommendation,
    config: Config,
    invocation: Invocation | None = None,
) -> RecommendationDocument:
    """A pick as plain data. For a user's command, `invocation` says how to run it."""
    pick, score, anchor = recommendation.pick, recommendation.score, recommendation.anchor
    run = full_run(state, pick.trial)
    return {
        "trial": pick.trial.number,
        "task": config.task,
        "demo_data": state.spec.is_demo,
        "knobs": config.knobs,
        "metric_name": state.spec.metric_name,
        "metric": shown_metric(state, score.value),
        "measured_metric": shown_metric(state, score.measured),
        "other_metrics": pick.trial.other_metrics,
        "metric_interval": bounds(score.interval),
        "confirming_runs": len(pick.trial.confirmed),
        "selected_on_validation": is_selected(state, pick.trial),
        "epoch_time_s": pick.epoch_time_s,
        "epoch_time_estimated": pick.trial.epoch_time_estimated,
        **cost_facts(state, pick.trial),
        "peak_ram_bytes": pick.trial.usage.peak_ram_bytes,
        "run_time_s": run.time_s(config.epochs) if run else None,
        **_fidelity_facts(state),
        "higher_fidelity_metric": higher_metric(state, pick.trial),
        **_comparison_facts(recommendation.baseline),
        "baseline_epoch_time_s": recommendation.baseline.trial.epoch_time_s,
        "anchor": {"trial": anchor.trial.number, **_comparison_facts(anchor)},
        "beats_baseline": recommendation.beats_baseline,
        "beats_chance": recommendation.beats_chance,
        "reasons": list(recommendation.reasons),
        **_command_facts(invocation),
    }
