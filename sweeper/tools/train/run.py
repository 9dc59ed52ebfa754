"""Training one config, in the same supervised child as a sweep's trials."""

import statistics
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.base.errors import SweeperError
from sweeper.base.files import scratch_folder, write_file
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.config.config_file import Config, Measured, format_config
from sweeper.config.ranks import describe_step, ranks_of, step_facts
from sweeper.config.secrets import holds_secrets
from sweeper.config.spec import DEMO_NOTICE, Limits
from sweeper.data.subset import search_part
from sweeper.standalone.lone_job import lone_job
from sweeper.state.events import Epoch, EpochFinished, JobEnded
from sweeper.state.trial import mean_metrics
from sweeper.system.signals import stop_requests
from sweeper.tools.train.folder import TrainingFolder, default_training_folder
from sweeper.tools.train.setup import TrainSetup, set_up_training
from sweeper.worker.job import Job, Progress, Remark, describe_activity
from sweeper.worker.launcher import Launcher
from sweeper.worker.supervisor import Supervisor
from sweeper.workload.cache import ready_cache
from sweeper.workload.command_settings import guarding_files
from sweeper.workload.data import save_parts
from sweeper.workload.observer import Observer
from sweeper.workload.request import TrainRequest


@dataclass(frozen=True)
class SweepResult:
    """What the sweep behind a config measured, to set beside a training's own result."""

    measured: Measured
    data_fraction: float  # of the training set, that the trial trained on
    is_same_data: bool  # as this training's

    def as_json(self, has_metric: bool) -> dict[str, Any]:
        measured, higher = self.measured, self.measured.higher_fidelity
        return {
            "trial": measured.trial,
            "metric": measured.metric if has_metric else None,
            "epochs": measured.epochs,
            "data_fraction": self.data_fraction,
            "epoch_time_s": measured.epoch_time_s,
            "epoch_time_estimated": measured.epoch_time_estimated,
            "same_data": self.is_same_data,
            "higher_fidelity": higher.model_dump() if higher else None,
        }


@dataclass(frozen=True)
class Training:
    config: Config
    metric_name: str
    folder: TrainingFolder
    seeds: tuple[int, ...]  # several where a trial's confirming runs are repeated
    curves: list[list[Epoch]]
    hardware: str
    peak_ram_bytes: int | None
    train_share: float
    in_sweep: SweepResult | None  # None for a config that no sweep measured

    @property
    def is_finished(self) -> bool:
        return sum(map(len, self.curves)) == self.config.epochs * len(self.seeds)

    def as_json(self) -> dict[str, Any]:
        epochs = [epoch for curve in self.curves for epoch in curve]
        steady = [epoch for epoch in epochs if epoch.is_steady]
        times_s = [epoch.train_time_s / self.train_share for epoch in steady or epochs]
        last = [curve[-1] for curve in self.curves if self.is_finished]
        command = self.config.command
        has_metric = command is None or command.goal != "none"
        metrics = [(epoch.score or epoch).metric for epoch in last if has_metric]
        return {
            "state": "finished" if self.is_finished else "stopped",
            "task": self.config.task,
            "demo_data": self.config.is_demo,
            "knobs": self.config.knobs,
            **step_facts(self.config.knobs),
            "seed": self.seeds[0],
            "seeds": list(self.seeds),
            "epochs": len(self.curves[0]),
            "data_fraction": self.train_share,
            "metric_name": self.metric_name,
            "metric": statistics.fmean(metrics) if metrics else None,
            "other_metrics": mean_metrics([epoch.score or epoch for epoch in last]),
            "metric_by_seed": metrics,
            "epoch_time_s": statistics.median(times_s) if times_s else None,
            "epoch_time_estimated": not steady or self.train_share < 1,
            "val_time_s": statistics.median(it.val_time_s for it in steady or epochs)
            if epochs
            else None,
            "cache_fill_s": sum(epoch.cache_fill_s for epoch in epochs),
            "compile_s": sum(epoch.compile_s for epoch in epochs),
            "peak_ram_bytes": self.peak_ram_bytes,
            "hardware": self.hardware,
            "curve": [it.metric if it.is_scored and has_metric else None for it in self.curves[0]],
            "in_sweep": self.in_sweep.as_json(has_metric) if self.in_sweep else None,
            "folder": str(self.folder.path),
            "weights_path": str(self.folder.weights) if self.is_finished and not command else None,
        }


def train_config(request: TrainRequest, observer: Observer) -> Training:
    """Run again after an interruption, this goes on from the last finished epoch."""
    setup = set_up_training(request, observer)
    config, place = setup.config, setup.hardware.describe_ranks(ranks_of(setup.config.knobs))
    folder = default_training_folder(request.config, setup.identity)
    folder = TrainingFolder(request.out) if request.out else folder
    with folder.claimed(setup.identity), stop_requests() as stop, scratch_folder() as scratch:
        for note in [DEMO_NOTICE] * config.is_demo + list(setup.data.problems):
            observer.note(note)
        observer.note(f"Training {counted(config.epochs, 'epoch')} on {place}, in {folder.path}")
        if step := describe_step(config.knobs):
            observer.note(step)
        cores = len(setup.hardware.slots[0])
        if notice := ready_cache(setup.task, setup.data, [config.knobs], setup.cache, cores):
            observer.note(notice)
        if holds_secrets(config.command):  # trainers often save their arguments
            folder.path.chmod(0o700)
        write_file(folder.config, format_config(config))
        with guarding_files(config.command, observer, puts_back=False):
            job = _job(setup, folder, request.limits, scratch)
            training = _train(setup, folder, job, stop, observer)
        if training.is_finished:
            folder.finish(training.as_json() | {"classes": setup.data.classes})
        return training


def _train(
    setup: TrainSetup, folder: TrainingFolder, job: Job, stop: threading.Event, observer: Observer
) -> Training:
    """The weights that are saved are the first seed's."""
    config, repeats, share = setup.config, setup.repeats, 1.0
    seeds = (repeats.seeds if repeats else ()) or (config.seed,)
    if repeats:
        search, confirming = save_parts(
            setup.data, repeats.portions, config.split_seed, job.scratch
        )
        job = updated(job, data_index=search, score_index=confirming if repeats.seeds else None)
        share = _trial_share(setup, repeats)
        job = _with_run(
            job, data_fraction=share, **({"data_dir": search} if search.is_dir() else {})
        )
    curves, peaks = [], []
    launcher = Launcher(runs_commands=job.run is not None)
    try:
        for run, seed in enumerate(seeds):
            if len(seeds) > 1:
                observer.note(f"Confirming run {run + 1} of {len(seeds)}, with seed {seed}")
            own: dict[str, object] = {"seed": seed, "checkpoint": folder.checkpoint(run)}
            own |= {"save_weights_to": None} if run else {}
            one = _with_run(job.model_copy(update=own), trial_dir=folder.outputs(run).absolute())
            curve, ended = _supervise(one, launcher, stop, observer)
            curves.append(curve)
            peaks.append(ended.usage.peak_ram_bytes or 0)
            if ended.outcome == "interrupted":
                break
            if ended.outcome != "done":
                raise SweeperError(
                    f"training ended as {ended.outcome}: {ended.cause}. See {folder.log}; "
                    "the same command goes on from the last checkpoint."
                )
    finally:
        launcher.close()
    place, name = setup.hardware.slot_description, setup.task.metric_name
    peak_bytes, in_sweep = max(peaks) or None, _sweep_result(setup)
    return Training(config, name, folder, seeds, curves, place, peak_bytes, share, in_sweep)


def _trial_share(setup: TrainSetup, measured: Measured) -> float:
    """The share of the training set that the trial saw. Each class's part is rounded up."""
    part = search_part(setup.data, measured.portions, setup.config.split_seed)
    return len(part.train) / len(setup.data.train) if part.train else measured.portions.train


def _sweep_result(setup: TrainSetup) -> SweepResult | None:
    if (measured := setup.config.measured) is None:
        return None
    is_same_data = measured.data_fingerprint == setup.data.fingerprint()
    share = _trial_share(setup, measured) if is_same_data else measured.portions.train
    return SweepResult(measured, share, is_same_data)


def _with_run(job: Job, **changes: object) -> Job:
    return updated(job, run=job.run and job.run.model_copy(update=changes))


def _job(setup: TrainSetup, folder: TrainingFolder, limits: Limits, scratch: Path) -> Job:
    job = lone_job(setup.config, setup.data, setup.hardware, setup.cache, limits, scratch)
    own = {"weights": setup.weights, "threads": setup.threads, "log": folder.log}
    return job.model_copy(update=own | {"save_weights_to": folder.weights})


def _supervise(
    job: Job, launcher: Launcher, stop: threading.Event, observer: Observer
) -> tuple[list[Epoch], JobEnded]:
    curve: list[Epoch] = []
    if job.checkpoint.exists():
        observer.note("Going on from the last finished epoch.")
    supervisor = Supervisor(job, launcher)
    while True:
        if stop.is_set():
            supervisor.stop()
        for report in supervisor.reports(timeout_s=0.2):
            if isinstance(report, EpochFinished):
                curve.append(report.epoch)
                observer.epoch_trained(report.epoch, job.epochs)
            elif isinstance(report, Progress):
                doing = describe_activity(report) or f"{report.share or 0:.0%}"
                observer.working(f"epoch {len(curve) + 1}/{job.epochs}: {doing}")
            elif isinstance(report, Remark):
                observer.note(report.text)
            elif isinstance(report, JobEnded):
                return curve, report
