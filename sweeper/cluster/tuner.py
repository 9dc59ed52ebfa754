"""Ray Tune as a runner of jobs: one Tune trial is one job. Import this inside `local_ray`."""

from pathlib import Path
from typing import Any, Self

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from sweeper.cluster.actor import JobActor, Opaque
from sweeper.cluster.source import JobSource
from sweeper.core.events import JobEnded
from sweeper.core.spec import Hardware
from sweeper.trial.job import MESSAGES, ChildExited, ChildStarted, Job


def run_jobs(source: JobSource, hardware: Hardware, scratch: Path) -> None:
    """Returns when the source says that it is over."""
    link = _Link(source, hardware)
    resources = {"CPU": 1.0, "GPU": 1.0} if hardware.gpus else {"CPU": 1.0}
    tune.Tuner(
        tune.with_resources(JobActor, tune.PlacementGroupFactory([resources])),
        tune_config=tune.TuneConfig(
            search_alg=_JobSearcher(link),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: "jobs",  # nothing is kept there
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            stop=_Stopper(link),
            callbacks=[_Receiver(link)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()


class _Link:
    """Ties Tune's hooks to the source. Tune copies and pickles its hooks; this stays behind."""

    def __init__(self, source: JobSource, hardware: Hardware) -> None:
        self.source, self.hardware = source, hardware
        self.open_jobs: dict[str, int] = {}  # by Tune's trial id
        self.idlers: set[str] = set()
        self.ready: list[Job] = []  # taken from the source, for a slot whose idler is leaving

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _JobSearcher(Searcher):
    """Hands out a job only when a slot is free, so each decision uses every result so far."""

    def __init__(self, link: _Link) -> None:
        super().__init__()
        self._link = link

    def suggest(self, trial_id: str) -> Any:
        link = self._link
        if len(link.open_jobs) + len(link.idlers) >= len(link.hardware.slots):
            return None
        job = link.ready.pop(0) if link.ready else link.source.next_job()
        if job is None and link.source.is_over():
            return None if link.open_jobs else Searcher.FINISHED
        if job is None:
            # Tune ends an actor that has no trial, and a new one takes seconds to import torch.
            link.idlers.add(trial_id)
            return {"work": None}
        link.open_jobs[trial_id] = job.id
        return {"work": Opaque((job, link.hardware.gpus))}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        self._link.idlers.discard(trial_id)
        job = self._link.open_jobs.pop(trial_id, None)
        if job is not None and error:
            cause = "the Ray actor that supervised it died"
            self._link.source.receive(
                JobEnded(job=job, outcome="crashed", cause=cause, may_be_transient=True)
            )

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()  # the journal is the record


class _Receiver(tune.Callback):
    def __init__(self, link: _Link) -> None:
        self._link = link

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        for line in filter(None, result["reports"].split("\n")):
            report = MESSAGES.validate_json(line)
            assert not isinstance(report, ChildStarted | ChildExited)
            self._link.source.receive(report)


class _Stopper(tune.Stopper):
    def __init__(self, link: _Link) -> None:
        self._link = link

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        link = self._link
        if trial_id in link.idlers and not link.ready and (job := link.source.next_job()):
            link.ready.append(job)
        return trial_id in link.idlers and bool(link.ready)

    def stop_all(self) -> bool:
        return self._link.source.is_over()
