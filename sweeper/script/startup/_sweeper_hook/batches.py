"""Looks into a batch of any structure, and copies it."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping
from typing import Any

_DEEPEST, _MOST_SHAPES = 4, 16


def shapes(batch: Any) -> list[list[int]]:
    """The shapes of a batch's largest tensors, the largest first."""
    largest = sorted(_tensors(batch), key=lambda it: -it.numel())[:_MOST_SHAPES]
    return [[int(side) for side in tensor.shape] for tensor in largest]


def size_bytes(batch: Any) -> int:
    """What a batch's tensors take."""
    return sum(it.numel() * it.element_size() for it in _tensors(batch))


def copied(batch: Any) -> Any:
    """A copy that shares nothing with the batch, and is pinned where that is."""
    # deepcopy alone would copy all of the storage that a tensor is a view of.
    clones = {}
    for tensor in _tensors(batch):
        clone = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        is_pinned = sys.modules["torch"].cuda.is_initialized() and tensor.is_pinned()
        clones[id(tensor)] = clone.pin_memory() if is_pinned else clone
    return copy.deepcopy(batch, clones)


def _tensors(part: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(part, sys.modules["torch"].Tensor):
        yield part
    elif depth < _DEEPEST and isinstance(part, (Mapping, list, tuple)):
        for inner in part.values() if isinstance(part, Mapping) else part:
            yield from _tensors(inner, depth + 1)
