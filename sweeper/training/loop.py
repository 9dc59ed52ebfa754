"""The one training loop."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from sweeper.core.events import Epoch, Score
from sweeper.core.knobs import KnobValues
from sweeper.data.index import DataIndex, Split
from sweeper.training.loader import Loader
from sweeper.training.precision import autocast_dtype, keep_tiny_convolutions_in_fp32
from sweeper.training.task import AnyTask

_WARM_UP_SHARE = 0.2
_SCORE_GROUPS = 200  # few enough for one message
_STEPS_BETWEEN_CHECKS = 50  # looking at the loss makes the host wait for the GPU
_PRECISION_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


class DivergedError(Exception):
    """The loss or the weights are no longer finite."""


@dataclass(frozen=True)
class Step:
    samples: int
    data_wait_s: float
    loss: Tensor


def _no_beat(share_of_epoch: float | None = None) -> None:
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
    ) -> None:
        self.knobs, self.epochs = knobs, epochs
        self._task, self._data, self._seed, self._beat = task, data, seed, beat
        self._device = torch.device(device)
        self._dtype = autocast_dtype(self._device, bool(knobs["amp"]))
        self._is_warm = False
        self._reseed(epoch=0)
        self.model = task.build_model(data, knobs, weights).to(self._device)
        if self._device.type == "cpu" and self._dtype == torch.bfloat16:
            keep_tiny_convolutions_in_fp32(self.model)
        self._optimizer = self._new_optimizer()
        self._scaler = torch.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self._norms = [
            (layer, layer.momentum)
            for layer in self.model.modules()
            if isinstance(layer, _BatchNorm) and layer.momentum is not None
        ]
        self.train_loader, self.val_loader = self._loader(data, "train"), self._loader(data, "val")

    def run_epoch(self, number: int) -> Epoch:
        started = time.perf_counter()
        data_wait_s = 0.0
        loss_sum = torch.zeros((), device=self._device)
        for count, step in enumerate(self.steps(number), start=1):
            data_wait_s += step.data_wait_s
            loss_sum += step.loss.nan_to_num(0, 0, 0) * step.samples
            is_due = count % _STEPS_BETWEEN_CHECKS == 0 or count == len(self.train_loader)
            if is_due and not math.isfinite(loss := float(step.loss)):
                raise DivergedError(f"the loss became {loss} in epoch {number}")
        self.synchronize()
        trained = time.perf_counter()
        metric = self.validate()
        if not math.isfinite(metric) or not self._weights_are_finite():
            raise DivergedError(f"the weights or the score stopped being finite in epoch {number}")
        was_warm, self._is_warm = self._is_warm, True
        return Epoch(
            number=number,
            metric=metric,
            train_loss=min(float(loss_sum) / self.train_loader.sample_count, 1e38),
            train_time_s=trained - started,
            data_wait_s=data_wait_s,
            val_time_s=time.perf_counter() - trained,
            precision=_PRECISION_NAMES[self._dtype],
            is_steady=was_warm,
        )

    def steps(self, epoch: int, only_ends: bool = False) -> Iterator[Step]:
        """Trains through `epoch` (from 1), one step for each item taken.

        `only_ends` takes just the first and last batch, which show kernels both batch sizes.
        """
        self._reseed(epoch)
        self.model.train()
        total = len(self.train_loader)
        asked = time.perf_counter()
        for index, batch in enumerate(self.train_loader.batches(epoch, only_ends)):
            data_wait_s = time.perf_counter() - asked
            inputs, targets = (part.to(self._device, non_blocking=True) for part in batch)
            self._schedule((epoch - 1) * total + index, self.epochs * total)
            with self._autocast():
                loss = self._task.loss(self.model(inputs), targets)
            self._optimizer.zero_grad()
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            self._beat((index + 1) / total)
            yield Step(len(inputs), data_wait_s, loss.detach())
            asked = time.perf_counter()

    def validate(self, most_batches: int | None = None) -> float:
        metric = self._task.new_metric(self._data)
        for outputs, targets in itertools.islice(self._predictions(self.val_loader), most_batches):
            metric.update(outputs, targets)
        return metric.compute()

    def score(self, data: DataIndex[Any]) -> Score:
        """On the validation split of `data`, with what an interval over its samples needs."""
        self.train_loader.close()  # or three sets of workers would hold memory at once
        self.val_loader.close()
        metric, scores = self._task.new_metric(data), []
        for outputs, targets in self._predictions(self._loader(data, "val")):
            metric.update(outputs, targets)
            if (found := self._task.sample_scores(outputs, targets)) is not None:
                scores += found.float().tolist()
        groups = (scores[start::_SCORE_GROUPS] for start in range(min(len(scores), _SCORE_GROUPS)))
        means = tuple(float(f"{sum(group) / len(group):.4g}") for group in groups)
        return Score(metric=metric.compute(), groups=means)

    def synchronize(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._stateful_parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])

    def _loader(self, data: DataIndex[Any], split: Split) -> Loader:
        return Loader(
            self._task.samples(data, self.knobs, split),
            self.knobs,
            seed=self._seed,
            is_training=split == "train",
            device=self._device,
            beat=self._beat,
        )

    def _predictions(self, loader: Loader) -> Iterator[tuple[Any, Any]]:
        self.model.eval()
        for batch in loader.batches(epoch=0):
            inputs, targets = (part.to(self._device, non_blocking=True) for part in batch)
            with torch.no_grad(), self._autocast():
                outputs = self.model(inputs)
            self._beat()
            yield outputs, targets

    def _schedule(self, step: int, steps: int) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = float(self.knobs["lr"]) * lr_factor((step + 0.5) / steps)
        # In a run of few steps, batch norm would be validated with its starting statistics.
        for layer, momentum in self._norms:
            layer.momentum = max(momentum, 2 / (step + 2))

    def _stateful_parts(self) -> dict[str, Any]:
        return {"model": self.model, "optimizer": self._optimizer, "scaler": self._scaler}

    def _autocast(self) -> torch.autocast:
        is_on = self._dtype != torch.float32
        return torch.autocast(self._device.type, self._dtype if is_on else None, enabled=is_on)

    def _new_optimizer(self) -> torch.optim.Optimizer:
        parameters, lr = self.model.parameters(), float(self.knobs["lr"])
        if self.knobs["optimizer"] == "sgd":  # with TAO's settings
            # Fused SGD leaves its momentum uninitialised if a scaler skips the first step.
            fused = self._dtype != torch.float16
            return torch.optim.SGD(parameters, lr, momentum=0.9, weight_decay=5e-4, fused=fused)
        return torch.optim.AdamW(parameters, lr, weight_decay=0.01, fused=True)

    def _reseed(self, epoch: int) -> None:
        """Seeding each epoch afresh lets a checkpoint do without random state."""
        seed = int(np.random.SeedSequence([self._seed, epoch]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def _weights_are_finite(self) -> bool:
        sums = [tensor.float().sum() for tensor in self.model.state_dict().values()]
        return bool(torch.stack(sums).isfinite().all())


def lr_factor(progress: float) -> float:
    """A linear warm-up, then a cosine down to zero, over a run of any length."""
    if progress < _WARM_UP_SHARE:
        return progress / _WARM_UP_SHARE
    return (1 + math.cos(math.pi * (progress - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2
