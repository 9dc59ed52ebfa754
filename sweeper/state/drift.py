"""Comparing epoch times across the launches of a sweep, between which a machine's speed drifts."""

import statistics
from dataclasses import replace

from sweeper.state.trial import Measurement, Quality, Trial


def speedup_over(trial: Trial, other: Trial) -> float | None:
    """How many times as fast `trial` is as `other`; None unless one launch timed both."""
    if not (trial.epoch_time_s and other.epoch_time_s):
        return None
    if trial.launch == other.launch:
        return other.epoch_time_s / trial.epoch_time_s
    # A resume that has timed only one of them again leaves the earlier comparison standing.
    own, others = _alone_by_launch(trial), _alone_by_launch(other)
    if (launch := max(own.keys() & others.keys(), default=None)) is None:
        return None
    return statistics.median(others[launch]) / statistics.median(own[launch])


def _alone_by_launch(trial: Trial) -> dict[int, list[float]]:
    times_s: dict[int, list[float]] = {}
    for measurement in trial.measurements:
        if measurement.is_alone or measurement.was_alone:
            times_s.setdefault(measurement.launch, []).append(measurement.epoch_time_s)
    return times_s


def rescaled_after_resume(trials: list[Trial], number: int, new: Measurement) -> list[Trial]:
    """Rescales earlier launches' times by how trial `number`, now timed alone again, has changed.

    Old and new trials can then share a front. The old times also become estimates, which any time
    taken alone from now on replaces.
    """
    before_s = _alone_before_s(trials[number], new.launch)
    drift = new.epoch_time_s / before_s if before_s else 1.0

    def rescaled(old: Measurement) -> Measurement:
        if old.launch == new.launch or old.quality == Quality.OTHER_HARDWARE:
            return old
        was_alone = old.is_alone or old.was_alone
        quality = Quality.ON_A_SUBSET if was_alone else Quality.PROBE
        return replace(
            old, epoch_time_s=drift * old.epoch_time_s, quality=quality, was_alone=was_alone
        )

    return [
        replace(trial, measurements=tuple(map(rescaled, trial.measurements))) for trial in trials
    ]


def rescaled_after_ablation(trials: list[Trial], anchor: int, launch: int) -> list[Trial]:
    """Rescales an ablation's times by how the trials that the sweep also timed have changed.

    Both stand on one front. If the ablation's anchor was not timed again, nothing links the two,
    and its times are only estimates.
    """
    is_linked = any(it.is_alone for it in trials[anchor].measurements if it.launch == launch)
    drifts = [drift for trial in trials if (drift := _drift(trial, launch))]
    factor = 1 / statistics.geometric_mean(drifts or [1])
    most = Quality.ALONE_WHOLE_PASS if is_linked else Quality.BESIDE_OTHERS
    earlier = [it.launch for it in trials[anchor].measurements if it.launch < launch]
    counts_as = max(earlier) if is_linked and earlier else launch

    def rescaled(old: Measurement) -> Measurement:
        if old.launch != launch or old.quality == Quality.OTHER_HARDWARE:
            return old
        time_s, quality = factor * old.epoch_time_s, min(old.quality, most)
        return replace(old, epoch_time_s=time_s, quality=quality, launch=counts_as)

    return [
        replace(trial, measurements=tuple(map(rescaled, trial.measurements))) for trial in trials
    ]


def _drift(trial: Trial, launch: int) -> float | None:
    now = [it.epoch_time_s for it in trial.measurements if it.is_alone and it.launch == launch]
    before_s = _alone_before_s(trial, launch)
    return statistics.median(now) / before_s if now and before_s else None


def _alone_before_s(trial: Trial, launch: int) -> float | None:
    times_s = [it.epoch_time_s for it in trial.measurements if it.is_alone and it.launch < launch]
    return statistics.median(times_s) if times_s else None
