"""The training loop, which runs every task."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.loading import LoadCost, TimeSplit
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex, Split
from sweeper.hooks import Span, SpanTotal
from sweeper.state.events import Epoch, Score
from sweeper.training.knobs import stores_jpeg
from sweeper.training.loader import Batch, Loader, Transfer
from sweeper.training.optimizer import lr_factor, new_optimizer
from sweeper.training.precision import autocast_dtype, autocast_to, set_up_cudnn, set_up_layers
from sweeper.training.process_group import ALONE, ProcessGroup
from sweeper.training.scoring import global_score
from sweeper.training.task import AnyTask, MergingMetric, Metric

_STEPS_BETWEEN_CHECKS = 50  # looking at the loss makes the host wait for the GPU
_FP16_OVERFLOWS = 2  # checks in a row; the scaler skips such a step, and training goes on
_FEWEST_SAMPLES = 2  # for batch norm
_PRECISION_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


class DivergedError(Exception):
    """The loss or the weights are no longer finite."""


@dataclass(frozen=True)
class Step:
    """One finished step of training or validation, and what its batch cost to load."""

    load: LoadCost
    wait: Span  # for which the device stood idle for the batch
    result: Any  # a training step's loss, or a validation step's outputs and targets
    is_counted: bool = True  # False on a rank that the last step had no samples left for

    @property
    def samples(self) -> int:
        return self.load.samples


@dataclass
class _Filling:
    """What adding to the cache has cost a pass."""

    has_added: bool = False
    waits: SpanTotal = field(default_factory=SpanTotal)


def _no_beat(share: float | None = None) -> None:
    return


class Trainer:
    """Trains one configuration. An epoch's result depends only on the state it starts from."""

    def __init__(
        self,
        task: AnyTask,
        data: DataIndex[Any],
        knobs: KnobValues,
        *,
        epochs: int,
        seed: int,
        device: str = "cpu",
        weights: Path | None = None,
        beat: Callable[..., None] = _no_beat,
        reader: PixelReader | None = None,
        is_probe: bool = False,
        process_group: ProcessGroup = ALONE,
    ) -> None:
        """`beat` is the heartbeat. A probe is only timed, so its first steps are like later ones.

        Each rank of `process_group` must make the same calls, in the same order.
        """
        self.knobs, self.epochs, self.process_group = knobs, epochs, process_group
        self._task, self.data, self._seed, self.beat = task, data, seed, beat
        self.device = torch.device(device)
        self.stream = torch.cuda.current_stream() if self.device.type == "cuda" else None
        self._reader = reader or PixelReader(is_jpeg=stores_jpeg(knobs))
        self._filling = _Filling()
        dtypes = set(process_group.gather(autocast_dtype(self.device, bool(knobs["amp"]))))
        self._dtype = dtypes.pop() if len(dtypes) == 1 else torch.float16  # unlike GPUs
        self._is_warm = False
        self._compiled: Callable[[Any], Any] | None = None
        self.transfer = Transfer(self.device)
        set_up_cudnn(knobs)
        self._reseed(epoch=0)
        self.model = task.build_model(data, knobs, weights).to(self.device)
        set_up_layers(self.model, knobs, self.device, self._dtype)
        self._optimizer = new_optimizer(self.model, knobs, task.lr_factors(self.model, knobs))
        self._scaler = torch.GradScaler(self.device.type, enabled=self._dtype == torch.float16)
        self._norms = [
            (layer, layer.momentum)
            for layer in self.model.modules()
            if isinstance(layer, _BatchNorm) and layer.momentum is not None and not is_probe
        ]
        self._are_norms_settled = not self._norms
        is_parallel = process_group.size > 1
        self._is_val_shared = is_parallel and isinstance(self.new_metric(), MergingMetric)
        self._is_validator = self._is_val_shared or process_group.is_rank_zero
        self.train_loader, self.val_loader = self.new_loader("train"), self.new_loader("val")
        self._trained = self.model
        if is_parallel:
            has_unused_parameters = self._try_step(self.model, _FEWEST_SAMPLES)
            self._trained = process_group.parallel(self.model, has_unused_parameters)

    def compile(self) -> float:
        """Compile now, so that no epoch pays for it, and return the seconds that took.

        Only whole training batches use the result: every other shape would be compiled again.
        """
        started = time.perf_counter()
        self._compiled = torch.compile(self._trained)
        self._try_step(self._compiled, self.train_loader.batch_size)
        self.synchronize()
        self.process_group.wait()
        return time.perf_counter() - started

    def warm_up(self) -> None:
        """Pay now for what only a GPU's first steps cost: loading and choosing kernels for the
        whole batch and the last, and the optimizer's state. Only for a probe: it leaves traces.
        """
        if self.stream is None:  # on a CPU that is little, and a step may take a minute
            return
        loader, sample = self.train_loader, self.train_loader.one_sample(0)
        transfer = Transfer(self.device)  # these copies are not pinned, so they must not be timed
        self.model.train()
        for size in (loader.batch_size, loader.last_size, loader.batch_size):
            # Copies of one sample have no variance, so batch norm can blow their gradients up.
            self.train_on(self.augmented(transfer(sample.resized(size))), weight=0.0)
            self.synchronize()
            self.beat()

    def run_epoch(self, number: int, validates: bool = True) -> Epoch:
        """Train through epoch `number`, from 1. Without `validates` the result has no score.

        Waiting for the cache to be filled is told apart, and such an epoch is not a steady one.
        """
        started, self._filling = time.perf_counter(), _Filling()
        waits, load, overflows = SpanTotal(), LoadCost(), 0
        loss_sum = torch.zeros((), device=self.device)
        for count, step in enumerate(self.steps(number), start=1):
            if count == 1 and self._compiled is not None and not self._are_norms_settled:
                self._is_warm = False
            waits.add(step.wait)
            load += step.load
            if step.is_counted:
                loss_sum += step.result.nan_to_num(0, 0, 0) * step.samples
            if count % _STEPS_BETWEEN_CHECKS == 0 or count == len(self.train_loader):
                self.synchronize()
                loss = float(step.result)
                overflows = 0 if math.isfinite(loss) else overflows + 1
                if overflows > (_FP16_OVERFLOWS if self._scaler.is_enabled() else 0):
                    raise DivergedError(f"the loss became {loss} in epoch {number}")
        self.synchronize()
        trained = time.perf_counter()
        filling, self._filling = self._filling, _Filling()
        train_time_s = trained - started - filling.waits.seconds
        data_wait_s = max(0.0, waits.seconds - filling.waits.seconds)
        split = self.time_split(train_time_s, data_wait_s, load)
        ranks = self.process_group.gather((float(loss_sum), filling.has_added))
        total_loss, has_added = sum(it[0] for it in ranks), any(it[1] for it in ranks)
        score = self.validate(with_groups=number == self.epochs) if validates else Score(metric=0.0)
        if not math.isfinite(score.metric) or not self._weights_are_finite():
            raise DivergedError(f"the weights or the score stopped being finite in epoch {number}")
        was_warm, self._is_warm = self._is_warm, True
        val_fill_s = self._filling.waits.seconds
        return Epoch(
            number=number,
            metric=score.metric,
            other_metrics=score.other_metrics,
            groups=score.groups,
            is_scored=validates,
            train_loss=min(total_loss / self.train_loader.global_sample_count, 1e38),
            train_time_s=train_time_s,
            data_wait_s=data_wait_s,
            val_time_s=time.perf_counter() - trained - val_fill_s if validates else 0.0,
            precision=_PRECISION_NAMES[self._dtype],
            is_steady=was_warm and not has_added,
            split=split,
            cache_fill_s=filling.waits.seconds + val_fill_s,
        )

    def steps(self, epoch: int, only_ends: bool = False) -> Iterator[Step]:
        """Train through `epoch` (from 1), one step for each item taken.

        `only_ends` takes just the first and last batch, which show kernels both batch sizes.
        """
        self._reseed(epoch)
        self.model.train()
        total = len(self.train_loader)
        for index, (batch, wait) in enumerate(
            self._timed_batches(self.train_loader, epoch, only_ends)
        ):
            self._schedule(step := (epoch - 1) * total + index, self.epochs * total)
            weight = self.train_loader.weight_of(index)
            loss = self.train_on(self.augmented(self.transfer(batch), step), weight)
            self.beat((index + 1) / total)
            yield Step(batch.cost, wait, loss, is_counted=weight > 0)

    def time_split(self, total_s: float, data_wait_s: float, load: LoadCost) -> TimeSplit:
        """Where the time of some training steps went, with the copies to the device."""
        copy_s = self.transfer.seconds_for(load.samples)
        return TimeSplit(total_s=total_s, data_wait_s=data_wait_s, transfer_s=copy_s, load=load)

    def augmented(self, batch: Batch, step: int = 0) -> Batch:
        return Batch(*self._task.augment(batch.inputs, batch.targets, self.knobs, step), batch.cost)

    def train_on(self, batch: Batch, weight: float = 1.0) -> Tensor:
        """One step on a batch that is on the device. Nothing in it waits for the device."""
        # Each new momentum of batch norm would be compiled again.
        is_usual = self._are_norms_settled and batch.cost.samples == self.train_loader.batch_size
        compiled = self._compiled if is_usual else None
        loss = self._loss(self._trained if compiled is None else compiled, batch)
        self._optimizer.zero_grad()
        self._scaler.scale(loss if weight == 1 else weight * loss).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.detach()

    def without_sync(self) -> AbstractContextManager[None]:
        """For timing only: steps in here leave the ranks with different weights."""
        is_parallel = isinstance(self._trained, DistributedDataParallel)
        return self._trained.no_sync() if is_parallel else nullcontext()  # type: ignore[operator]

    def predict(self, batch: Batch) -> Any:
        with torch.no_grad(), self._autocast():
            return self.model(batch.inputs)

    @property
    def has_validation_part(self) -> bool:
        return self._is_validator and self.val_loader.sample_count > 0

    def validation_steps(self, loader: Loader, metric: Metric) -> Iterator[Step]:
        """Validate this rank's part of `loader` into `metric`, one step for each item taken."""
        self.model.eval()
        if not self._is_validator:
            return
        for batch, wait in self._timed_batches(loader, epoch=0):
            on_device = self.transfer(batch)
            outputs = self.predict(on_device)
            metric.update(outputs, on_device.targets)
            self.beat()
            yield Step(batch.cost, wait, (outputs, on_device.targets))

    def new_metric(self) -> Metric:
        return self._task.new_metric(self.data, self.knobs)

    def validate(self, most_batches: int | None = None, with_groups: bool = False) -> Score:
        """Score the search's validation items. `with_groups` fills in `Score.groups`."""
        metric = self.new_metric()
        self.process_group.share_buffers(self.model)
        steps = itertools.islice(self.validation_steps(self.val_loader, metric), most_batches)
        return self._scored(metric, steps, with_groups)

    def score(self, data: DataIndex[Any]) -> Score:
        """Score the validation split of other `data`, with what an interval over samples needs."""
        self.train_loader.close()  # or three sets of workers would hold memory at once
        self.val_loader.close()
        self._reader.while_filling = None  # it would not pay for one pass
        metric = self._task.new_metric(data, self.knobs)
        steps = self.validation_steps(self.new_loader("val", data), metric)
        return self._scored(metric, steps, with_groups=True)

    def synchronize(self) -> None:
        if self.stream is not None:
            torch.cuda.synchronize()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful_parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts().items():
            # Only fp16 has a scale, and the last card may have had bf16.
            if name != "scaler" or state[name]:
                part.load_state_dict(state[name])

    def new_loader(
        self, split: Split, data: DataIndex[Any] | None = None, **changes: KnobValue
    ) -> Loader:
        """Make another loader for a split, optionally of other data or with changed knobs."""
        return Loader(
            self._task.samples(data or self.data, self.knobs, split, self._reader),
            self._reader,
            self.knobs | changes,
            seed=self._seed,
            is_training=split == "train",
            device=self.device,
            beat=self.beat,
            process_group=self.process_group if split == "train" or self._is_val_shared else ALONE,
        )

    def _scored(self, metric: Metric, steps: Iterator[Step], with_groups: bool) -> Score:
        """Take the validation `steps`, which update `metric`, and compute all ranks' score."""
        batches: list[Tensor] = []  # read at the end, so that no step waits for the device
        for step in steps:
            if with_groups and (found := self._task.sample_scores(*step.result)) is not None:
                batches.append(found.to(torch.float32, copy=True))
        sample_scores = torch.cat([it.to(batches[0]) for it in batches]).tolist() if batches else []
        by_sample = sample_scores if with_groups else None
        return global_score(metric, self._task.metric_name, self.process_group, by_sample)

    def _try_step(self, model: Callable[[Any], Any], batch_size: int) -> bool:
        """Take a step that leaves no trace. Return whether some parameter got no gradient."""
        batch = self.transfer(self.train_loader.one_sample(0).resized(batch_size))
        buffers = [it.clone() for it in self.model.train().buffers()]
        self._loss(model, self.augmented(batch)).backward()
        is_any_unused = any(it.requires_grad and it.grad is None for it in self.model.parameters())
        self._optimizer.zero_grad()
        for buffer, before in zip(self.model.buffers(), buffers, strict=True):
            buffer.copy_(before)
        return is_any_unused

    def _loss(self, model: Callable[[Any], Any], batch: Batch) -> Tensor:
        with self._autocast():
            return self._task.loss(model(batch.inputs), batch.targets)

    def _schedule(self, step: int, steps: int) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * lr_factor((step + 0.5) / steps)
        # In a run of few steps, batch norm would be validated with its starting statistics.
        for layer, momentum in self._norms:
            layer.momentum = max(momentum, 2 / (step + 2))
        self._are_norms_settled = all(layer.momentum == usual for layer, usual in self._norms)

    def _stateful_parts(self) -> dict[str, Any]:
        return {"model": self.model, "optimizer": self._optimizer, "scaler": self._scaler}

    def _autocast(self) -> torch.autocast:
        return autocast_to(self.device, self._dtype)

    def _reseed(self, epoch: int) -> None:
        """Seeding each epoch afresh lets a checkpoint do without random state."""
        rank = self.process_group.rank
        own = [rank] if epoch and rank else []  # or all ranks would draw the same dropout
        seed = int(np.random.SeedSequence([self._seed, epoch, *own]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def _weights_are_finite(self) -> bool:
        sums = [tensor.float().sum() for tensor in self.model.state_dict().values()]
        return bool(torch.stack(sums).isfinite().all())

    def _timed_batches(
        self, loader: Loader, epoch: int, only_ends: bool = False
    ) -> Iterator[tuple[Batch, Span]]:
        """Each batch, with the wait for it. It is no wait while a GPU still has work."""
        fetching = Span(self.stream)
        for batch in loader.batches(epoch, only_ends):
            fetching.stop()
            if batch.cost.fill_s:
                self._filling.has_added = True
                self._filling.waits.add(fetching, batch.cost.fill_s / batch.cost.total_s)
            yield batch, fetching
            fetching = Span(self.stream)
