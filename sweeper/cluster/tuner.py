"""Ray Tune as a runner of jobs: one Tune trial is one job. Import this once Ray has started."""

import itertools
import traceback
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from sweeper.base.errors import SweeperError
from sweeper.cluster.actor import JobActor
from sweeper.cluster.dispatch import RayDispatch
from sweeper.cluster.environment import environment, first_sentence
from sweeper.cluster.file_transfer import Route
from sweeper.cluster.source import JobSource
from sweeper.state.hardware import Hardware
from sweeper.worker.job import MESSAGES, ChildExited, ChildStarted

_MOST_FAILURES = 3  # in a row, with no job done in between


def run_jobs(
    source: JobSource, hardware: Hardware, scratch: Path, route: Route | None = None
) -> None:
    """Runs the source's jobs on Ray until it says that it is over.

    Tune keeps nothing that matters, so when it fails a new Tuner simply goes on.
    """
    dispatch, failed_after = RayDispatch(source, hardware, route), list[int]()
    slots = sum(len(node.slots) for node in hardware.by_name.values())
    for attempt in itertools.count():
        try:
            with environment({"TUNE_MAX_PENDING_TRIALS_PG": str(2 * slots)}):
                _tuner(dispatch, scratch / f"tune-{attempt}").fit()
            cause = "Ray Tune ended early"
        except Exception as error:  # it lets Ray's errors through as they come
            traceback.print_exc()
            cause = f"Ray Tune failed ({first_sentence(error)})"
        if source.is_over():
            return
        dispatch.release_all(cause)
        failed_after.append(dispatch.jobs_done)
        if failed_after.count(dispatch.jobs_done) == _MOST_FAILURES:
            raise SweeperError(
                f"{cause}, {_MOST_FAILURES} times in a row; the sweep's logs/ray.log says more. "
                "Nothing is lost: `sweeper resume` tries again."
            )


def _tuner(dispatch: RayDispatch, folder: Path) -> tune.Tuner:
    return tune.Tuner(
        tune.with_resources(JobActor, lambda config: config["assignment"].resources()),
        tune_config=tune.TuneConfig(
            search_alg=_JobSearcher(dispatch),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: "jobs",  # nothing is kept there
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(folder),
            stop=_Stopper(dispatch),
            callbacks=[_Receiver(dispatch)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )


class _JobSearcher(Searcher):
    """Hands out a job only when its slots are free, so each decision uses every result so far."""

    def __init__(self, dispatch: RayDispatch) -> None:
        super().__init__()
        self._dispatch = dispatch

    def suggest(self, trial_id: str) -> Any:
        if self._dispatch.is_over():
            return Searcher.FINISHED
        assignment = self._dispatch.assign(trial_id)
        return {"assignment": assignment} if assignment else None

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        self._dispatch.release(trial_id, error)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()  # the journal is the record


class _Receiver(tune.Callback):
    """Passes each actor's reports on, and ends jobs that are no longer wanted."""

    def __init__(self, dispatch: RayDispatch) -> None:
        self._dispatch = dispatch

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if fault := result["node_fault"]:
            self._dispatch.give_up_node_of(trial.trial_id, fault)
        for line in filter(None, result["reports"].split("\n")):
            report = MESSAGES.validate_json(line)
            assert not isinstance(report, ChildStarted | ChildExited)
            self._dispatch.receive(trial.trial_id, report)
        if (job := self._dispatch.must_end(trial.trial_id)) is not None:
            # Not by stopping the Tune trial, which would free its slots before the job clears up.
            actor: Any = trial.temporary_state.ray_actor
            actor.end_job.remote(job)


class _Stopper(tune.Stopper):
    """Ends idle Tune trials whose slots are needed, and all of them once the sweep is over."""

    def __init__(self, dispatch: RayDispatch) -> None:
        self._dispatch = dispatch

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self._dispatch.must_leave(trial_id)

    def stop_all(self) -> bool:
        return self._dispatch.is_over()
