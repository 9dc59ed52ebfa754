"""What a job takes of its slot beyond its epochs' own times, as the journal shows it."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sweeper.state.events import Epoch


@dataclass(frozen=True)
class Overhead:
    """One finished training job's overheads. A part that it could not show is None."""

    outside_s: float | None  # starting, ending, and what follows one epoch
    warm_up_s: float | None  # its first epoch's time beyond a steady one's
    between_s: float | None  # from one epoch to the next, mostly for the checkpoint


class Arrival(NamedTuple):
    """An epoch, and when it was recorded. None if that was held up until a later one's score."""

    epoch: Epoch
    at_s: float | None


def overhead_of(
    arrivals: Sequence[Arrival], busy_s: float, earlier: Sequence[Epoch] = ()
) -> Overhead | None:
    """From a job's epochs and busy time. `earlier` are the same run's epochs, for comparison."""
    epochs = [arrival.epoch for arrival in arrivals]
    marks = [(index, it.at_s) for index, it in enumerate(arrivals) if it.at_s is not None]
    if not marks or not all(epoch.is_trained for epoch in epochs):
        return None
    (first, first_s), (_, last_s) = marks[0], marks[-1]
    outside_s = busy_s - (last_s - first_s) - _work_s(epochs[: first + 1])
    if outside_s < 0:  # its first epochs came from a checkpoint, or it has no busy time
        return None
    # The confirming score's time is not recorded, and would pass for overhead.
    end, end_s = next((it for it in reversed(marks) if not epochs[it[0]].score), marks[0])
    gaps_s = end_s - first_s - _work_s(epochs[first + 1 : end + 1])
    steady_s = median_of(it.train_time_s for it in (*earlier, *epochs[1:]) if it.is_steady)
    is_filling = epochs[0].cache_fill_s > 0  # which has a forecast of its own
    return Overhead(
        outside_s=None if epochs[first].score else outside_s,
        warm_up_s=None if steady_s is None or is_filling else epochs[0].train_time_s - steady_s,
        between_s=max(0.0, gaps_s / (end - first)) if end > first else None,
    )


def median_of(values: Iterable[float | None]) -> float | None:
    """The median of the values that are known, if any is."""
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _work_s(epochs: Sequence[Epoch]) -> float:
    return sum(epoch.train_time_s + epoch.val_time_s + epoch.cache_fill_s for epoch in epochs)
