"""Training one config, in the same supervised child as a sweep's trials."""

import hashlib
import itertools
import json
import statistics
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeper.core.config import Config, format_config, open_config, parse_config
from sweeper.core.errors import BadInputError, SweeperError
from sweeper.core.events import Epoch, EpochFinished, JobEnded
from sweeper.core.files import remove_partial_files, scratch_folder, write_file
from sweeper.core.spec import DEMO_NOTICE, Hardware
from sweeper.core.text import counted
from sweeper.data.index import DataIndex
from sweeper.monitor.cores import usable_cores
from sweeper.store.lock import LockHeldError, hold_lock
from sweeper.sweep.data import read_data, save_for_jobs
from sweeper.sweep.hardware import find_hardware, ram_share_bytes
from sweeper.sweep.observer import Observer
from sweeper.sweep.request import TrainRequest
from sweeper.sweep.signals import stop_requests
from sweeper.sweep.space import Settler, default_values
from sweeper.sweep.weights import gather_weights
from sweeper.training.registry import absolute_reference, load_task
from sweeper.training.task import AnyTask
from sweeper.trial.job import Job
from sweeper.trial.launcher import Launcher
from sweeper.trial.supervisor import Supervisor

_DOWNLOAD_S = 3600.0
_RESULT_FORMAT = 1


@dataclass(frozen=True)
class Training:
    config: Config
    metric_name: str
    folder: Path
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
            "folder": str(self.folder),
            "weights_path": str(self.folder / "weights.pt") if self.is_finished else None,
        }


def train_config(request: TrainRequest, observer: Observer) -> Training:
    """Run again after an interruption, this goes on from the last finished epoch."""
    task, config = _read_config(request)
    data = read_data(task, config.data, config.split_seed, observer.reading_data)
    hardware = _one_slot(request.gpus, config, observer)
    config = _completed(task, config, data, hardware, observer)
    weights, sha256 = _starting_weights(task, config, data)
    if request.as_trial:
        _refuse_if_not_repeatable(config, data, sha256, hardware, observer)

    identity = _identity(config, data, sha256)
    folder = request.out or _default_folder(request.config, identity)
    _claim(folder, identity)
    for note in [DEMO_NOTICE] * (config.data is None) + [f"Data: {it}" for it in data.problems]:
        observer.note(note)
    observer.note(
        f"Training {counted(config.epochs, 'epoch')} on {hardware.slot_description}, in {folder}"
    )
    try:
        with hold_lock(folder / ".lock"), stop_requests() as stop, scratch_folder() as scratch:
            write_file(folder / "config.yaml", format_config(config))
            job = Job(
                id=0,
                kind="train",
                task=config.task,
                data_index=save_for_jobs(data, scratch),
                knobs=config.knobs,
                weights=weights,
                epochs=config.epochs,
                seed=config.seed,
                checkpoint=folder.absolute() / "checkpoint.pt",
                save_weights_to=folder.absolute() / "weights.pt",
                device=hardware.device,
                device_name=hardware.device_name,
                gpu=hardware.gpus[0] if hardware.gpus else None,
                cores=hardware.slots[0],
                # On a CPU the number of threads decides the order of sums, and so the weights.
                threads=(config.cores if request.as_trial else None) or len(hardware.slots[0]),
                limits=request.limits,
                ram_share_bytes=ram_share_bytes(slots=1),
                log=folder.absolute() / "train.log",
                scratch=scratch,
            )
            curve, ended = _supervise(job, stop, observer)
            remove_partial_files(folder)
            if ended.outcome not in ("done", "interrupted"):
                raise SweeperError(
                    f"training ended as {ended.outcome}: {ended.cause}. See {job.log}; "
                    "the same command goes on from the last finished epoch."
                )
            training = Training(
                config,
                task.metric_name,
                folder,
                curve,
                hardware.slot_description,
                ended.usage.peak_ram_bytes,
            )
            if training.is_finished:
                result = {"format": _RESULT_FORMAT, **training.as_json(), "classes": data.classes}
                write_file(folder / "result.json", json.dumps(result, indent=2))
                job.checkpoint.unlink(missing_ok=True)
            return training
    except LockHeldError:
        raise BadInputError(f"another process is training in {folder}.") from None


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


def _read_config(request: TrainRequest) -> tuple[AnyTask, Config]:
    if request.config.is_dir():
        path = request.config / "recommended.yaml"
        if not path.exists():
            raise BadInputError(f"{request.config} is a folder without a recommended.yaml.")
    else:
        path = request.config
    file = open_config(path)
    reference = absolute_reference(file.entries["task"].parse(str), path.parent)
    task = load_task(reference)
    config = parse_config(file, reference, task.all_knobs)
    changes = {"epochs": request.epochs, "seed": request.seed, "cores": request.cores}
    changes = {name: value for name, value in changes.items() if value is not None}
    if request.as_trial and changes:
        raise BadInputError(f"--as-trial repeats the trial exactly. Leave out --{min(changes)}.")
    paths = {"data": request.data or config.data, "weights": request.weights or config.weights}
    resolved = {name: path.resolve() for name, path in paths.items() if path}
    return task, config.model_copy(update={**changes, **resolved})


def _one_slot(gpus: int | None, config: Config, observer: Observer) -> Hardware:
    if gpus and gpus > 1:
        raise BadInputError("`sweeper train` uses one GPU. Pass --gpus 1, or 0 for the CPU.")
    found, cores = find_hardware(gpus), usable_cores()
    if config.cores and config.cores > len(cores):
        observer.note(f"The config asks for {config.cores} cores; there are {len(cores)} here.")
    slot = tuple(cores[: config.cores])
    return found.model_copy(update={"gpus": found.gpus[:1], "slots": (slot,)})


def _completed(
    task: AnyTask, config: Config, data: DataIndex[Any], hardware: Hardware, observer: Observer
) -> Config:
    """The config with every knob, as it will be trained here."""
    knobs = default_values(task, data) | config.knobs
    for name, value in knobs.items():
        task.check_value(name, value)
    settled = Settler(task, hardware.device).settle(knobs)
    if knobs["amp"] and not settled["amp"]:
        observer.note("This CPU has no native bf16, so training runs with amp=false.")
    return config.model_copy(update={"knobs": settled})


def _starting_weights(
    task: AnyTask, config: Config, data: DataIndex[Any]
) -> tuple[Path | None, str | None]:
    named = {"": config.weights} if config.weights else {}
    weights = gather_weights(task, data, [config.knobs], named, _DOWNLOAD_S)
    for backbone, origin in weights.origins.items():
        if origin.missing_because:
            raise BadInputError(
                f"no pretrained weights for {backbone}: {origin.missing_because}. "
                "Pass --weights FILE, or set `pretrained: false` in the config."
            )
        return weights.files[backbone], origin.sha256
    return None, None


def _refuse_if_not_repeatable(
    config: Config, data: DataIndex[Any], sha256: str | None, hardware: Hardware, observer: Observer
) -> None:
    measured = config.measured
    if measured is None:
        raise BadInputError("--as-trial needs a config from a sweep, with its `measured` section.")
    if measured.data_fingerprint != data.fingerprint():
        raise BadInputError("the data is not what the trial ran on. Leave out --as-trial.")
    if measured.weights_sha256 != sha256:
        raise BadInputError("the starting weights are not the trial's. Leave out --as-trial.")
    if measured.hardware != hardware.slot_description or hardware.gpus:
        observer.note(
            f"The trial ran on {measured.hardware}. Only the same CPU repeats it to the last digit."
        )


def _identity(config: Config, data: DataIndex[Any], sha256: str | None) -> str:
    """Equal for runs that can share a checkpoint."""
    facts = [config.task, config.knobs, config.epochs, config.seed, data.fingerprint(), sha256]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:8]


def _default_folder(config_path: Path, identity: str) -> Path:
    """Beside the config: the unfinished run of this training if there is one, else a new one."""
    parent = config_path if config_path.is_dir() else config_path.parent
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    folders = (parent / f"train-{identity}{suffix}" for suffix in suffixes)
    return next(folder for folder in folders if not (folder / "result.json").exists())


def _claim(folder: Path, identity: str) -> None:
    marker = folder / ".training"
    if (folder / "result.json").exists():
        raise BadInputError(f"{folder} already holds a finished training. Pass another --out.")
    if marker.exists() and marker.read_text() != identity:
        raise BadInputError(
            f"{folder} holds an unfinished training with other knobs, epochs, seed or data. "
            "Pass another --out."
        )
    try:
        if not marker.exists() and folder.exists() and any(folder.iterdir()):
            raise BadInputError(f"{folder} is not empty. Pass an --out that is new or empty.")
        folder.mkdir(parents=True, exist_ok=True)
        write_file(marker, identity)
    except OSError as error:
        raise BadInputError(f"cannot write to {folder}: {error.strerror}. Pass --out.") from None
