"""Which samples are in which batch, for each rank."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sweeper.training.process_group import ALONE, ProcessGroup

_ORDER = 0  # a random stream apart from the augmentation's
_FEWEST_FOR_NORMS = 2  # batch norm cannot train on one sample


class Keys(NamedTuple):
    """The samples of one batch, with the epoch, which persistent workers would not see change."""

    epoch: int
    indices: list[int]
    number: int = 0  # of the batch, in its pass


class BatchOrder:
    """The loader's sampler. Ranks share out each batch that one process would make of their
    total size, so that their number does not change which samples are in a step.
    """

    def __init__(
        self,
        indices: range,
        batch_size: int,
        seed: int | None,
        process_group: ProcessGroup = ALONE,
    ) -> None:
        """With a `seed` the order is for training, and shuffled."""
        count, step_size = len(indices), batch_size * process_group.size
        self.epoch, self.pool = 0, count
        self.only_ends = False
        self.count: int | None = None
        self._indices, self._batch_size, self._step_size = indices, batch_size, step_size
        self._seed, self._process_group = seed, process_group
        leaves_one = seed is not None and count > step_size > 1 and count % step_size == 1
        self.global_sample_count = count - leaves_one
        whole_steps, left_over = divmod(self.global_sample_count, step_size)
        places, self.last_weight = self._share(left_over) if left_over else (range(0), 1.0)
        self.sample_count = whole_steps * batch_size + len(places)
        self.last_size = len(places) or batch_size  # a rank's may be larger than the others

    def __len__(self) -> int:
        return -(-self.global_sample_count // self._step_size)

    def order(self, epoch: int) -> "np.ndarray[Any, Any]":
        order = np.arange(self._indices.start, self._indices.stop)
        if self._seed is not None:
            np.random.default_rng([self._seed, _ORDER, epoch]).shuffle(order)
        return order[: self.pool]

    def __iter__(self) -> Iterator[Keys]:
        epoch, order, size = self.epoch, self.order(self.epoch), self._step_size
        end = self.count * size if self.count else self.global_sample_count
        starts = range(0, end, size)
        for number, start in enumerate((starts[0], starts[-1]) if self.only_ends else starts):
            places, _ = self._share(min(size, end - start))
            indices = order.take(range(start + places.start, start + places.stop), mode="wrap")
            yield Keys(epoch, indices.tolist(), number)

    def _share(self, count: int) -> tuple[range, float]:
        """This rank's places in a step of `count` samples, and the weight of its loss, by which
        the mean of the ranks' gradients is the mean over the samples."""
        rank, size = self._process_group.rank, self._process_group.size
        fewest = min(_FEWEST_FOR_NORMS, self._batch_size, count)
        busy = min(size, count // fewest)
        if rank >= busy:  # it must take the step all the same
            return range(fewest), 0.0
        places = part_of(count, rank, busy)
        return places, len(places) * size / count


def part_of(count: int, rank: int, ranks: int) -> range:
    """A rank's run of the indices. Runs are nearly equal, and the first is never shorter."""
    return range(-(-count * rank // ranks), -(-count * (rank + 1) // ranks))
