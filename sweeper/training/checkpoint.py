"""Saving and restoring a training's state after its latest epoch."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import torch

from sweeper.base.files import atomic_write
from sweeper.state.events import Epoch
from sweeper.training.loop import Trainer

FORMAT = 1


def save_checkpoint(path: Path, trainer: Trainer, curve: Sequence[Epoch]) -> None:
    """Save the state with the curve, so that an epoch which was never reported is not lost."""
    state = None if len(curve) == trainer.epochs else trainer.state_dict()
    epochs = [epoch.model_dump() for epoch in curve]
    save_tensors(path, {"format": FORMAT, "curve": epochs, "state": state})


def restore_checkpoint(path: Path, trainer: Trainer) -> list[Epoch]:
    """Restore `trainer` and return the epochs already trained; none without a usable checkpoint."""
    if not path.exists():
        return []
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # damage shows in many ways
        print(f"{path} is damaged, so training starts again: {error}", file=sys.stderr)
        return []
    if content["state"] is not None:
        trainer.load_state_dict(content["state"])
    return [Epoch(**epoch) for epoch in content["curve"]]


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    """`torch.save`, but atomic, and with an OSError for a full disk."""
    with atomic_write(path) as file:
        _save(content, file)


def time_saving(folder: Path, trainer: Trainer) -> float:
    """The seconds that a checkpoint takes to reach the disk. Take a step first; no file is left."""
    times_s = []
    for _ in range(2):  # the first also faults its memory in
        started = time.perf_counter()
        with TemporaryFile(dir=folder) as file:
            _save(trainer.state_dict(), file)
            file.flush()
            os.fsync(file.fileno())
        times_s.append(time.perf_counter() - started)
    return min(times_s)


def _save(content: dict[str, Any], file: BinaryIO) -> None:
    try:
        torch.save(content, file)
    except RuntimeError as error:
        # torch reports a full disk as a fault in its zip writer.
        raise error.__context__ if isinstance(error.__context__, OSError) else error from None
