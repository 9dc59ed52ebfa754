"""Comparing epoch times, on a machine whose speed drifts from one run of a sweep to the next."""

import statistics
from dataclasses import replace

from sweeper.state.trial import Measurement, Quality, Trial


def speedup_over(trial: Trial, other: Trial) -> float | None:
    """How many times as fast `trial` is as `other`; None unless both were timed in one sitting."""
    if not (trial.epoch_time_s and other.epoch_time_s):
        return None
    if trial.sitting == other.sitting:
        return other.epoch_time_s / trial.epoch_time_s
    # A resume that has timed only one of them again leaves the earlier comparison standing.
    own, others = _alone_by_sitting(trial), _alone_by_sitting(other)
    if (sitting := max(own.keys() & others.keys(), default=None)) is None:
        return None
    return statistics.median(others[sitting]) / statistics.median(own[sitting])


def _alone_by_sitting(trial: Trial) -> dict[int, list[float]]:
    times_s: dict[int, list[float]] = {}
    for reading in trial.readings:
        if reading.is_alone or reading.was_alone:
            times_s.setdefault(reading.sitting, []).append(reading.epoch_time_s)
    return times_s


def at_the_present_pace(trials: list[Trial], number: int, reading: Measurement) -> list[Trial]:
    """Restates earlier sittings' times, once trial `number` has been timed alone in a new one.

    They are scaled by how that trial's time has changed, so that old and new trials share a front.
    They also become estimates, which any time taken alone from now on replaces.
    """
    before = [it for it in trials[number].readings if it.sitting < reading.sitting and it.is_alone]
    drift = 1.0
    if before:
        drift = reading.epoch_time_s / statistics.median(it.epoch_time_s for it in before)

    def restated(old: Measurement) -> Measurement:
        if old.sitting == reading.sitting or old.quality == Quality.OTHER_HARDWARE:
            return old
        was_alone = old.is_alone or old.was_alone
        quality = Quality.ON_A_SUBSET if was_alone else Quality.PROBE
        return replace(
            old, epoch_time_s=drift * old.epoch_time_s, quality=quality, was_alone=was_alone
        )

    return [replace(trial, readings=tuple(map(restated, trial.readings))) for trial in trials]
