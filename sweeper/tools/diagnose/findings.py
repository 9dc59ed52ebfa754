"""Everything that a diagnosis has measured."""

import statistics
from dataclasses import dataclass, field
from typing import Literal

from sweeper.config.knobs import KnobValues
from sweeper.standalone.prober import Trace
from sweeper.state.events import Usage
from sweeper.state.profile import EpochTiming, Profile
from sweeper.system.nvml import OtherUse

Purpose = Literal["remedy", "larger_model", "asked"]


@dataclass(frozen=True)
class Machine:
    description: str
    has_gpu: bool
    cores: int
    has_amp: bool
    shared_memory_bytes: int
    ram_limit_bytes: int
    is_ram_limit_given: bool
    gpu_memory_bytes: int | None = None
    other_gpu_use: OtherUse | None = None
    others_cores: float = 0.0  # that other programs kept busy, before the first probe


@dataclass(frozen=True)
class Change:
    knobs: KnobValues
    may_change_accuracy: bool
    purpose: Purpose = "remedy"


@dataclass
class Attempt:
    """One change to the configuration, and how that went."""

    change: Change
    paces: list[EpochTiming] = field(default_factory=list)
    failure: str | None = None  # with no paces and no failure, the budget ran out first

    @property
    def pace(self) -> EpochTiming | None:
        """The mean of its probes."""
        if not self.paces:
            return None
        times_s = {
            name: statistics.fmean(getattr(pace, name) for pace in self.paces)
            for name in ("epoch_time_s", "val_time_s")
        }
        return self.paces[0].model_copy(update=times_s)


@dataclass
class Findings:
    knobs: KnobValues
    machine: Machine
    profile: Profile
    present: Attempt  # no change
    trace: Trace
    usage: Usage
    is_demo: bool
    # Set if the configuration as given could not run: why, and what was measured in its place.
    failure: str | None = None
    measured_with: KnobValues = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def pace(self) -> EpochTiming:
        assert self.present.pace is not None
        return self.present.pace

    @property
    def measured_knobs(self) -> KnobValues:
        return self.knobs | self.measured_with
