"""Batches whose content depends on seed, epoch and index alone, never on how they are loaded."""

import gc
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from sweeper.core.knobs import KnobValues
from sweeper.core.loading import LoadCost
from sweeper.data.reader import PixelReader
from sweeper.training.task import Samples

Key = tuple[int, int]  # epoch, index
_ORDER, _AUGMENTATION = 0, 1  # separate random streams


class Batch(NamedTuple):
    """Inputs and targets are tensors, or lists or dicts of them."""

    inputs: Any
    targets: Any
    cost: LoadCost

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(_mapped(self.inputs, change), _mapped(self.targets, change), self.cost)

    @property
    def size_bytes(self) -> int:
        tensors: list[Tensor] = []
        _mapped([self.inputs, self.targets], tensors.append)
        return sum(tensor.nbytes for tensor in tensors)

    def resized(self, samples: int) -> "Batch":
        """These samples over and over, for timing a model without waiting for a loader."""
        rows = torch.arange(samples) % self.cost.samples
        return self.map(lambda it: it[rows])._replace(cost=LoadCost(samples=samples))


class Loader:
    def __init__(
        self,
        samples: Samples,
        reader: PixelReader,
        knobs: KnobValues,
        *,
        seed: int,
        is_training: bool,
        device: torch.device,
        beat: Callable[[], None],
    ) -> None:
        self._batches = _Batches(len(samples), int(knobs["batch_size"]), seed, is_training)
        self._maker = _BatchMaker(samples, reader, seed, beat)
        self.sample_count = self._batches.sample_count
        self.batch_size = min(int(knobs["batch_size"]), self.sample_count)
        workers = int(knobs["workers"])
        self._loader = DataLoader(
            self._maker,
            batch_size=None,
            sampler=self._batches,
            collate_fn=lambda batch: batch,
            num_workers=workers,
            prefetch_factor=int(knobs["prefetch_factor"]) if workers else None,
            persistent_workers=bool(workers and knobs["persistent_workers"]),
            pin_memory=device.type == "cuda" and bool(knobs["pin_memory"]),
            # Any other start method imports torch again in every worker.
            multiprocessing_context="fork" if workers else None,
            # A collection would touch, and so copy, every object that a worker has inherited.
            worker_init_fn=lambda _: gc.freeze(),
            # Without its own generator the loader draws from torch's, and so changes dropout.
            generator=torch.Generator(),
        )

    def __len__(self) -> int:
        return len(self._batches)

    def batches(
        self, epoch: int, only_ends: bool = False, is_endless: bool = False
    ) -> Iterator[Batch]:
        batches = self._batches
        batches.epoch, batches.only_ends, batches.is_endless = epoch, only_ends, is_endless
        return iter(self._loader)

    def one_sample(self, position: int) -> Batch:
        """The first epoch's sample at this place, loaded in this process."""
        return self._maker[[(1, int(self._batches.order(1)[position % self.sample_count]))]]

    def keep_to_first(self, samples: int) -> None:
        """Repeats an epoch's first samples from now on, whose files a timing has just read."""
        self._batches.pool = samples

    def close(self) -> None:
        """Ends persistent workers, which go with the iterator that the loader keeps."""
        self._loader._iterator = None


class _Batches:
    """Keys carry the epoch, since persistent workers never see it change."""

    def __init__(self, count: int, batch_size: int, seed: int, is_training: bool) -> None:
        self.epoch, self.pool = 0, count
        self.only_ends = self.is_endless = False
        self._count, self._batch_size = count, batch_size
        self._seed, self._is_training = seed, is_training
        # Batch norm cannot train on a last batch of one.
        leaves_one = is_training and count > batch_size > 1 and count % batch_size == 1
        self.sample_count = count - leaves_one

    def __len__(self) -> int:
        return -(-self.sample_count // self._batch_size)

    def order(self, epoch: int) -> "np.ndarray[Any, Any]":
        order = np.arange(self._count)
        if self._is_training:
            np.random.default_rng([self._seed, _ORDER, epoch]).shuffle(order)
        return order[: self.pool]

    def __iter__(self) -> Iterator[list[Key]]:
        epoch, order, size = self.epoch, self.order(self.epoch), self._batch_size
        starts = range(0, self.sample_count, size)
        spans: Iterator[range] = (
            range(start, min(start + size, self.sample_count))
            for start in ((starts[0], starts[-1]) if self.only_ends else starts)
        )
        if self.is_endless:
            spans = (range(start, start + size) for start in itertools.count(0, size))
        for span in spans:
            yield [(epoch, int(order[place % len(order)])) for place in span]


class _BatchMaker(Dataset[Batch]):
    def __init__(
        self, samples: Samples, reader: PixelReader, seed: int, beat: Callable[[], None]
    ) -> None:
        self._samples, self._reader, self._seed, self._beat = samples, reader, seed, beat

    def __getitem__(self, keys: list[Key]) -> Batch:
        started, loaded = time.perf_counter(), []
        for epoch, index in keys:
            rng = np.random.default_rng([self._seed, _AUGMENTATION, epoch, index])
            loaded.append(self._samples.load(index, rng))
            self._beat()
        collating = time.perf_counter()
        inputs, targets = default_collate(loaded)
        collate_s, fetched = time.perf_counter() - collating, self._reader.take_cost()
        # Without the reader, a task's decoding cannot be told from its augmenting.
        rest = "augment_s" if fetched.total_s else "decode_s"
        rest_s = max(0.0, collating - started - fetched.total_s)
        cost = {"samples": len(keys), rest: rest_s, "collate_s": collate_s}
        return Batch(inputs, targets, fetched.model_copy(update=cost))


def _mapped(tensors: Any, change: Callable[[Tensor], object]) -> Any:
    if isinstance(tensors, dict):
        return {name: _mapped(it, change) for name, it in tensors.items()}
    if isinstance(tensors, list | tuple):
        return [_mapped(it, change) for it in tensors]
    return change(tensors) if isinstance(tensors, Tensor) else tensors
