"""Bringing MLflow level with a sweep's state: a parent run, and a nested run a trained trial."""

import itertools
import json
import tempfile
from pathlib import Path
from typing import Any

from sweeper.config.knobs import format_value
from sweeper.config.secrets import holds_secrets
from sweeper.report import summary
from sweeper.report.files import ResultFiles
from sweeper.report.plan import describe_fidelity
from sweeper.report.recommendation import stated_metric
from sweeper.report.trial_table import trial_facts, trial_table
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.state.trial import BASELINE, Trial
from sweeper.store.folder import SweepFolder
from sweeper.tracking import labels, user_edits
from sweeper.tracking.runs import PARENT_TAG, MirroredRun, SweepRuns, safe_name
from sweeper.tracking.saved_views import save_views
from sweeper.tracking.store import MlflowStore
from sweeper.tracking.sync import RunAddress

_FRONT_TABLE = "front.json"
_TRIAL_FIGURES = (
    *("gpu_seconds", "epoch_price", "global_batch_size", "effective_lr"),
    *("epoch_time_s", "data_wait_fraction", "peak_ram_bytes"),
    *("peak_vram_bytes", "gpu_utilization", "gpu_power_w"),
    *("transfer_fraction", "compute_fraction", "cache_fill_s", "higher_fidelity_metric"),
)
_SWEEP_STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED"}


class MlflowMirror:
    """Copies a sweep to MLflow, sending only what has changed since its last update."""

    def __init__(self, store: MlflowStore, folder: SweepFolder, state: SweepState) -> None:
        self._client, self._folder = store.client, folder
        name, found = _experiment(store, state)
        self._experiment = found or self._client.create_experiment(name, store.artifact_location)
        self._runs = SweepRuns(self._client, self._experiment, state.spec)
        name = _run_name(state, folder.name)
        self._parent = self._runs.get_or_create(None, name, state.created_at)
        save_views(self._client, self._experiment, self._parent.id, name, state)
        self._sent: dict[int | None, object] = {}
        self._uploaded: ResultFiles | None = None
        self._revision = -1

    def update(self, state: SweepState, files: ResultFiles | None) -> RunAddress:
        """Bring the runs level with `state`, and upload `files` if they are new."""
        if state.revision != self._revision or state.phase != "running":
            roles, pick = summary.roles_of(state), default_pick(state)
            for number, reason in summary.set_aside(state).items():
                roles.setdefault(number, []).append(reason)
            corrected = stated_metric(state, pick) if pick and state.spec.has_metric else None
            self._update_parent(state, corrected)
            for trial in state.trials:
                own = roles.get(trial.number, [])
                # While the pick may change, this would leave a NaN on each trial that has led.
                stated = corrected if "pick" in own and state.phase != "running" else None
                if self._sent.get(trial.number) != (content := (trial, own, stated, state.phase)):
                    self._update_trial(state, trial, own, stated)
                    self._sent[trial.number] = content
            self._revision = state.revision
        if files and files is not self._uploaded:
            self._upload_results(self._parent.id, state, files)
            self._uploaded = files
        self._parent.set_status(_SWEEP_STATUS.get(state.phase, "KILLED"), state.updated_at)
        return RunAddress(self._experiment, self._parent.id)

    def _update_trial(
        self, state: SweepState, trial: Trial, roles: list[str], corrected: float | None
    ) -> None:
        name = _run_name(state, labels.trial_run_name(state, trial, roles))
        # MLflow lists 100 runs at a time, and most trials are only probed.
        if not (trial.curve or trial.has_failed or roles or trial.number == BASELINE):
            probed = self._runs.get(trial.number)
            if probed is None:
                return
            if not user_edits.is_edited(name, probed.read_tags()):
                self._runs.delete(trial.number)
                return
        run = self._runs.get_or_create(trial.number, name, trial.proposed_at)
        _log_curves(run, state, trial)
        facts: dict[str, Any] = dict(trial_facts(state, trial))
        figures = {name: facts[name] for name in _TRIAL_FIGURES if facts.get(name) is not None}
        figures |= {
            "score": facts["metric"],
            "corrected_score": corrected,
            "confirmed_metric": facts["metric"] if trial.confirmed else None,
        }
        run.set_figures(figures, len(trial.curve), trial.updated_at)
        params, tags = _trial_labels(state, trial, roles, facts["bottleneck"])
        present = run.read_tags()
        tags |= user_edits.name_tags(name, labels.run_colour(roles), present)
        tags[PARENT_TAG] = self._parent.id  # a deleted parent has been made anew
        if facts["metric"] is not None and trial.confirmed:
            note = labels.retraining_note(trial, _curve_name(state.spec.metric_name))
            tags |= user_edits.description_tags(note, present)
        run.set_labels(params, tags)
        may_go_on = state.phase == "running" and trial.status in ("running", "paused")
        status = "FAILED" if trial.has_failed else "RUNNING" if may_go_on else "FINISHED"
        run.set_status(status, trial.updated_at)

    def _update_parent(self, state: SweepState, corrected: float | None) -> None:
        spec, pick, run = state.spec, default_pick(state), self._parent
        figures = {
            spec.metric_name: corrected,
            "score": None,  # even if that is the metric's name: a scatter would show the pick twice
            "corrected_score": corrected,
            "measured_metric": pick.metric if pick and spec.has_metric else None,
            "epoch_time_s": pick.epoch_time_s if pick else None,
        }
        run.set_figures(figures, len(state.trials), state.updated_at)
        params = {f"space.{name}": str(domain) for name, domain in spec.space.domains.items()}
        params |= {"seed": str(spec.seed), "sampler": spec.sampler}
        tags = {
            "sweeper.state": state.phase,
            "sweeper.fidelity": describe_fidelity(state),
            "sweeper.data": str(spec.data.path or spec.data_name),
            "sweeper.hardware": state.hardware.slot_description,
        }
        if pick:  # a parameter cannot be changed, and until now the plan may cut the epochs
            params["epochs"] = str(state.epochs)
            # These are tags because `resume` may find another pick.
            for name, value in pick.trial.knobs.items():
                tags[safe_name(f"pick.{name}")] = format_value(value)
        text = labels.description(self._folder, state)
        if self._sent.get(None) != (text, tags):
            present = run.read_tags()
            is_unmarked = user_edits.has_unmarked_summary(present)
            ours = user_edits.summary_lines(present, self._uploaded_page()) if is_unmarked else []
            run.set_labels(params, tags | user_edits.description_tags(text, present, ours))
            self._sent[None] = text, tags

    def _uploaded_page(self) -> str:
        run, name = self._parent.id, self._folder.report.name
        if name not in (file.path for file in self._client.list_artifacts(run)):
            return ""
        with tempfile.TemporaryDirectory() as staging:
            return Path(self._client.download_artifacts(run, name, staging)).read_text("utf-8")

    def _upload_results(self, run: str, state: SweepState, results: ResultFiles) -> None:
        front = [row for row in trial_table(state) if row["front"]]
        front.sort(key=lambda row: row["epoch_time_s"])
        columns = list(dict.fromkeys(column for row in front for column in row))
        # `log_table` can only append, so its format and tag are written here.
        table = {"columns": columns, "data": [[row.get(it) for it in columns] for row in front]}
        # The pick's own config file holds the command's secrets, if it has any.
        may_share_all = not holds_secrets(state.spec.command)
        files = {
            path.name: content
            for path, content in results.items()
            if may_share_all or path.parent == self._folder.path
        }
        with tempfile.TemporaryDirectory() as staging:
            for name, content in (files | {_FRONT_TABLE: json.dumps(table)}).items():
                if content is not None:
                    data = content.encode() if isinstance(content, str) else content
                    (Path(staging) / name).write_bytes(data)
            self._client.log_artifacts(run, staging)
        tag = json.dumps([{"path": _FRONT_TABLE, "type": "table"}])
        self._client.set_tag(run, "mlflow.loggedArtifacts", tag)


def _log_curves(run: MirroredRun, state: SweepState, trial: Trial) -> None:
    """Send the epochs of the trial's first run that MLflow lacks."""
    points = [
        (_curve_name(name), value, epoch.number)
        for epoch in trial.curve[int(run.metrics.get("epoch", 0)) :]
        for name, value in (
            (state.spec.metric_name, epoch.metric if epoch.is_scored else None),
            *epoch.other_metrics.items(),
            ("train_loss", epoch.train_loss),
            ("train_time_s", epoch.train_time_s),
            ("data_wait_s", epoch.data_wait_s),
            ("val_time_s", epoch.val_time_s),
            ("epoch", epoch.number),  # last, as it says how much has arrived
        )
        if value is not None
    ]
    run.log_points(points, trial.updated_at)


def _curve_name(metric_name: str) -> str:
    """What a metric's learning curve is called, since `score` is taken."""
    return "score_by_epoch" if metric_name == "score" else safe_name(metric_name)


def _trial_labels(
    state: SweepState, trial: Trial, roles: list[str], bottleneck: str | None
) -> tuple[dict[str, str], dict[str, str]]:
    """A trial's parameters, and its tags that begin with `sweeper.`."""
    tags = {role: format_value(role in roles) for role in summary.ROLES}
    tags |= {
        "set_aside": format_value(not set(roles) <= set(summary.ROLES)),
        "status": trial.status,
        "cause": trial.cause,
        "bottleneck": bottleneck or "",
        "hardware": trial.timed_on or "",
        "nodes": ", ".join(trial.nodes),
        "epoch_time_estimated": format_value(trial.epoch_time_estimated),
    }
    params = {name: format_value(value) for name, value in trial.knobs.items()}
    # A parameter cannot be changed, and probes may yet change a speed knob.
    if not (trial.number == BASELINE or trial.has_chosen_speed or trial.curve):
        tags |= {f"probed_{name}": params.pop(name) for name in state.spec.speed_knobs}
    return params, {safe_name(f"sweeper.{name}"): value for name, value in tags.items()}


def find_run(store: MlflowStore, state: SweepState) -> RunAddress | None:
    """The sweep's own run, if it has been made. Nothing is written."""
    if experiment := _experiment(store, state)[1]:
        query = f"tags.`sweeper.sweep` = '{state.spec.id}' and tags.`sweeper.state` != ''"
        for run in store.client.search_runs([experiment], query):
            return RunAddress(experiment, run.info.run_id)
    return None


def _run_name(state: SweepState, name: str) -> str:
    return f"{name} (demo data)" if state.spec.is_demo else name


def _experiment(store: MlflowStore, state: SweepState) -> tuple[str, str | None]:
    """The name of the sweep's experiment, and its id if it exists.

    A deleted experiment keeps its name, so its successor is numbered.
    """
    name = first_name = f"{store.experiment_prefix}{state.spec.name}"
    numbers = itertools.count(2)
    while experiment := store.client.get_experiment_by_name(name):
        if experiment.lifecycle_stage != "deleted":
            return name, str(experiment.experiment_id)
        name = f"{first_name} ({next(numbers)})"
    return name, None
