"""Joining samples into batches, with as little copying and fresh memory as possible."""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from sweeper.training.task import Padded


class Collator:
    """Builds a batch sample by sample: call `start`, `add` for each, and `finish`.

    A worker reuses a few blocks of shared memory in turn, since faulting in a new block takes
    longer than filling it. So pixels are valid only until the next batch is asked for.
    """

    def __init__(self, prefetch_factor: int) -> None:
        # A worker gets new work when its oldest waiting batch is taken, which is then in use.
        self._turns = prefetch_factor + 1
        self._blocks: deque[Tensor] = deque()

    def start(self, size: int) -> None:
        self._size, self._rest = size, list[Any]()
        self._pixels: Tensor | None = None

    def add(self, inputs: Any, target: Any) -> None:
        """Inputs that are an array, or a plain tuple that starts with one, are copied at once."""
        first, *others = inputs if type(inputs) is tuple else (inputs,)
        if not self._rest and isinstance(first, np.ndarray):
            self._pixels, self._is_tuple = self._block_for(first), isinstance(inputs, tuple)
        if self._pixels is None:
            self._rest.append((inputs, target))
            return
        if first.shape != self._pixels.shape[1:]:
            raise ValueError(
                f"samples differ in shape: {tuple(self._pixels.shape[1:])} and {first.shape}"
            )
        self._pixels.numpy()[len(self._rest)] = first
        self._rest.append((others, target))

    def finish(self, is_last: bool) -> tuple[Any, Any]:
        """Return inputs and targets. After a worker's last batch of a pass, free its blocks."""
        collators = default_collate_fn_map | {Padded: _pad}
        inputs, targets = collate(self._rest, collate_fn_map=collators)
        pixels = self._pixels
        self.start(0)
        if is_last:
            self._blocks.clear()
        if pixels is None:
            return inputs, targets
        return [pixels, *inputs] if self._is_tuple else pixels, targets

    def _block_for(self, sample: "np.ndarray[Any, Any]") -> Tensor:
        shape = (self._size, *sample.shape)
        dtype = torch.from_numpy(np.empty(0, sample.dtype)).dtype
        if get_worker_info() is None:
            return torch.empty(shape, dtype=dtype)
        block = self._blocks.popleft() if len(self._blocks) == self._turns else None
        if block is None or (block.shape, block.dtype) != (shape, dtype):
            block = torch.empty(shape, dtype=dtype).share_memory_()
        self._blocks.append(block)
        return block


def _pad(samples: list[Padded], **_: object) -> Tensor:
    shape = np.max([it.array.shape for it in samples], axis=0).clip(min=1)
    batch = np.full((len(samples), *shape), samples[0].fill, samples[0].array.dtype)
    for row, sample in zip(batch, samples, strict=True):
        row[tuple(map(slice, sample.array.shape))] = sample.array
    return torch.from_numpy(batch)
