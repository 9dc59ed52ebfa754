"""Training one config, in the same supervised child as a sweep's trials."""

import statistics
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.core.config import Config, format_config
from sweeper.core.errors import SweeperError
from sweeper.core.events import Epoch, EpochFinished, JobEnded
from sweeper.core.files import scratch_folder, write_file
from sweeper.core.spec import DEMO_NOTICE, Limits
from sweeper.core.text import counted
from sweeper.store.training_folder import TrainingFolder, default_training_folder
from sweeper.sweep.data import save_for_jobs
from sweeper.sweep.hardware import ram_share_bytes
from sweeper.sweep.observer import Observer
from sweeper.sweep.request import TrainRequest
from sweeper.sweep.signals import stop_requests
from sweeper.sweep.train_setup import TrainSetup, set_up_training
from sweeper.trial.job import Job
from sweeper.trial.launcher import Launcher
from sweeper.trial.supervisor import Supervisor


@dataclass(frozen=True)
class Training:
    config: Config
    metric_name: str
    folder: TrainingFolder
    curve: list[Epoch]
    hardware: str
    peak_ram_bytes: int | None

    @property
    def is_finished(self) -> bool:
        return len(self.curve) == self.config.epochs

    def as_json(self) -> dict[str, Any]:
        steady = [epoch for epoch in self.curve if epoch.is_steady]
        times_s = [epoch.train_time_s for epoch in steady or self.curve]
        return {
            "state": "finished" if self.is_finished else "stopped",
            "task": self.config.task,
            "demo_data": self.config.data is None,
            "knobs": self.config.knobs,
            "seed": self.config.seed,
            "epochs": len(self.curve),
            "metric_name": self.metric_name,
            "metric": self.curve[-1].metric if self.is_finished else None,
            "epoch_time_s": statistics.median(times_s) if times_s else None,
            "epoch_time_estimated": not steady,
            "peak_ram_bytes": self.peak_ram_bytes,
            "hardware": self.hardware,
            "curve": [epoch.metric for epoch in self.curve],
            "folder": str(self.folder.path),
            "weights_path": str(self.folder.weights) if self.is_finished else None,
        }


def train_config(request: TrainRequest, observer: Observer) -> Training:
    """Run again after an interruption, this goes on from the last finished epoch."""
    setup = set_up_training(request, observer)
    config, place = setup.config, setup.hardware.slot_description
    folder = default_training_folder(request.config, setup.identity)
    folder = TrainingFolder(request.out) if request.out else folder
    with folder.claimed(setup.identity), stop_requests() as stop, scratch_folder() as scratch:
        for note in [DEMO_NOTICE] * (config.data is None) + list(setup.data.problems):
            observer.note(note)
        observer.note(f"Training {counted(config.epochs, 'epoch')} on {place}, in {folder.path}")
        write_file(folder.config, format_config(config))
        curve, ended = _supervise(_job(setup, folder, request.limits, scratch), stop, observer)
        if ended.outcome not in ("done", "interrupted"):
            raise SweeperError(
                f"training ended as {ended.outcome}: {ended.cause}. See {folder.log}; "
                "the same command goes on from the last finished epoch."
            )
        peak_ram_bytes = ended.usage.peak_ram_bytes
        training = Training(config, setup.task.metric_name, folder, curve, place, peak_ram_bytes)
        if training.is_finished:
            folder.finish(training.as_json() | {"classes": setup.data.classes})
        return training


def _job(setup: TrainSetup, folder: TrainingFolder, limits: Limits, scratch: Path) -> Job:
    config, hardware = setup.config, setup.hardware
    return Job(
        id=0,
        kind="train",
        task=config.task,
        data_index=save_for_jobs(setup.data, scratch),
        knobs=config.knobs,
        weights=setup.weights,
        epochs=config.epochs,
        seed=config.seed,
        checkpoint=folder.checkpoint,
        save_weights_to=folder.weights,
        device=hardware.device,
        device_name=hardware.device_name,
        gpu=hardware.gpus[0] if hardware.gpus else None,
        cores=hardware.slots[0],
        threads=setup.threads,
        limits=limits,
        ram_share_bytes=ram_share_bytes(slots=1),
        log=folder.log,
        scratch=scratch,
    )


def _supervise(job: Job, stop: threading.Event, observer: Observer) -> tuple[list[Epoch], JobEnded]:
    curve: list[Epoch] = []
    if job.checkpoint.exists():
        observer.note("Going on from the last finished epoch.")
    launcher = Launcher()
    try:
        supervisor = Supervisor(job, launcher)
        while True:
            if stop.is_set():
                supervisor.stop()
            for report in supervisor.reports(timeout_s=0.2):
                if isinstance(report, EpochFinished):
                    curve.append(report.epoch)
                    observer.epoch_trained(report.epoch, job.epochs)
                elif isinstance(report, JobEnded):
                    return curve, report
    finally:
        launcher.close()
