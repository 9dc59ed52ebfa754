"""How long a program's epochs take: as it reports, or else by when its lines arrive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sweeper.script.epochs import SeenEpoch
from sweeper.script.metrics import Metrics

_AT_ONCE_S = 0.01
_ENOUGH_STEPS, _ENOUGH_S = 40, 1.0  # to outlast a loader's queue


@dataclass(frozen=True)
class EpochTime:
    """An epoch's duration. It is steady if it is free of warm-up and was measured on its own."""

    seconds: float
    is_steady: bool
    # As the start-up hook measured them.
    wait_s: float | None = None
    val_s: float | None = None


def epoch_times(epochs: Sequence[SeenEpoch], started_at: float, done: int) -> list[EpochTime]:
    """Times each epoch. Of lines that a buffer held back, only the total time is known."""
    bursts: list[list[SeenEpoch]] = []
    for epoch in epochs:
        if not bursts or epoch.ended_at - bursts[-1][-1].ended_at >= _AT_ONCE_S:
            bursts.append([])
        bursts[-1].append(epoch)
    times, before_at, previous_s = list[EpochTime](), started_at, 0.0
    before = min(done, epochs[0].number - 1) if epochs else 0
    for burst in bursts:
        each_s = (burst[-1].ended_at - before_at) / (burst[-1].number - before)
        for epoch in burst:
            reported_s = written_s = epoch.values.get("epoch_time_s")
            if reported_s and previous_s and _is_running_total(reported_s, previous_s, each_s):
                reported_s -= previous_s
            previous_s = written_s or 0.0
            is_steady = bool(times) and (reported_s is not None or len(burst) == 1)
            times.append(EpochTime(reported_s or max(each_s, 1e-6), is_steady))
        before_at, before = burst[-1].ended_at, burst[-1].number
    return times


def _is_running_total(reported_s: float, previous_s: float, seen_s: float) -> bool:
    """As Ultralytics' `time` is: more than has passed since the last epoch, and up by just that."""
    return reported_s > 1.25 * seen_s and 0.5 * seen_s <= reported_s - previous_s <= 1.25 * seen_s


@dataclass(frozen=True)
class StepEstimate:
    """An epoch time scaled up from steps. It is converged once more steps would add little."""

    epoch_time_s: float
    data_wait_fraction: float | None
    is_converged: bool


@dataclass(frozen=True)
class _Step:
    """One step line, and when it arrived."""

    at: float
    step: float
    wait_s: float | None  # so far in its epoch


class StepLog:
    """The arrival times of a program's step lines, from which a probe estimates the epoch time."""

    def __init__(self) -> None:
        self._seen: list[_Step] = []
        self.steps: int | None = None  # in an epoch
        self.first_at: float | None = None

    def add(self, metrics: Metrics, now: float) -> None:
        if (step := metrics.values.get("step")) is None or metrics.source == "file":
            return
        steps = int(metrics.values.get("steps", 0)) or self.steps
        if self.steps not in (None, steps):
            return  # another bar, such as that of validation
        self.steps, self.first_at = steps, self.first_at or now
        # Ranks repeat a step, and a lagging one names an earlier. Only a new epoch starts again.
        latest = self._seen[-1].step if self._seen else -math.inf
        if step > latest or (step < latest / 2 and latest >= (steps or math.inf) / 2):
            self._seen.append(_Step(now, step, metrics.values.get("data_wait_s")))

    @property
    def share(self) -> float | None:
        return min(1.0, self._seen[-1].step / self.steps) if self._seen and self.steps else None

    def estimate(self) -> StepEstimate | None:
        """Scales up the later half of the steps so far; None if there are too few."""
        strides = [(one, two) for one, two in pairwise(self._seen) if two.step > one.step > 0]
        window = strides[len(strides) // 2 :]
        seconds = sum(two.at - one.at for one, two in window)
        count = sum(two.step - one.step for one, two in window)
        if not self.steps or len(strides) < 2 or seconds < _AT_ONCE_S:
            return None
        waits = [
            two.wait_s - one.wait_s
            for one, two in window
            if two.wait_s is not None and one.wait_s is not None
        ]
        return StepEstimate(
            epoch_time_s=seconds / count * self.steps,
            data_wait_fraction=min(1.0, max(0.0, sum(waits) / seconds)) if waits else None,
            is_converged=2 * count >= min(_ENOUGH_STEPS, self.steps) and seconds >= _ENOUGH_S,
        )
