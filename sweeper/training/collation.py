"""Joining samples into batches, with as little copying and fresh memory as possible."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

from sweeper.training.batch_ring import BatchRing, Block
from sweeper.training.custom.containers import SETTINGS, parts_of, rebuilt, with_class_of
from sweeper.training.task import OnHost, Padded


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
        inputs, targets = _collated(self._rest)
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


def _collated(samples: Sequence[Any]) -> Any:
    """As `default_collate`, for more kinds of container. Plain tuples become lists there too."""
    first = samples[0]
    if isinstance(first, Padded):
        return _pad(samples)
    if isinstance(first, OnHost):
        return np.stack([it.array for it in samples])
    if isinstance(first, str | bytes):
        return list(samples)
    if isinstance(first, SETTINGS):
        if others := [it for it in samples if it is not first and it != first]:
            raise ValueError(f"samples differ where no tensor can: {first} and {others[0]}")
        return first
    if isinstance(first, Tensor) and type(first) is not Tensor:
        batch = default_collate([it.as_subclass(Tensor) for it in samples])
        is_alike = all(repr(vars(it)) == repr(vars(first)) for it in samples)  # as canvas sizes
        return with_class_of(first, batch) if is_alike else batch
    if (parts := parts_of(first)) is None:
        return default_collate(list(samples))
    each = [parts_of(it) or {} for it in samples]
    if others := [it for it in each if it.keys() != parts.keys()]:
        raise ValueError(f"samples differ in their parts: {[*parts]} and {[*others[0]]}")
    joined = {key: _collated([it[key] for it in each]) for key in parts}
    return [*joined.values()] if type(first) is tuple else rebuilt(first, joined)


def _pad(samples: Sequence[Padded]) -> Tensor:
    shape = np.max([it.array.shape for it in samples], axis=0).clip(min=1)
    batch = np.full((len(samples), *shape), samples[0].fill, samples[0].array.dtype)
    for row, sample in zip(batch, samples, strict=True):
        row[tuple(map(slice, sample.array.shape))] = sample.array
    return torch.from_numpy(batch)
