"""One configuration and all that is known of it."""

import statistics
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, get_args

from sweeper.core.events import Epoch, Failure, Timing, Usage
from sweeper.core.knobs import KnobValues

Status = Literal["probed", "running", "paused", "complete", "stopped"] | Failure
FAILURES: tuple[str, ...] = get_args(Failure)
OUT_OF_MEMORY = ("host_oom", "gpu_oom")
SAME_TIME = 1.05  # closer than this, two epoch times are not told apart
BASELINE = 0  # the baseline is always a sweep's first trial


class Trust(IntEnum):
    """How good a reading of the epoch time is."""

    PROBE = 0
    BESIDE_OTHERS = 1
    ALONE_SCALED_UP = 2
    ALONE_WHOLE_PASS = 3


@dataclass(frozen=True)
class Reading:
    epoch_time_s: float
    trust: Trust


@dataclass(frozen=True)
class Trial:
    number: int
    knobs: KnobValues
    drawn: KnobValues
    status: Status = "paused"
    cause: str = ""
    curve: tuple[Epoch, ...] = ()
    curve_from: int | None = None  # the trial that did the training, if not this one
    readings: tuple[Reading, ...] = ()
    last_timing: Timing | None = None
    timing_jobs: int = 0  # in the present run
    cannot_be_timed: bool = False
    was_too_slow: bool = False
    was_retried: bool = False
    usage: Usage = field(default_factory=Usage)
    proposed_at: float = 0.0
    updated_at: float = 0.0

    @property
    def is_baseline(self) -> bool:
        return self.number == BASELINE

    @property
    def has_failed(self) -> bool:
        return self.status in FAILURES

    @property
    def metric(self) -> float | None:
        """The score after the sweep's last epoch; None until then."""
        return self.curve[-1].metric if self.status == "complete" else None

    @property
    def trust(self) -> Trust:
        return max((reading.trust for reading in self.readings), default=Trust.PROBE)

    @property
    def epoch_time_s(self) -> float | None:
        return self._median(Trust.BESIDE_OTHERS if self.is_time_in_doubt else self.trust)

    @property
    def epoch_time_estimated(self) -> bool:
        return self.trust < Trust.ALONE_WHOLE_PASS or self.is_time_in_doubt

    @property
    def is_time_in_doubt(self) -> bool:
        """A neighbour only ever slows a trial. So a single reading alone that is slower than
        those beside one was disturbed by something else, and does not count until repeated."""
        trust, beside_s = self.trust, self._median(Trust.BESIDE_OTHERS)
        best = [reading.epoch_time_s for reading in self.readings if reading.trust == trust]
        return beside_s is not None and len(best) == 1 and best[0] > SAME_TIME * beside_s

    def _median(self, trust: Trust) -> float | None:
        times_s = [reading.epoch_time_s for reading in self.readings if reading.trust == trust]
        return statistics.median(times_s) if times_s else None
