"""The shared memory through which a loader's workers hand over their batches."""

import itertools
import math
import mmap
import os
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from torch import Tensor

_ids = itertools.count()
_rings = weakref.WeakValueDictionary[int, "BatchRing"]()


def batches_in_flight(workers: int, prefetch_factor: int) -> int:
    """How many batches a loader holds at most: those that are asked for, and the one in use."""
    return workers * prefetch_factor + 1


class BatchRing:
    """Blocks that all workers fill in turn. It is made before they are forked.

    A DataLoader asks for a new batch only as it hands one out, so the block of the batch before is
    free by then. Reusing it saves faulting in a new one, which takes longer than filling it.
    """

    def __init__(self, size: int) -> None:
        self.id = next(_ids)
        with ExitStack() as opened:
            self._files = [opened.enter_context(TemporaryFile(dir="/dev/shm")) for _ in range(size)]
            weakref.finalize(self, opened.pop_all().close)
        _rings[self.id] = self

    def block(self, number: int, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> "Block":
        """Makes room for the batch at this place in a pass."""
        block = Block(self.id, number % len(self._files), shape, dtype)
        try:
            os.posix_fallocate(self._files[block.slot].fileno(), 0, block.size_bytes)
        except OSError as error:  # or writing to it would kill the worker
            raise RuntimeError(f"cannot allocate shared memory: {error.strerror}") from None
        return block

    def mapped(self, block: "Block") -> "np.ndarray[Any, Any]":
        """A block as an array. Kept mapped, all blocks would be in every worker's page tables."""
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        memory = mmap.mmap(self._files[block.slot].fileno(), block.size_bytes, flags)
        return np.ndarray(block.shape, block.dtype, memory)

    def release(self, but: int | None = None) -> None:
        """Gives the RAM back after a pass, except for that of the batch with this number."""
        for slot, file in enumerate(self._files):
            if but is None or slot != but % len(self._files):
                # Truncating would crash whoever still reads an old batch.
                with suppress(ValueError), mmap.mmap(file.fileno(), 0) as memory:  # if not empty
                    memory.madvise(mmap.MADV_REMOVE)


@dataclass(frozen=True)
class Block:
    """A batch's place in a ring. Sent to the training process, it arrives as a tensor."""

    ring: int
    slot: int
    shape: tuple[int, ...]
    dtype: "np.dtype[Any]"

    @property
    def size_bytes(self) -> int:
        return max(1, math.prod(self.shape) * self.dtype.itemsize)

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_tensor, (self.ring, self.slot, self.shape, self.dtype)


def _as_tensor(ring: int, slot: int, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> Tensor:
    return torch.from_numpy(_rings[ring].mapped(Block(ring, slot, shape, dtype)))
