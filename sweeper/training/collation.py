"""Joining samples into batches, with as little copying and fresh memory as possible."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from sweeper.training.batch_ring import BatchRing, Block
from sweeper.training.task import Padded


class Collator:
    """Builds a batch sample by sample: call `start`, `add` for each, and `finish`.

    In a worker the pixels go into `ring`, and are valid only until the next batch is asked for.
    """

    def __init__(self) -> None:
        self.ring: BatchRing | None = None

    def start(self, size: int, number: int = 0) -> None:
        """Begins the batch that has this `number` in its pass."""
        self._size, self._number, self._rest = size, number, list[Any]()
        self._pixels: np.ndarray[Any, Any] | None = None
        self._block: Block | None = None

    def add(self, inputs: Any, target: Any) -> None:
        """Inputs that are an array, or a plain tuple that starts with one, are copied at once."""
        first, *others = inputs if type(inputs) is tuple else (inputs,)
        if not self._rest and isinstance(first, np.ndarray):
            self._pixels, self._is_tuple = self._room_for(first), isinstance(inputs, tuple)
        if self._pixels is None:
            self._rest.append((inputs, target))
            return
        if first.shape != self._pixels.shape[1:]:
            raise ValueError(f"samples differ in shape: {self._pixels.shape[1:]} and {first.shape}")
        self._pixels[len(self._rest)] = first
        self._rest.append((others, target))

    def finish(self) -> tuple[Any, Any]:
        """Returns the inputs and targets."""
        collators = default_collate_fn_map | {Padded: _pad}
        inputs, targets = collate(self._rest, collate_fn_map=collators)
        array, block = self._pixels, self._block
        self.start(0)
        if array is None:
            return inputs, targets
        pixels = block or torch.from_numpy(array)
        return [pixels, *inputs] if self._is_tuple else pixels, targets

    def _room_for(self, sample: "np.ndarray[Any, Any]") -> "np.ndarray[Any, Any]":
        shape = (self._size, *sample.shape)
        dtype = torch.from_numpy(np.empty(0, sample.dtype)).dtype  # refuses what no tensor can hold
        if self.ring is None or get_worker_info() is None:
            return torch.empty(shape, dtype=dtype).numpy()
        self._block = self.ring.block(self._number, shape, sample.dtype)
        return self.ring.mapped(self._block)


def _pad(samples: list[Padded], **_: object) -> Tensor:
    shape = np.max([it.array.shape for it in samples], axis=0).clip(min=1)
    batch = np.full((len(samples), *shape), samples[0].fill, samples[0].array.dtype)
    for row, sample in zip(batch, samples, strict=True):
        row[tuple(map(slice, sample.array.shape))] = sample.array
    return torch.from_numpy(batch)
