"""A Lightning callback that tells a sweep all that `sweeper.hooks` can."""

import importlib
import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from .hooks import Span, _Pass, report  # relative, so both files can be copied into any package

__all__ = ["SweeperCallback"]


def _callback_classes() -> list[type]:
    """A trainer takes only its own package's callbacks, and the two may be installed together."""
    found = []
    for name in ("lightning.pytorch", "pytorch_lightning"):
        with suppress(ImportError):
            found.append(importlib.import_module(name).Callback)
    if not found:
        raise ImportError("sweeper.lightning needs Lightning: pip install lightning")
    return list(dict.fromkeys(found))


if TYPE_CHECKING:
    _Callback = object
else:

    class _Callback(*_callback_classes()):
        pass


class SweeperCallback(_Callback):
    """Prints step lines, and each epoch's times and `metric`: a name that the module logs.

    Without a `metric`, only times are reported. With a `checkpoint`, the trainer is saved there
    before each epoch is reported, so that a trial can be paused at any report.
    """

    def __init__(
        self, metric: str | None = None, *, checkpoint: str | os.PathLike[str] | None = None
    ) -> None:
        self._metric_name, self._checkpoint = metric, checkpoint
        self._clock: _Pass | None = None  # None outside a training epoch
        self._metric: float | None = None
        self._losses: list[torch.Tensor] = []
        self._fetching: Span | None = None
        self._validating_since = self._val_time_s = 0.0

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        steps = trainer.num_training_batches
        self._clock = _Pass(int(steps) if math.isfinite(steps) else None)
        self._metric, self._losses, self._val_time_s = None, [], 0.0
        self._fetching = Span(self._clock.stream)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, *_: Any) -> None:
        if self._clock is None:  # resumed in the middle of an epoch
            self.on_train_epoch_start(trainer, pl_module)
        assert self._clock is not None
        self._clock.resume()
        if self._fetching is not None:
            self._clock.waits.add(self._fetching.stop())
        if size := _batch_size(batch):
            self._clock.samples = (self._clock.samples or 0) + size * trainer.world_size

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, *_: Any) -> None:
        assert self._clock is not None
        loss = outputs.get("loss") if isinstance(outputs, dict) else outputs
        if isinstance(loss, torch.Tensor) and loss.numel() == 1:
            # Lightning has divided it. It stays on the device, so that no step waits for the GPU.
            self._losses.append(loss.detach().float().reshape(()) * trainer.accumulate_grad_batches)
        self._clock.finish_step()
        self._fetching = Span(self._clock.stream)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if self._clock is not None:  # so neither the sanity check nor `trainer.validate`
            self._clock.pause()  # until the next batch: saving checkpoints is not training either
            self._fetching, self._validating_since = None, time.perf_counter()

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self._clock is not None:
            self._metric = self._logged_metric(trainer)
            self._val_time_s += time.perf_counter() - self._validating_since

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if (clock := self._clock) is None:
            return
        clock.pause()
        self._clock = None
        if not trainer.enable_validation:
            self._metric = self._logged_metric(trainer)
        if self._checkpoint:
            self._save(trainer, Path(self._checkpoint))
        if trainer.is_global_zero:
            report(
                trainer.current_epoch + 1,
                self._metric,
                loss=self._mean_loss(),
                val_time_s=round(self._val_time_s, 6) or None,
                **clock.totals(),
            )

    def _logged_metric(self, trainer: Any) -> float | None:
        if self._metric_name is None:
            return None
        logged = trainer.callback_metrics  # on every rank, since reading it may reduce over them
        if self._metric_name not in logged:
            raise ValueError(
                f"SweeperCallback: the module has not logged {self._metric_name!r}. Log it with "
                f"self.log(), or name one of: {', '.join(sorted(logged)) or '(nothing is logged)'}."
            )
        return float(logged[self._metric_name])

    def _mean_loss(self) -> torch.Tensor | None:
        """Mixed precision skips a step that overflows, so one bad loss is not divergence."""
        if not self._losses:
            return None
        losses = torch.stack(self._losses)
        finite = losses[losses.isfinite()]
        return finite.mean() if losses[-2:].isfinite().any() else losses[-1]

    def _save(self, trainer: Any, path: Path) -> None:
        """Under another name first, so that a kill cannot leave half a file to resume from."""
        partial = path.with_name(f"{path.name}.partial")
        trainer.save_checkpoint(partial)
        if trainer.is_global_zero:
            partial.replace(path)


def _batch_size(batch: Any) -> int | None:
    """The length of a batch's first tensor. A list of images, as detectors take, is one batch."""
    if isinstance(batch, dict):
        batch = list(batch.values())
    if isinstance(batch, (list, tuple)) and batch:
        batch = batch[0]
    if isinstance(batch, (list, tuple)) or (isinstance(batch, torch.Tensor) and batch.ndim):
        return len(batch)
    return None
