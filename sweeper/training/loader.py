"""Batches whose content depends on seed, epoch and index alone, never on how they are loaded."""

import gc
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sweeper.config.knobs import KnobValues
from sweeper.config.loading import LoadCost
from sweeper.data.cache.reader import PixelReader
from sweeper.data.media.source import Stopwatch
from sweeper.training.collation import Collator
from sweeper.training.generators import generators_kept
from sweeper.training.order import BatchOrder, Keys, part_of
from sweeper.training.process_group import ALONE, ProcessGroup
from sweeper.training.task import Samples

_AUGMENTATION = 1  # a random stream apart from the order's


class Batch(NamedTuple):
    """Tensors, or lists or dicts of them. The inputs may be overwritten after the next batch."""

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
        process_group: ProcessGroup = ALONE,
    ) -> None:
        """In a team, `batch_size` and `sample_count` are this rank's."""
        workers, prefetch_factor = int(knobs["workers"]), int(knobs["prefetch_factor"])
        batch_size = int(knobs["batch_size"])
        if is_training:
            self._batches = BatchOrder(
                range(len(samples)), batch_size, seed, workers, process_group
            )
        else:  # no step is taken together, so no sample need be repeated to even the parts out
            own = part_of(len(samples), process_group.rank, process_group.size)
            self._batches = BatchOrder(own, batch_size, None, workers)
        self.global_sample_count = self._batches.global_sample_count
        self._maker = _BatchMaker(samples, reader, Collator(prefetch_factor), seed, beat)
        self.device, self.sample_count = device, self._batches.sample_count
        self.batch_size = min(batch_size, self.sample_count)
        self._loader = DataLoader(
            self._maker,
            batch_size=None,
            sampler=self._batches,
            collate_fn=lambda batch: batch,
            num_workers=workers,
            prefetch_factor=prefetch_factor if workers else None,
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
        self, epoch: int, only_ends: bool = False, count: int | None = None
    ) -> Iterator[Batch]:
        """One pass, or else `count` whole batches, going round as often as that takes."""
        batches = self._batches
        batches.epoch, batches.only_ends, batches.count = epoch, only_ends, count
        return iter(self._loader)

    def weight_of(self, step: int) -> float:
        """On this rank's loss. Only the last step can be shared out unevenly."""
        return self._batches.last_weight if step == len(self) - 1 else 1.0

    def one_sample(self, position: int) -> Batch:
        """The first epoch's sample at this place, loaded in this process."""
        order = self._batches.order(1)
        return self._maker[Keys(1, [int(order[position % len(order)])])]

    def keep_to_first(self, samples: int) -> None:
        """Repeats an epoch's first samples from now on, whose files a timing has just read."""
        self._batches.pool = samples

    def close(self) -> None:
        """Ends persistent workers, which go with the iterator that the loader keeps."""
        self._loader._iterator = None


class _BatchMaker(Dataset[Batch]):
    def __init__(
        self,
        samples: Samples,
        reader: PixelReader,
        collator: Collator,
        seed: int,
        beat: Callable[[], None],
    ) -> None:
        self._samples, self._reader, self._collator = samples, reader, collator
        self._seed, self._beat = seed, beat

    @generators_kept()  # without workers, a data set's draws would change dropout
    def __getitem__(self, keys: Keys) -> Batch:
        loading, collating = Stopwatch(), Stopwatch()
        self._collator.start(len(keys.indices))
        for index in keys.indices:
            with loading:
                rng = np.random.default_rng([self._seed, _AUGMENTATION, keys.epoch, index])
                sample = self._samples.load(index, rng)
            self._beat()  # before any shared memory, which is cleared away by the worker's id
            with collating:
                self._collator.add(*sample)
            del sample  # so that the next can have its memory
        with collating:
            inputs, targets = self._collator.finish(keys.is_workers_last)
        fetched = self._reader.take_cost()
        # Without the reader, a task's decoding cannot be told from its augmenting.
        rest = "augment_s" if fetched.total_s else "decode_s"
        rest_s = max(0.0, loading.seconds - fetched.total_s)
        cost = {"samples": len(keys.indices), rest: rest_s, "collate_s": collating.seconds}
        return Batch(inputs, targets, fetched.model_copy(update=cost))


def _mapped(tensors: Any, change: Callable[[Tensor], object]) -> Any:
    if isinstance(tensors, dict):
        return {name: _mapped(it, change) for name, it in tensors.items()}
    if isinstance(tensors, list | tuple):
        return [_mapped(it, change) for it in tensors]
    return change(tensors) if isinstance(tensors, Tensor) else tensors
