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
        """The median of the best readings.

        A neighbour only ever slows a trial. So if it was faster beside one than alone, something
        else disturbed the reading alone, and the lower figure is nearer the truth.
        """
        medians = [
            statistics.median(times_s)
            for trust in {self.trust, Trust.BESIDE_OTHERS}
            if (times_s := [it.epoch_time_s for it in self.readings if it.trust == trust])
        ]
        return min(medians, default=None)

    @property
    def epoch_time_estimated(self) -> bool:
        return self.trust < Trust.ALONE_WHOLE_PASS
