"""What ladders leave in a sweep's record."""

import statistics
from dataclasses import dataclass, field, replace

from sweeper.state.events import RunEnded
from sweeper.state.trial import Measurement, Quality, Trial


@dataclass
class AblationHistory:
    anchors: dict[str, int] = field(default_factory=dict)  # by knob, its latest ladder's `around`
    endings: dict[str, RunEnded] = field(default_factory=dict)  # likewise
    # Neither counts against the sweep's own limits.
    spent_s: float = 0.0
    added_trials: int = 0

    def unfinished_around(self, knob: str) -> int | None:
        ended = self.endings.get(knob)
        return self.anchors[knob] if ended and ended.ending not in ("space", "failing") else None


def at_the_sweeps_pace(trials: list[Trial], anchor: int, sitting: int) -> list[Trial]:
    """A machine's speed drifts between a sweep and its ladder, and both stand on one front.

    So the ladder's times are scaled by how the trials that both timed have changed. If its anchor
    was not timed again, nothing links the two, and they are only estimates.
    """
    is_linked = any(it.is_alone for it in trials[anchor].readings if it.sitting == sitting)
    drifts = [drift for trial in trials if (drift := _drift(trial, sitting))]
    factor = 1 / statistics.geometric_mean(drifts or [1])
    most = Quality.ALONE_WHOLE_PASS if is_linked else Quality.BESIDE_OTHERS
    earlier = [it.sitting for it in trials[anchor].readings if it.sitting < sitting]
    counts_as = max(earlier) if is_linked and earlier else sitting

    def restated(it: Measurement) -> Measurement:
        if it.sitting != sitting or it.quality == Quality.OTHER_HARDWARE:
            return it
        time_s, quality = factor * it.epoch_time_s, min(it.quality, most)
        return replace(it, epoch_time_s=time_s, quality=quality, sitting=counts_as)

    return [replace(trial, readings=tuple(map(restated, trial.readings))) for trial in trials]


def _drift(trial: Trial, sitting: int) -> float | None:
    alone = [it for it in trial.readings if it.is_alone]
    now = [it.epoch_time_s for it in alone if it.sitting == sitting]
    before = [it.epoch_time_s for it in alone if it.sitting < sitting]
    return statistics.median(now) / statistics.median(before) if now and before else None
