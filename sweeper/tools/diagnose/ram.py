"""How host RAM grows with a configuration's settings. An estimate that errs upward."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from sweeper.state.profile import RamFacts
from sweeper.tools.diagnose.findings import Findings

MOST_WORKERS, _LARGEST_BATCH = 512, 65536
_ORDER_BYTES = 8  # a sample's place in the shuffled order


@dataclass(frozen=True)
class RamModel:
    facts: RamFacts
    prefetch_factor: int
    loaders: int  # that have workers at the same time
    samples: int

    @classmethod
    def of(cls, findings: Findings) -> Self:
        knobs, samples = findings.measured_knobs, findings.profile.train.samples
        loaders = 2 if knobs["persistent_workers"] else 1
        return cls(findings.profile.ram, int(knobs["prefetch_factor"]), loaders, samples)

    def shared_bytes(self, workers: int, batch_size: int) -> int:
        """The batches in /dev/shm."""
        return min(self._prefetched(workers, batch_size), self.samples) * self.facts.sample_bytes

    def holds_all(self, workers: int, batch_size: int) -> bool:
        return self._prefetched(workers, batch_size) > self.samples

    def _prefetched(self, workers: int, batch_size: int) -> int:
        return workers * (self.prefetch_factor + 1) * batch_size

    def peak_bytes(self, workers: int, batch_size: int) -> int:
        facts, batch_size = self.facts, min(batch_size, self.samples)
        alone = facts.peak_bytes + facts.step_bytes_per_sample * (batch_size - facts.batch_size)
        if not workers:  # the next batch is made while the last is still held
            return alone + batch_size * facts.sample_bytes
        # Reading a Python object copies its page, so a worker ends up with all of a list.
        forks = (
            self.loaders * workers * (facts.worker_bytes + facts.list_bytes) + facts.forked_bytes
        )
        return alone + forks + self.shared_bytes(workers, batch_size)

    def most_workers(self, batch_size: int, limit_bytes: int) -> int | None:
        return _largest(
            range(MOST_WORKERS + 1), lambda it: self.peak_bytes(it, batch_size), limit_bytes
        )

    def largest_batch(self, workers: int, limit_bytes: int) -> int | None:
        sizes = range(1, min(_LARGEST_BATCH, self.samples) + 1)
        return _largest(sizes, lambda it: self.peak_bytes(workers, it), limit_bytes)


def ram_facts(findings: Findings) -> dict[str, int | float | None]:
    """For the configuration as it was given."""
    model, limit_bytes = RamModel.of(findings), findings.machine.ram_limit_bytes
    workers, batch_size = int(findings.knobs["workers"]), int(findings.knobs["batch_size"])
    some, profile = min(batch_size, model.samples), findings.profile
    return {
        "at_most_bytes": model.peak_bytes(workers, batch_size),
        "bytes_per_worker": model.peak_bytes(2, batch_size) - model.peak_bytes(1, batch_size),
        "bytes_per_batch_sample": model.peak_bytes(workers, some)
        - model.peak_bytes(workers, some - 1),
        "bytes_per_data_sample": _ORDER_BYTES
        + (1 + model.loaders * workers)
        * profile.ram.list_bytes
        / (profile.train.samples + profile.val.samples),
        "limit_bytes": limit_bytes,
        "most_workers": model.most_workers(batch_size, limit_bytes),
        "largest_batch_size": model.largest_batch(workers, limit_bytes),
        "most_ranks": limit_bytes // model.peak_bytes(workers, batch_size),
        "growth_bytes_per_step": findings.pace.growth_bytes_per_step,
    }


def _largest(values: range, bytes_for: Callable[[int], int], limit_bytes: int) -> int | None:
    fitting = bisect.bisect_right(values, limit_bytes, key=bytes_for)
    return values[fitting - 1] if fitting else None
