"""Batches whose content depends on seed, epoch and index alone, never on how they are loaded."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from sweeper.core.knobs import KnobValues
from sweeper.training.task import Samples

Key = tuple[int, int]  # epoch, index
_ORDER, _AUGMENTATION = 0, 1  # separate random streams


class Loader:
    def __init__(
        self,
        samples: Samples,
        knobs: KnobValues,
        *,
        seed: int,
        is_training: bool,
        device: torch.device,
        beat: Callable[[], None],
    ) -> None:
        self._batches = _Batches(len(samples), int(knobs["batch_size"]), seed, is_training)
        self.sample_count = self._batches.sample_count
        workers = int(knobs["workers"])
        self._loader = DataLoader(
            _SeededSamples(samples, seed, beat),
            batch_sampler=self._batches,
            num_workers=workers,
            prefetch_factor=int(knobs["prefetch_factor"]) if workers else None,
            persistent_workers=bool(workers and knobs["persistent_workers"]),
            pin_memory=device.type == "cuda" and bool(knobs["pin_memory"]),
            # Any other start method imports torch again in every worker.
            multiprocessing_context="fork" if workers else None,
            # Without its own generator the loader draws from torch's, and so changes dropout.
            generator=torch.Generator(),
        )

    def __len__(self) -> int:
        return len(self._batches)

    def batches(self, epoch: int, only_ends: bool = False) -> Iterator[Any]:
        self._batches.epoch, self._batches.only_ends = epoch, only_ends
        return iter(self._loader)

    def close(self) -> None:
        """Ends persistent workers, which go with the iterator that the loader keeps."""
        self._loader._iterator = None


class _Batches:
    """Keys carry the epoch, since persistent workers never see it change."""

    def __init__(self, count: int, batch_size: int, seed: int, is_training: bool) -> None:
        self.epoch = 0
        self.only_ends = False
        self._count, self._batch_size = count, batch_size
        self._seed, self._is_training = seed, is_training
        # Batch norm cannot train on a last batch of one.
        leaves_one = is_training and count > batch_size > 1 and count % batch_size == 1
        self.sample_count = count - leaves_one

    def __len__(self) -> int:
        return -(-self.sample_count // self._batch_size)

    def __iter__(self) -> Iterator[list[Key]]:
        epoch, order = self.epoch, np.arange(self._count)
        if self._is_training:
            np.random.default_rng([self._seed, _ORDER, epoch]).shuffle(order)
        starts = range(0, self.sample_count, self._batch_size)
        for start in (starts[0], starts[-1]) if self.only_ends else starts:
            yield [(epoch, int(index)) for index in order[start : start + self._batch_size]]


class _SeededSamples(Dataset[Any]):
    def __init__(self, samples: Samples, seed: int, beat: Callable[[], None]) -> None:
        self._samples, self._seed, self._beat = samples, seed, beat

    def __getitem__(self, key: Key) -> Any:
        epoch, index = key
        rng = np.random.default_rng([self._seed, _AUGMENTATION, epoch, index])
        sample = self._samples.load(index, rng)
        self._beat()
        return sample
