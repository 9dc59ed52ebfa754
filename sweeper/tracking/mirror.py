"""Bringing MLflow level with a sweep's state: a parent run, and a nested run a trial.

Runs are found by their tags, so updating twice, or after a kill, makes nothing twice.
"""

import itertools
import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag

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
from sweeper.tracking.labels import description, description_tags, trial_run_name
from sweeper.tracking.store import MlflowStore
from sweeper.tracking.sync import RunAddress

_BATCH_METRICS = 800  # MLflow takes 1000 entries a call
_FRONT_TABLE = "front.json"
_TRIAL_FIGURES = (
    *("gpu_seconds", "epoch_price", "global_batch_size", "effective_lr"),
    *("confirmed_metric", "epoch_time_s", "data_wait_fraction", "peak_ram_bytes"),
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
        self._runs: dict[str, str] = {}  # by trial number; "" is the parent
        self._epochs_logged: dict[str, int] = {}
        # A request that timed out may have made its run after all. The one in use has more tags.
        for run in sorted(self._existing_runs(state), key=lambda it: -len(it.data.tags)):
            key = run.data.tags.get("sweeper.trial", "")
            if key in self._runs:
                self._client.delete_run(run.info.run_id)
                continue
            self._runs[key] = run.info.run_id
            self._epochs_logged[key] = int(run.data.metrics.get("epoch", 0))
        self._sent: dict[str, object] = {}
        self._uploaded: ResultFiles | None = None
        self._revision = -1

    def update(self, state: SweepState, files: ResultFiles | None) -> RunAddress:
        """Bring the runs level with `state`, and upload `files` if they are new."""
        parent = self._run("", _run_name(state, self._folder.name), state, state.created_at)
        if state.revision != self._revision or state.phase != "running":
            roles = summary.roles_of(state)
            for trial in state.trials:
                self._update_trial(state, trial, roles.get(trial.number, []))
            self._update_parent(parent, state)
            self._revision = state.revision
        if files and files is not self._uploaded:
            self._upload_results(parent, state, files)
            self._uploaded = files
        self._set_status(parent, _SWEEP_STATUS.get(state.phase, "KILLED"), state.updated_at)
        return RunAddress(self._experiment, parent)

    def _existing_runs(self, state: SweepState) -> Iterator[Run]:
        query, token = f"tags.`sweeper.sweep` = '{state.spec.id}'", None
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _run(self, key: str, name: str, state: SweepState, started_at: float) -> str:
        """The id of the run with this key, which is made if it does not exist."""
        if key not in self._runs:
            tags = {
                "sweeper.sweep": state.spec.id,
                "sweeper.demo_data": format_value(state.spec.is_demo),
                "mlflow.source.name": "sweeper",
            }
            if key:
                tags |= {"sweeper.trial": key, "mlflow.parentRunId": self._runs[""]}
            run = self._client.create_run(self._experiment, int(started_at * 1000), tags, name)
            self._runs[key] = run.info.run_id
        return self._runs[key]

    def _has_changed(self, key: str, content: object) -> bool:
        has_changed = self._sent.get(key) != content
        self._sent[key] = content
        return has_changed

    def _update_trial(self, state: SweepState, trial: Trial, roles: list[str]) -> None:
        key = str(trial.number)
        if not self._has_changed(key, (trial, roles, state.phase)):
            return
        run_name = _run_name(state, trial_run_name(state, trial))
        run = self._run(key, run_name, state, trial.proposed_at)
        metrics = [
            _metric(name, value, trial.updated_at, epoch.number)
            for epoch in trial.curve[self._epochs_logged.get(key, 0) :]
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
        facts: dict[str, Any] = dict(trial_facts(state, trial))
        facts["confirmed_metric"] = trial.metric if trial.confirmed else None
        metrics += [
            _metric(name, facts[name], trial.updated_at, len(trial.curve))
            for name in _TRIAL_FIGURES
            if facts.get(name) is not None
            and self._has_changed(f"{key} {name}", (facts[name], len(trial.curve)))
        ]
        tags = {role: format_value(role in roles) for role in summary.ROLES}
        tags |= {
            "status": trial.status,
            "cause": trial.cause,
            "bottleneck": facts["bottleneck"] or "",
            "hardware": trial.timed_on or "",
            "nodes": ", ".join(trial.nodes),
            "epoch_time_estimated": format_value(trial.epoch_time_estimated),
        }
        params = {name: format_value(value) for name, value in trial.knobs.items()}
        # A parameter cannot be changed, and probes may yet change a speed knob.
        if not (trial.number == BASELINE or trial.has_chosen_speed or trial.curve):
            tags |= {f"probed_{name}": params.pop(name) for name in state.spec.speed_knobs}
        tags = {f"sweeper.{name}": value for name, value in tags.items()}
        # The plan may make another trial the baseline after this run was named.
        tags["mlflow.runName"] = run_name
        tags["mlflow.parentRunId"] = self._runs[""]  # a deleted parent has been made anew
        self._log(run, metrics, params, tags)
        self._epochs_logged[key] = len(trial.curve)
        status = "FAILED" if trial.has_failed else "FINISHED"
        if trial.status in ("running", "paused", "stopped"):
            may_go_on = state.phase == "running" and trial.status != "stopped"
            status = "RUNNING" if may_go_on else "KILLED"
        self._set_status(run, status, trial.updated_at)

    def _update_parent(self, run: str, state: SweepState) -> None:
        spec, pick = state.spec, default_pick(state)
        text = description(self._folder, state)
        if self._has_changed("", (text, state.phase)):
            figures = {"epoch_time_s": pick.epoch_time_s} if pick else {}
            if pick and spec.has_metric:
                figures[spec.metric_name] = stated_metric(state, pick)
                figures["measured_metric"] = pick.metric
            metrics = [
                _metric(name, value, state.updated_at, len(state.trials))
                for name, value in figures.items()
            ]
            params = {f"space.{name}": str(domain) for name, domain in spec.space.domains.items()}
            params |= {"seed": str(spec.seed), "sampler": spec.sampler}
            if pick:  # a parameter cannot be changed, and until now the plan may cut the epochs
                params["epochs"] = str(state.epochs)
            tags = description_tags(text, self._client.get_run(run).data.tags) | {
                "sweeper.state": state.phase,
                "sweeper.fidelity": describe_fidelity(state),
                "sweeper.data": str(spec.data.path or spec.data_name),
                "sweeper.hardware": state.hardware.slot_description,
            }
            self._log(run, metrics, params, tags)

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

    def _log(
        self, run: str, metrics: list[Metric], params: Mapping[str, str], tags: Mapping[str, str]
    ) -> None:
        for start in range(0, len(metrics), _BATCH_METRICS):
            self._client.log_batch(run, metrics[start : start + _BATCH_METRICS])
        if self._has_changed(f"{run} labels", (params, tags)):
            self._client.log_batch(
                run,
                params=[Param(_safe_name(name), value[:6000]) for name, value in params.items()],
                tags=[RunTag(name, value) for name, value in tags.items()],
            )

    def _set_status(self, run: str, status: str, at: float) -> None:
        if self._has_changed(f"{run} status", status):
            if status == "RUNNING":
                self._client.update_run(run, status)
            else:
                self._client.set_terminated(run, status, int(at * 1000))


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


def _metric(name: str, value: float, at: float, step: int) -> Metric:
    return Metric(_safe_name(name), float(value), int(at * 1000), step)


def _safe_name(name: str) -> str:
    """A name that MLflow takes: it refuses one such as `mAP@0.5`."""
    return re.sub(r"[^\w.\- ]|\.{2,}", "_", name)[:250]
