"""Timing each stage of an epoch alone: one sample's loading, the loader, and the model."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil
import torch

from sweeper.config.loading import LoadCost
from sweeper.state.profile import StageTimes
from sweeper.system.memory import private_bytes
from sweeper.system.processes import cpu_time_s, descendants
from sweeper.training.loader import Batch, Loader
from sweeper.training.loop import Trainer

_TELLING_SAMPLES, _MOST_SAMPLES = 12, 64
_MOSTLY_COMPUTING = 0.2  # with less of a sample's time spent on reading
_SMALLEST_BATCH = 2  # for batch norm
_ROUNDS = 4  # of batches, that a loader alone should deliver in its time


@dataclass(frozen=True)
class LoaderRun:
    """What the loader did with no model to feed. `pass_s` is scaled up to a whole epoch."""

    pass_s: float
    samples: int
    load: LoadCost
    worker_bytes: int  # without its batches
    cpu_share: float  # of the cores


def sample_costs(loader: Loader, measure_s: float, overrun: float = 1) -> tuple[Batch, LoadCost]:
    """Load the first few samples in this process. Return one of them, and their cost.

    Samples differ (a mosaic is four images), so slow ones get `overrun` times as long.
    """
    started, first = time.perf_counter(), loader.one_sample(0)
    costs: list[LoadCost] = []
    while len(costs) + 1 < _MOST_SAMPLES:
        allowed_s = measure_s * (overrun if len(costs) < _TELLING_SAMPLES else 1)
        if time.perf_counter() - started >= allowed_s:
            break
        costs.append(loader.one_sample(len(costs) + 1).cost)
    return first, sum(costs, LoadCost()) if costs else first.cost  # the first loads the decoders


def time_loader(
    trainer: Trainer,
    load: LoadCost,
    cores: int,
    measure_s: float,
    workers: int,
    pool: int | None = None,
) -> LoaderRun:
    """Time the training loader with no model to feed, given the `load` of a few samples.

    Slow samples come in smaller batches, which leaves their rate as it is and shows it sooner.
    """
    sample_s = load.total_s / load.samples
    if sample_s * workers / cores > measure_s and load.read_s < _MOSTLY_COMPUTING * load.total_s:
        workers = min(workers, cores)  # more would only take turns
    turn = max(1, workers)
    fitting = measure_s / (sample_s * math.ceil(turn / cores))  # samples for each worker
    batch_size = max(1, min(trainer.train_loader.batch_size, int(fitting / _ROUNDS)))
    loader = trainer.new_loader(
        "train", batch_size=batch_size, workers=workers, persistent_workers=False
    )
    if pool:
        loader.keep_to_first(pool)
    # No more than fit, as workers finish what they have begun before they end.
    most_rounds = max(1, int(fitting / batch_size))
    others, load = descendants(psutil.Process()), LoadCost()
    rounds, own_cpu_s = [time.perf_counter()], time.process_time()
    batches = loader.batches(epoch=1, count=most_rounds * turn)
    while len(rounds) <= most_rounds and (len(rounds) == 1 or rounds[-1] - rounds[1] < measure_s):
        load = sum((next(batches).cost for _ in range(turn)), load)
        rounds.append(time.perf_counter())
    forked = [it for it in descendants(psutil.Process()) if it not in others]
    cpu_s = cpu_time_s(forked) + time.process_time() - own_cpu_s
    cpu_share = min(1.0, cpu_s / (time.perf_counter() - rounds[0]) / cores)
    worker_bytes = int(statistics.median([private_bytes(it.pid) for it in forked] or [0]))
    steady = rounds[1:] if len(rounds) > 2 else rounds  # the first pays for starting the workers
    each_s = (steady[-1] - steady[0]) / ((len(steady) - 1) * turn * batch_size)
    pass_s = each_s * trainer.train_loader.sample_count
    return LoaderRun(pass_s, load.samples, load, worker_bytes, cpu_share)


def worker_bytes(trainer: Trainer) -> int:
    """Measure a worker's RAM where there is none. Its batch of one needs no room in /dev/shm."""
    others = descendants(psutil.Process())
    batches = trainer.new_loader("train", batch_size=1, workers=1).batches(epoch=1, count=1)
    next(batches)
    return max(private_bytes(it.pid) for it in descendants(psutil.Process()) if it not in others)


def timed_batch_size(trainer: Trainer, sample: Batch, measure_s: float) -> int:
    """The batch size to time the model at: whole on a GPU, while a CPU is as quick on a part."""
    whole = trainer.train_loader.batch_size
    if trainer.device.type != "cpu" or trainer.knobs["compile"] or whole <= 2 * _SMALLEST_BATCH:
        return whole
    step_s(trainer, sample, _SMALLEST_BATCH)  # the first is slow
    fitting = measure_s * _SMALLEST_BATCH / step_s(trainer, sample, _SMALLEST_BATCH)
    return min(whole, max(2 * _SMALLEST_BATCH, int(fitting)))


def step_s(trainer: Trainer, sample: Batch, batch_size: int) -> float:
    """Time one training step on a batch of copies of `sample`."""
    batch = trainer.augmented(trainer.transfer(sample.resized(batch_size)))
    started = time.perf_counter()
    trainer.model.train()
    trainer.train_on(batch)
    trainer.synchronize()
    trainer.beat()
    return time.perf_counter() - started


def time_training_stages(
    trainer: Trainer,
    sample: Batch,
    batch_size: int,
    load: LoadCost,
    loader_s: float,
    measure_s: float,
) -> StageTimes:
    """Time the model, the copy to the device and augmentation there, scaled up to an epoch."""
    loader = trainer.train_loader
    steps = loader.sample_count / batch_size
    batch, transfer_s = _on_device(trainer, sample.resized(batch_size), steps)
    augmented = trainer.augmented(batch)
    trainer.model.train()
    return StageTimes(
        samples=loader.sample_count,
        load=load,
        loader_s=loader_s,
        floor_s=_pass_s(trainer, steps, lambda: trainer.train_on(augmented), measure_s),
        transfer_s=transfer_s,
        device_augment_s=0.0
        if augmented.inputs is batch.inputs
        else _pass_s(trainer, steps, lambda: trainer.augmented(batch), measure_s / 4),
    )


def time_validation_stages(
    trainer: Trainer, train: StageTimes, batch_size: int, measure_s: float
) -> StageTimes:
    """Time validation's stages. Its workers are taken to share the cores as training's do."""
    loader, metric = trainer.val_loader, trainer.new_metric()
    sample, load = sample_costs(loader, measure_s / 2)
    steps = loader.sample_count / (batch_size := min(batch_size, loader.batch_size))
    batch, transfer_s = _on_device(trainer, sample.resized(batch_size), steps)
    trainer.model.eval()

    def step() -> None:
        metric.update(trainer.predict(batch), batch.targets)

    work_s = load.total_s / load.samples * loader.sample_count
    return StageTimes(
        samples=loader.sample_count,
        load=load,
        loader_s=work_s * train.loader_s / (train.sample_s * train.samples),
        floor_s=_pass_s(trainer, steps, step, measure_s / 2),
        transfer_s=transfer_s,
    )


def _on_device(trainer: Trainer, batch: Batch, steps: float) -> tuple[Batch, float]:
    """Copy a batch to the device, and time that for a pass of so many `steps`."""
    if trainer.device.type == "cpu":
        return batch, 0.0
    if trainer.knobs["pin_memory"]:
        batch = batch.map(torch.Tensor.pin_memory)
    return trainer.transfer(batch), _pass_s(trainer, steps, lambda: trainer.transfer(batch), 0.1)


def _pass_s(
    trainer: Trainer, pass_steps: float, step: Callable[[], object], measure_s: float
) -> float:
    """Scale `step`, warmed up, to a pass. The device is awaited only between ever longer runs."""
    step()
    trainer.synchronize()
    started, steps = time.perf_counter(), 0
    while not steps or time.perf_counter() - started < measure_s:
        for _ in range(run := 1 + steps // 4):
            step()
            trainer.beat()
        trainer.synchronize()
        steps += run
    return (time.perf_counter() - started) / steps * pass_steps
