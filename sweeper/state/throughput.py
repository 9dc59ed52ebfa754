"""What `sweeper scale` measures at one number of ranks."""

import statistics
from collections.abc import Sequence
from typing import Literal

from sweeper.base.record import Record


class Throughput(Record):
    """A run's speed. Fractions are of a steady training pass, and None was not measured."""

    type: Literal["throughput"] = "throughput"
    samples: float | None  # in an epoch, on all ranks together
    epoch_times_s: tuple[float, ...]  # in order, the warm-up epoch among them
    is_scaled_up: bool = False  # from the steady steps of part of an epoch
    val_time_s: float | None = None
    startup_s: float = 0.0
    data_wait_fraction: float | None = None
    sync_fraction: float | None = None


def steady_s(passes_s: Sequence[float]) -> float:
    """The median pass without the first, which starts workers, picks kernels and reads cold."""
    return statistics.median(passes_s[1:] or passes_s)
