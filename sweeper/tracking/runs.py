"""A sweep's runs in MLflow, and sending them only what they lack.

Runs are found by their tags, so updating twice, or after a kill, makes nothing twice.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from sweeper.config.knobs import format_value
from sweeper.config.spec import SweepSpec
from sweeper.tracking.user_edits import has_additions

PARENT_TAG = "mlflow.parentRunId"
_SOURCE_TAG, _SOURCE = "mlflow.source.name", "sweeper"
_BATCH_METRICS = 800  # MLflow takes 1000 metrics a call, but 100 parameters and 100 tags
_BATCH_LABELS = 100
_LONGEST_PARAM = 6000


class MirroredRun:
    """One run, with what MLflow holds of it."""

    def __init__(self, client: MlflowClient, run: Run) -> None:
        self._client, self.id, self._status = client, str(run.info.run_id), run.info.status
        self.tags: dict[str, str] = dict(run.data.tags)
        self.metrics: dict[str, float] = dict(run.data.metrics)
        self._params, self._stamp_ms = set(run.data.params), 0

    def read_tags(self) -> dict[str, str]:
        """The tags as they are now, since the user may be editing them."""
        self.tags = dict(self._client.get_run(self.id).data.tags)
        return self.tags

    def log_points(self, points: Iterable[tuple[str, float, int]], at: float) -> None:
        """Add points, each a name, a value and a step, to the run's curves."""
        stamp_ms = int(at * 1000)
        metrics = [Metric(safe_name(name), float(y), stamp_ms, step) for name, y, step in points]
        for start in range(0, len(metrics), _BATCH_METRICS):
            self._client.log_batch(self.id, metrics[start : start + _BATCH_METRICS])
        self.metrics |= {metric.key: metric.value for metric in metrics}

    def set_figures(self, figures: Mapping[str, float | None], step: int, at: float) -> None:
        """Make these the values that MLflow shows. It cannot delete one, so None becomes NaN."""
        changed = []
        for name, value in figures.items():
            shown = self.metrics.get(safe_name(name), math.nan)
            if shown != value and not (value is None and math.isnan(shown)):
                changed.append((name, math.nan if value is None else value, step))
        # Of two values with one step and time, MLflow shows the larger and not the newer.
        self._stamp_ms = max(self._stamp_ms, int(max(at, time.time()) * 1000)) + 2
        self.log_points(changed, self._stamp_ms / 1000)

    def set_labels(self, params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        """Set tags, and those parameters that are new: MLflow refuses to change one."""
        new_params = [
            Param(safe_name(name), value[:_LONGEST_PARAM])
            for name, value in params.items()
            if safe_name(name) not in self._params
        ]
        new_tags = [
            RunTag(name, text) for name, text in tags.items() if self.tags.get(name) != text
        ]
        for start in range(0, max(len(new_params), len(new_tags)), _BATCH_LABELS):
            part = slice(start, start + _BATCH_LABELS)
            self._client.log_batch(self.id, params=new_params[part], tags=new_tags[part])
        self._params |= {param.key for param in new_params}
        self.tags |= tags

    def set_status(self, status: str, at: float) -> None:
        """Set the status, and the end time unless it is RUNNING."""
        if status == self._status:
            return
        if status == "RUNNING":
            self._client.update_run(self.id, status)
        else:
            self._client.set_terminated(self.id, status, int(at * 1000))
        self._status = status


class SweepRuns:
    """The runs of one sweep, by trial number. None stands for the sweep's own."""

    def __init__(self, client: MlflowClient, experiment: str, spec: SweepSpec) -> None:
        self._client, self._experiment, self._spec = client, experiment, spec
        self._runs: dict[int | None, MirroredRun] = {}
        # A request that timed out may have made its run after all. The one in use has more tags.
        for run in sorted(self._search(), key=lambda it: -len(it.data.tags)):
            tag = run.data.tags.get("sweeper.trial")
            if (number := int(tag) if tag else None) not in self._runs:
                self._runs[number] = MirroredRun(client, run)
            elif not has_additions(run.data.tags):
                client.delete_run(run.info.run_id)

    def get(self, number: int | None) -> MirroredRun | None:
        return self._runs.get(number)

    def get_or_create(self, number: int | None, name: str, started_at: float) -> MirroredRun:
        if number not in self._runs:
            tags = {
                "sweeper.sweep": self._spec.id,
                "sweeper.demo_data": format_value(self._spec.is_demo),
                _SOURCE_TAG: _SOURCE,
            }
            if number is not None:
                tags |= {"sweeper.trial": str(number), PARENT_TAG: self._runs[None].id}
            run = self._client.create_run(self._experiment, int(started_at * 1000), tags, name)
            self._runs[number] = MirroredRun(self._client, run)
        return self._runs[number]

    def delete(self, number: int) -> None:
        """Move a trial's run to MLflow's deleted runs."""
        self._client.delete_run(self._runs.pop(number).id)

    def _search(self) -> Iterator[Run]:
        """The runs that we made. The user may give the sweep's tag to others, to list them too."""
        query, token = f"tags.`sweeper.sweep` = '{self._spec.id}'", None
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            yield from (run for run in page if run.data.tags.get(_SOURCE_TAG) == _SOURCE)
            if not (token := page.token):
                return


def safe_name(name: str) -> str:
    """A name that MLflow takes: it refuses one such as `mAP@0.5`."""
    return re.sub(r"[^\w.\- ]|\.{2,}", "_", name)[:250]
