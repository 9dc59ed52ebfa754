"""What a diagnosis has measured, and the figures that follow directly from it."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, TypedDict

from sweeper.base.record import updated
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import Bottleneck, LoadCost, slowest_stage
from sweeper.standalone.tracer import Trace
from sweeper.state.events import Usage
from sweeper.state.profile import EpochTiming, Profile, StageTimes
from sweeper.system.nvml import OtherUse

NOTABLE_STALL = 0.15  # of an epoch

Purpose = Literal["remedy", "larger_model", "asked"]  # "asked" is by --try


@dataclass(frozen=True)
class MachineFacts:
    """What the machine offers the training, and what other programs take of it."""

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
class KnobChange:
    """Knob values to try in place of the user's."""

    knobs: KnobValues
    may_change_accuracy: bool
    purpose: Purpose = "remedy"


@dataclass
class Attempt:
    """The probes of one change. With no timing and no failure, the budget ran out first."""

    change: KnobChange
    timings: list[EpochTiming] = field(default_factory=list)
    failure: str | None = None

    @property
    def timing(self) -> EpochTiming:
        """The mean of its probes, of which there must be one."""
        epoch_time_s = fmean(it.epoch_time_s for it in self.timings)
        val_time_s = fmean(it.val_time_s for it in self.timings)
        return updated(self.timings[0], epoch_time_s=epoch_time_s, val_time_s=val_time_s)


@dataclass
class Findings:
    """All measurements of one configuration: each stage alone, whole epochs, and each change."""

    knobs: KnobValues
    machine: MachineFacts
    profile: Profile
    present: Attempt  # with no change
    trace: Trace
    usage: Usage
    is_demo: bool
    # Set if the configuration as given could not run: why, and what was measured in its place.
    failure: str | None = None
    measured_with: KnobValues = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def timing(self) -> EpochTiming:
        return self.present.timing

    @property
    def measured_knobs(self) -> KnobValues:
        return self.knobs | self.measured_with

    @property
    def bottleneck(self) -> Bottleneck:
        return bottleneck(self.profile, self.timing)

    @property
    def stall_share(self) -> float:
        """The share of an epoch spent feeding the model. More than feeding can take is noise."""
        train, epoch_time_s = self.profile.train, self.timing.epoch_time_s
        stall_s = max(0.0, epoch_time_s - train.floor_s)
        if not is_loader_bound(train):
            stall_s = min(stall_s, train.loader_s + train.device_s - train.floor_s)
        return stall_s / epoch_time_s

    @property
    def read_costs(self) -> dict[str, float | None]:
        """Seconds for one read from RAM, disk and the source; None for a kind that no probe met."""
        load = self.profile.steady_load + (self.profile.cold_load or LoadCost())
        kinds = {"hit_s": load.hits, "disk_read_s": load.disk_reads, "miss_s": load.misses}
        return {name: it.seconds / it.count if it.count else None for name, it in kinds.items()}


class SampleCosts(TypedDict):
    """The seconds that one sample takes in each stage, in the order that it passes them."""

    sample_read_s: float
    sample_decode_s: float
    sample_augment_s: float
    sample_collate_s: float
    sample_transfer_s: float
    sample_compute_s: float


def sample_costs(times: StageTimes) -> SampleCosts:
    """Divides the measured totals of a pass by the samples behind them."""
    load = times.load.per_sample()
    return {
        "sample_read_s": load["read_s"],
        "sample_decode_s": load["decode_s"],
        "sample_augment_s": load["augment_s"] + times.device_augment_s / times.samples,
        "sample_collate_s": load["collate_s"],
        "sample_transfer_s": times.transfer_s / times.samples,
        "sample_compute_s": times.floor_s / times.samples,
    }


def bottleneck(profile: Profile, timing: EpochTiming) -> Bottleneck:
    """Validation if it takes longer than training, or else training's slowest stage."""
    return "validation" if timing.val_time_s > timing.epoch_time_s else slowest_part(profile.train)


def slowest_part(times: StageTimes) -> Bottleneck:
    """The slowest stage of one pass, on the slower of the loader and the device."""
    if is_loader_bound(times):
        return slowest_stage(times.load, transfer_s=0.0)
    on_device: dict[Bottleneck, float] = {
        "compute": times.floor_s,
        "augment": times.device_augment_s,
        "transfer": times.transfer_s,
    }
    return max(on_device, key=on_device.__getitem__)


def is_loader_bound(times: StageTimes) -> bool:
    """Whether the loader makes batches more slowly than the device takes them."""
    return times.loader_s > times.device_s
