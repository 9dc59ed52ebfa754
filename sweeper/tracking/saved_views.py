"""Views of the table of runs, which MLflow keeps as tags of the experiment and lists by name."""

import json

from mlflow import MlflowClient

from sweeper.state.sweep import SweepState
from sweeper.tracking.runs import safe_name
from sweeper.tracking.sync import SWEEPS_VIEW

_TAG_PREFIX = "mlflow.sharedViewState."


def save_views(
    client: MlflowClient, experiment: str, run_id: str, name: str, state: SweepState
) -> None:
    """Add a view of the sweep's scores, under its run's id, and one of all sweeps' picks."""
    views = {run_id: (f"{name}: scored trials", _scores_view(state))}
    views[SWEEPS_VIEW] = "Sweeps and their picks", _sweeps_view(state)
    saved = client.get_experiment(experiment).tags
    for key, (title, view) in views.items():
        if _TAG_PREFIX + key not in saved:  # else the user may have changed it
            created_ms = int(state.created_at * 1000)
            envelope = {"name": title, "createdAt": created_ms, "state": json.dumps(view)}
            client.set_experiment_tag(experiment, _TAG_PREFIX + key, json.dumps(envelope))


def _scores_view(state: SweepState) -> dict[str, object]:
    """Score against epoch time, for the trials that the report takes its front from."""
    metrics = ["score", "epoch_time_s"] if state.spec.has_metric else ["epoch_time_s"]
    scatter = {
        "uuid": "front",
        "type": "SCATTER",
        "metricSectionId": "front",
        "xaxis": {"type": "METRIC", "key": "epoch_time_s"},
        "yaxis": {"type": "METRIC", "key": metrics[0]},
    }
    section = {"uuid": "front", "name": "The front", "display": True}
    section |= {"columns": 1, "cardHeight": 250}  # what a laptop has room for
    wanted = {"sweep": state.spec.id, "status": "complete", "set_aside": "false"}
    return {
        "searchFilter": " and ".join(f"tags.sweeper.{tag} = '{it}'" for tag, it in wanted.items()),
        # Any order but the time's lists nested runs flat. This one has the front on the first page.
        "orderByKey": "tags.`sweeper.front`",
        "orderByAsc": False,
        "selectedColumns": [
            *(f"metrics.`{name}`" for name in metrics),
            *(f"params.`{safe_name(name)}`" for name in state.spec.open_knobs),
        ],
        "viewMaximized": True,
        "runsHiddenMode": "SHOW_ALL",  # else charts have ten runs
        "compareRunCharts": [scatter],
        "compareRunSections": [section],
        "isAccordionReordered": True,  # else MLflow sorts its own sections in before ours
    }


def _sweeps_view(state: SweepState) -> dict[str, object]:
    """A row for each sweep, however many trials they have."""
    return {
        "searchFilter": "tags.sweeper.state != ''",
        "selectedColumns": [
            "metrics.`corrected_score`",
            "metrics.`epoch_time_s`",
            "tags.`sweeper.fidelity`",
            *(f"tags.`{safe_name(f'pick.{name}')}`" for name in state.spec.open_knobs),
        ],
    }
