"""How host RAM grows with a configuration's settings. An estimate that errs upward."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypedDict

from sweeper.state.profile import RamFacts
from sweeper.tools.diagnose.findings import Findings

MOST_WORKERS, _LARGEST_BATCH = 512, 65536
_ORDER_BYTES = 8  # a sample's place in the shuffled order


@dataclass(frozen=True)
class RamModel:
    """Predicts the peak of host RAM for any number of workers and batch size."""

    facts: RamFacts
    prefetch_factor: int
    loaders: int  # that have workers at the same time
    samples: int

    @classmethod
    def of(cls, findings: Findings) -> Self:
        """The model of the configuration that was measured."""
        knobs, samples = findings.measured_knobs, findings.profile.train.samples
        loaders = 2 if knobs["persistent_workers"] else 1
        return cls(findings.profile.ram, int(knobs["prefetch_factor"]), loaders, samples)

    def shared_bytes(self, workers: int, batch_size: int) -> int:
        """What the prefetched batches take in /dev/shm."""
        return min(self._prefetched(workers, batch_size), self.samples) * self.facts.sample_bytes

    def holds_all(self, workers: int, batch_size: int) -> bool:
        """Whether the workers prefetch more than a whole epoch."""
        return self._prefetched(workers, batch_size) > self.samples

    def _prefetched(self, workers: int, batch_size: int) -> int:
        return (workers * self.prefetch_factor + 1) * batch_size if workers else 0

    def peak_bytes(self, workers: int, batch_size: int) -> int:
        """The trainer, its workers and their batches together."""
        facts, batch_size = self.facts, min(batch_size, self.samples)
        alone = facts.peak_bytes + facts.step_bytes_per_sample * (batch_size - facts.batch_size)
        if not workers:  # the next batch is made while the last is still held
            return alone + batch_size * facts.sample_bytes
        # Reading a Python object copies its page, so a worker ends up with all of a list.
        worker_bytes = self.loaders * workers * (facts.worker_bytes + facts.list_bytes)
        return alone + worker_bytes + facts.forked_bytes + self.shared_bytes(workers, batch_size)


class RamForecast(TypedDict):
    """What a configuration needs of host RAM, how that grows, and the most that fits the limit."""

    at_most_bytes: int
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
    return {
        "at_most_bytes": peak(workers, batch_size),
        "bytes_per_worker": peak(2, batch_size) - peak(1, batch_size),
        "bytes_per_batch_sample": peak(workers, full_batch) - peak(workers, full_batch - 1),
        "bytes_per_data_sample": _ORDER_BYTES + list_bytes / samples,
        "limit_bytes": limit,
        "most_workers": _largest(range(MOST_WORKERS + 1), lambda it: peak(it, batch_size), limit),
        "largest_batch_size": _largest(batch_sizes, lambda it: peak(workers, it), limit),
        "most_ranks": limit // peak(workers, batch_size),
        "growth_bytes_per_step": findings.timing.growth_bytes_per_step,
    }


def _largest(values: range, bytes_for: Callable[[int], int], limit_bytes: int) -> int | None:
    fitting = bisect.bisect_right(values, limit_bytes, key=bytes_for)
    return values[fitting - 1] if fitting else None
