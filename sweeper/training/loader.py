"""Batches whose content depends on seed, epoch and index alone, never on how they are loaded."""

import gc
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sweeper.base.record import updated
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import LoadCost
from sweeper.data.cache.reader import PixelReader
from sweeper.data.media.source import Stopwatch
from sweeper.training.batch_ring import BatchRing, batches_in_flight
from sweeper.training.collation import Collator
from sweeper.training.custom.containers import mapped, rebuilt, tensors_in
from sweeper.training.generators import generators_kept
from sweeper.training.order import BatchOrder, Keys, part_of
from sweeper.training.process_group import ALONE, ProcessGroup
from sweeper.training.task import Samples

_AUGMENTATION = 1  # a random stream apart from the order's
_TIMED_COPIES = 16
_BY_SAMPLE = Tensor, np.ndarray, list


class Batch(NamedTuple):
    """Tensors, or containers of them, and their loading cost. The next may overwrite inputs."""

    inputs: Any
    targets: Any
    cost: LoadCost

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(mapped(self.inputs, change), mapped(self.targets, change), self.cost)

    def pin_memory(self) -> "Batch":
        """Called by the DataLoader, which by itself would not look into a dataclass."""
        return self.map(lambda it: it.pin_memory())

    @property
    def size_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in tensors_in([self.inputs, self.targets]))

    def resized(self, samples: int) -> "Batch":
        """Repeat these samples up to a size, for timing a model without waiting for a loader."""
        rows = np.arange(samples) % self.cost.samples

        def repeated(part: Any) -> Any:
            if not isinstance(part, list):
                return part[rows]
            if part and all(isinstance(it, str | bytes) for it in part):  # one for each sample
                return [part[row] for row in rows]
            return rebuilt(part, dict(enumerate(mapped(it, repeated, _BY_SAMPLE) for it in part)))

        inputs, targets = repeated([self.inputs, self.targets])
        return Batch(inputs, targets, LoadCost(samples=samples))


class Loader:
    """A DataLoader for one split. `batch_size` and `sample_count` are this rank's."""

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
        workers, prefetch_factor = int(knobs["workers"]), int(knobs["prefetch_factor"])
        batch_size = int(knobs["batch_size"])
        indices = range(len(samples))
        if is_training:
            self._batches = BatchOrder(indices, batch_size, seed, process_group)
        else:  # no step is taken together, so no sample need be repeated to even the parts out
            own = part_of(len(indices), process_group.rank, process_group.size)
            self._batches = BatchOrder(own, batch_size, None)
        self.global_sample_count = self._batches.global_sample_count
        self._maker = _BatchMaker(samples, reader, Collator(), seed, beat)
        self._ring_size = batches_in_flight(workers, prefetch_factor) if workers else 0
        self.device, self.sample_count = device, self._batches.sample_count
        self.batch_size = min(batch_size, self.sample_count)
        self.last_size = self._batches.last_size
        self.is_persistent = bool(workers and knobs["persistent_workers"])
        self.forking_s = 0.0  # what starting workers took in the latest pass
        self._loader = DataLoader(
            self._maker,
            batch_size=None,
            sampler=self._batches,
            collate_fn=lambda batch: batch,
            num_workers=workers,
            prefetch_factor=prefetch_factor if workers else None,
            persistent_workers=self.is_persistent,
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
        """Iterate over one pass, or over `count` whole batches, going round as often as needed."""
        batches = self._batches
        batches.epoch, batches.only_ends, batches.count = epoch, only_ends, count
        if not self._ring_size:
            return iter(self._loader)
        collator, started = self._maker.collator, time.perf_counter()
        if is_new := self._loader._iterator is None:  # an abandoned pass may still fill the old
            collator.ring = BatchRing(self._ring_size)
        assert collator.ring is not None
        iterator = iter(self._loader)
        self.forking_s = time.perf_counter() - started if is_new else 0.0
        return _releasing(iterator, collator.ring)

    def weight_of(self, step: int) -> float:
        """The factor on this rank's loss. Only the last step can be shared out unevenly."""
        return self._batches.last_weight if step == len(self) - 1 else 1.0

    def one_sample(self, position: int) -> Batch:
        """Load the first epoch's sample at this position, in this process."""
        order = self._batches.order(1)
        return self._maker[Keys(1, [int(order[position % len(order)])])]

    def keep_to_first(self, samples: int) -> None:
        """Repeat only an epoch's first samples from now on, whose files a timing has just read."""
        self._batches.pool = samples

    def close(self) -> None:
        """End persistent workers, by dropping the iterator that the DataLoader keeps."""
        self._loader._iterator = self._maker.collator.ring = None


def _releasing(batches: Iterator[Batch], ring: BatchRing) -> Iterator[Batch]:
    """Frees the ring's RAM after a whole pass, so that training and validation take turns in it."""
    last = None
    for last, batch in enumerate(batches):  # noqa: B007
        yield batch
    ring.release(but=last)


@dataclass
class _BatchMaker(Dataset[Batch]):
    """A data set of whole batches, which times the stages of loading each."""

    samples: Samples
    reader: PixelReader
    collator: Collator
    seed: int
    beat: Callable[[], None]

    @generators_kept()  # without workers, a data set's draws would change dropout
    def __getitem__(self, keys: Keys) -> Batch:
        loading, collating = Stopwatch(), Stopwatch()
        self.collator.start(len(keys.indices), keys.number)
        for index in keys.indices:
            with loading:
                rng = np.random.default_rng([self.seed, _AUGMENTATION, keys.epoch, index])
                sample = self.samples.load(index, rng)
            self.beat()  # before any shared memory, which is cleared away by the worker's id
            with collating:
                self.collator.add(*sample)
            del sample  # so that the next can have its memory
        with collating:
            inputs, targets = self.collator.finish()
        fetched = self.reader.take_cost()
        cost = updated(fetched, samples=len(keys.indices), collate_s=collating.seconds)
        rest_s = max(0.0, loading.seconds - fetched.total_s)
        # Without the reader, a task's decoding cannot be told from its augmenting.
        if not fetched.total_s:
            return Batch(inputs, targets, updated(cost, decode_s=rest_s))
        return Batch(inputs, targets, updated(cost, augment_s=rest_s))


class Transfer:
    """Copies batches to the device without waiting for it, and times the first few copies."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._copies: list[tuple[torch.cuda.Event, torch.cuda.Event, int]] = []

    def __call__(self, batch: Batch) -> Batch:
        is_timed = self._device.type == "cuda" and len(self._copies) < _TIMED_COPIES
        start = _mark() if is_timed else None
        moved = batch.map(lambda it: it.to(self._device, non_blocking=True))
        if start is not None:
            self._copies.append((start, _mark(), batch.cost.samples))
        return moved

    def seconds_for(self, samples: int) -> float:
        """The time to copy so many samples; zero on a CPU. Synchronise the device first."""
        each_ms: list[float] = [start.elapsed_time(end) / n for start, end, n in self._copies]
        return samples * statistics.median(each_ms or [0.0]) / 1000


def _mark() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event
