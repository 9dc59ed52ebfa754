"""Training one config, in the same supervised child as a sweep's trials."""

import statistics
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

from sweeper.base.errors import SweeperError
from sweeper.base.files import write_file
from sweeper.base.record import updated
from sweeper.base.text import counted
from sweeper.config.config_file import Config, Measured, format_config
from sweeper.config.ranks import describe_step, ranks_of, step_facts
from sweeper.config.secrets import holds_secrets
from sweeper.config.spec import DEMO_NOTICE
from sweeper.standalone.lone_jobs import JobResult, LoneJobs, lone_jobs
from sweeper.state.events import Epoch
from sweeper.state.trial import mean_metrics
from sweeper.store.training_folder import TrainingFolder, default_training_folder
from sweeper.system.processes import stop_requests
from sweeper.tools.train.document import InSweepDocument, StepDocument, TrainingDocument
from sweeper.tools.train.setup import TrainSetup, set_up_training
from sweeper.training.inference.decoding import decoding_of
from sweeper.worker.job import Progress, describe_activity
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.lossy import describe_lossy
from sweeper.workload.observer import Observer
from sweeper.workload.request import TrainRequest
from sweeper.workload.runner import Runner


@dataclass(frozen=True)
class SweepResult:
    """What the sweep behind a config measured, to set beside a training's own result."""

    measured: Measured
    data_fraction: float  # of the training set, that the trial trained on
    is_same_data: bool  # as this training's

    def as_json(self, has_metric: bool) -> InSweepDocument:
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
    """What one `sweeper train` did, whether it finished or was stopped."""

    config: Config
    metric_name: str
    has_metric: bool
    folder: TrainingFolder
    seeds: tuple[int, ...]  # several where a trial's confirming runs are repeated
    curves: list[list[Epoch]]
    hardware: str
    peak_ram_bytes: int | None
    train_share: float
    in_sweep: SweepResult | None  # None for a config that no sweep measured
    predicts_on: str | None = None  # "image" or "video", if `sweeper predict` can use the model

    @property
    def is_finished(self) -> bool:
        return sum(map(len, self.curves)) == self.config.epochs * len(self.seeds)

    def as_json(self) -> TrainingDocument:
        epochs = [epoch for curve in self.curves for epoch in curve]
        steady = [epoch for epoch in epochs if epoch.is_steady]
        times_s = [epoch.train_time_s / self.train_share for epoch in steady or epochs]
        last = [curve[-1] for curve in self.curves if self.is_finished]
        command, has_metric = self.config.command, self.has_metric
        metrics = [(epoch.score or epoch).metric for epoch in last if has_metric]
        return {
            "state": "finished" if self.is_finished else "stopped",
            "task": self.config.task,
            "demo_data": self.config.is_demo,
            "knobs": self.config.knobs,
            **cast(StepDocument, step_facts(self.config.knobs)),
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
    """Train a config. After an interruption, the same call goes on from the last whole epoch."""
    setup = set_up_training(request, observer)
    runner, config, hardware = setup.runner, setup.config, setup.hardware
    asked = request.workload
    folder = default_training_folder(Path(asked.task), setup.identity)
    folder = TrainingFolder(asked.out) if asked.out else folder
    with folder.claimed(setup.identity), stop_requests() as stop:
        _announce(setup, folder, observer)
        if holds_secrets(config.command):  # trainers often save their arguments
            folder.path.chmod(0o700)
        write_file(folder.config, format_config(config))
        with (
            runner.guarding_files(observer, puts_back=False),
            lone_jobs(runner, config, hardware, asked.limits, observer) as jobs,
        ):
            training = _train(setup, folder, jobs, stop, observer)
        if training.is_finished:
            folder.finish({**training.as_json(), **_for_inference(runner)})
        return training


def _for_inference(runner: Runner) -> dict[str, object]:
    """What `predict` and `export` need to know of the data, so that they can do without it."""
    facts: dict[str, object] = {"classes": list(runner.summary.classes)}
    return facts | asdict(decoding_of(runner.data)) if isinstance(runner, LoopRunner) else facts


def _announce(setup: TrainSetup, folder: TrainingFolder, observer: Observer) -> None:
    runner, config = setup.runner, setup.config
    place = setup.hardware.describe_ranks(ranks_of(config.knobs))
    notes = (
        DEMO_NOTICE if config.is_demo else None,
        *runner.summary.problems,
        f"Training {counted(config.epochs, 'epoch')} on {place}, in {folder.path}",
        describe_step(config.knobs),
        None if config.command else describe_lossy(config.knobs),
    )
    for note in filter(None, notes):
        observer.note(note)
    if notice := runner.ready_cache([config.knobs], setup.cache, len(setup.hardware.slots[0])):
        observer.note(notice)


def _train(
    setup: TrainSetup,
    folder: TrainingFolder,
    jobs: LoneJobs,
    stop: threading.Event,
    observer: Observer,
) -> Training:
    """One job for each seed. The weights that are saved are the first's."""
    runner, config, repeats = setup.runner, setup.config, setup.repeats
    seeds = (repeats.seeds if repeats else ()) or (config.seed,)
    data, share = jobs.data, 1.0
    if repeats:
        data = runner.part_of_data(data, repeats.portions, config.split_seed, jobs.job.scratch)
        share = runner.share_of(repeats.portions, config.split_seed)

    def describe(progress: Progress, done: int) -> str:
        doing = describe_activity(progress) or f"{progress.share or 0:.0%}"
        return f"epoch {min(done + 1, config.epochs)}/{config.epochs}: {doing}"

    results: list[JobResult] = []
    for run, seed in enumerate(seeds):
        if len(seeds) > 1:
            observer.note(f"Confirming run {run + 1} of {len(seeds)}, with seed {seed}")
        if folder.checkpoint(run).exists():
            observer.note("Going on from the last finished epoch.")
        job = updated(
            jobs.job,
            run=runner.command_run(data, folder.outputs(run).absolute(), share, uses_hook=False),
            data_index=data.index,
            wants_score=bool(repeats and repeats.seeds),
            score_index=data.confirming_index,
            weights=setup.weights,
            seed=seed,
            checkpoint=folder.checkpoint(run),
            save_weights_to=None if run else folder.weights,
            threads=setup.threads,
            log=folder.log,
        )
        results.append(result := jobs.run(job, describe, stop.is_set))
        if result.ended.outcome == "interrupted":
            break
        if result.ended.outcome != "done":
            raise SweeperError(
                f"training ended as {result.failure}. See {folder.log}; "
                "the same command goes on from the last checkpoint."
            )
    return Training(
        config=config,
        metric_name=runner.task.metric_name,
        has_metric=runner.task.goal != "none",
        folder=folder,
        seeds=seeds,
        curves=[result.curve for result in results],
        hardware=setup.hardware.slot_description,
        peak_ram_bytes=max(result.ended.usage.peak_ram_bytes or 0 for result in results) or None,
        train_share=share,
        in_sweep=_sweep_result(runner, config),
        predicts_on=_predicts_on(runner, config),
    )


def _predicts_on(runner: Runner, config: Config) -> str | None:
    if not isinstance(runner, LoopRunner):
        return None
    predictor = runner.task.predictor(config.knobs, runner.summary.classes)
    return predictor.takes if predictor else None


def _sweep_result(runner: Runner, config: Config) -> SweepResult | None:
    if (measured := config.measured) is None:
        return None
    if measured.data_fingerprint != runner.summary.fingerprint:
        return SweepResult(measured, measured.portions.train, is_same_data=False)
    share = runner.share_of(measured.portions, config.split_seed)
    return SweepResult(measured, share, is_same_data=True)
