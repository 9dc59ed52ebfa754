"""How host RAM grows with a configuration's settings. An estimate that errs upward."""

import bisect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypedDict

from sweeper.state.profile import RamFacts
from sweeper.tools.diagnose.findings import Findings

MOST_WORKERS, _LARGEST_BATCH = 512, 65536
_ORDER_BYTES = 8  # a sample's place in the shuffled order
_COPIES_PENDING = 2  # batches that the host is done with, while the GPU has yet to copy them


@dataclass(frozen=True)
class RamModel:
    """Predicts the peak of host RAM for any number of workers and batch size."""

    facts: RamFacts
    prefetch_factor: int
    loaders: int  # that have workers at the same time
    samples: int
    val_samples: int
    is_pinned: bool

    @classmethod
    def of(cls, findings: Findings) -> Self:
        """The model of the configuration that was measured."""
        knobs, profile = findings.measured_knobs, findings.profile
        return cls(
            facts=profile.ram,
            prefetch_factor=int(knobs["prefetch_factor"]),
            loaders=2 if knobs["persistent_workers"] else 1,
            samples=profile.train.samples,
            val_samples=profile.val.samples,
            is_pinned=findings.machine.has_gpu and bool(knobs["pin_memory"]),
        )

    def shared_bytes(self, workers: int, batch_size: int) -> int:
        """What the prefetched batches take in /dev/shm."""
        return min(self._prefetched(workers, batch_size), self.samples) * self.facts.sample_bytes

    def pinned_bytes(self, workers: int, batch_size: int) -> int:
        """The page-locked copies of the prefetched batches, as torch's host allocator holds them.

        It rounds each tensor up to a power of two, and keeps a freed block for that size alone. So
        validation reuses training's blocks only where the sizes agree, as does a short last batch.
        """
        if not self.is_pinned:
            return 0
        most = workers * self.prefetch_factor + 1 + _COPIES_PENDING
        train = _blocks(self.facts.train.tensor_bytes, self.samples, batch_size, most)
        val = _blocks(self.facts.val.tensor_bytes, self.val_samples, batch_size, most)
        return sum(size * count for size, count in (train | val).items())

    def open_video_bytes(self, workers: int) -> int:
        """What the processes that decode keep open of long videos."""
        each = self.facts.train.open_video_bytes, self.facts.val.open_video_bytes
        takes_turns = workers and self.loaders == 1
        return max(1, workers) * (max(each) if takes_turns else sum(each))

    def holds_all(self, workers: int, batch_size: int) -> bool:
        """Whether the workers prefetch more than a whole epoch."""
        return self._prefetched(workers, batch_size) > self.samples

    def _prefetched(self, workers: int, batch_size: int) -> int:
        return (workers * self.prefetch_factor + 1) * batch_size if workers else 0

    def peak_bytes(self, workers: int, batch_size: int) -> int:
        """The trainer, its workers and their batches together."""
        held_bytes = self.pinned_bytes(workers, batch_size) + self.open_video_bytes(workers)
        return held_bytes + self.even_bytes(workers, batch_size)

    def even_bytes(self, workers: int, batch_size: int) -> int:
        """The part of the peak that grows evenly with the batch."""
        facts, batch_size = self.facts, min(batch_size, self.samples)
        alone = facts.peak_bytes + facts.step_bytes_per_sample * (batch_size - facts.batch_size)
        if not workers:  # the next batch is made while the last is still held
            return alone + batch_size * facts.sample_bytes
        # Reading a Python object copies its page, so a worker ends up with all of a list.
        worker_bytes = self.loaders * workers * (facts.worker_bytes + facts.list_bytes)
        return alone + worker_bytes + facts.forked_bytes + self.shared_bytes(workers, batch_size)


def _blocks(
    tensor_bytes: tuple[int, ...], samples: int, batch_size: int, most: int
) -> Counter[int]:
    """The most blocks of each size that a pass holds at once, with up to `most` batches."""
    whole, rest = divmod(samples, batch_size)

    def of_batches(count: int, size: int) -> Counter[int]:
        sizes = [1 << (size * it - 1).bit_length() for it in tensor_bytes if size * it]
        return Counter(sizes * count)

    at_the_end = of_batches(min(whole, most - 1), batch_size) + of_batches(1, rest)
    return of_batches(min(whole, most), batch_size) | at_the_end


class RamForecast(TypedDict):
    """What a configuration needs of host RAM, how that grows, and the most that fits the limit."""

    at_most_bytes: int
    pinned_bytes: int  # of that
    open_video_bytes: int  # likewise
    bytes_per_worker: int
    bytes_per_batch_sample: int
    bytes_per_data_sample: float
    limit_bytes: int
    most_workers: int | None  # None if no number fits
    largest_batch_size: int | None
    most_ranks: int
    growth_bytes_per_step: float | None


def ram_forecast(findings: Findings) -> RamForecast:
    """The forecast for the configuration as it was given, even if a smaller one was measured."""
    model, profile = RamModel.of(findings), findings.profile
    peak, limit = model.peak_bytes, findings.machine.ram_limit_bytes
    workers, batch_size = int(findings.knobs["workers"]), int(findings.knobs["batch_size"])
    full_batch, samples = min(batch_size, model.samples), model.samples + profile.val.samples
    list_bytes = (1 + model.loaders * workers) * profile.ram.list_bytes
    batch_sizes = range(1, min(_LARGEST_BATCH, model.samples) + 1)
    even, pinned_bytes = model.even_bytes, model.pinned_bytes(workers, batch_size)
    # Pinned RAM grows in jumps, so a sample is given its share.
    sample_bytes = even(workers, full_batch) - even(workers, full_batch - 1)
    return {
        "at_most_bytes": peak(workers, batch_size),
        "pinned_bytes": pinned_bytes,
        "open_video_bytes": model.open_video_bytes(workers),
        "bytes_per_worker": peak(2, batch_size) - peak(1, batch_size),
        "bytes_per_batch_sample": sample_bytes + pinned_bytes // full_batch,
        "bytes_per_data_sample": _ORDER_BYTES + list_bytes / samples,
        "limit_bytes": limit,
        "most_workers": _largest(range(MOST_WORKERS + 1), lambda it: peak(it, batch_size), limit),
        "largest_batch_size": _largest(batch_sizes, lambda it: peak(workers, it), limit),
        "most_ranks": limit // peak(workers, batch_size),
        "growth_bytes_per_step": findings.timing.growth_bytes_per_step,
    }


def _largest(values: range, bytes_for: Callable[[int], int], limit_bytes: int) -> int | None:
    """A value that fits while the next does not. A last batch's block can make the curve dip."""
    fitting = bisect.bisect_right(values, limit_bytes, key=bytes_for)
    return values[fitting - 1] if fitting else None
