"""What `sweeper diagnose` and `scale` measure. Times are for a whole pass unless they say so."""

import statistics
from collections.abc import Sequence
from typing import Literal

from sweeper.base.record import Record
from sweeper.config.loading import CacheForecast, LoadCost

_COLD = 1.25  # times as slow as warm files


class StageTimes(Record):
    """The stages of a training or validation pass, each timed alone."""

    samples: int
    load: LoadCost  # of some samples, in one process
    loader_s: float  # with its workers, and files as cold as the whole set would leave them
    floor_s: float  # the model, on a batch that is already on the device
    transfer_s: float
    device_augment_s: float = 0.0

    @property
    def device_s(self) -> float:
        return self.floor_s + self.transfer_s + self.device_augment_s

    @property
    def sample_s(self) -> float:
        return self.load.total_s / self.load.samples


class LoaderFacts(Record):
    """What decides the RAM that a loader comes to hold in a whole run."""

    tensor_bytes: tuple[int, ...] = ()  # one sample's part of each tensor of a batch
    open_video_bytes: int = 0  # at most, in each process that decodes


class RamFacts(Record):
    """The measured parts of host RAM, from which other worker counts are predicted."""

    peak_bytes: int  # without workers or pinned batches
    batch_size: int  # at which that was seen
    step_bytes_per_sample: int  # what one more sample in the batch adds to that
    sample_bytes: int  # in a batch
    worker_bytes: int  # without its batches
    forked_bytes: int  # the trainer's own pages, whose old copies workers keep alive
    list_bytes: int  # the task's sample lists
    train: LoaderFacts = LoaderFacts()
    val: LoaderFacts = LoaderFacts()


class SourceFacts(Record):
    """How large the data's files are, and how many of them miss the page cache."""

    size: tuple[int, int]  # the most usual
    decoded_size: tuple[int, int]
    file_bytes: int  # of the training set
    cold_share: float


class Profile(Record):
    """Each stage of the input pipeline and the model, measured alone."""

    type: Literal["profile"] = "profile"
    train: StageTimes
    val: StageTimes
    loader_cpu_share: float  # of the cores, with the loader alone
    warm_loader_s: float
    cold_loader_s: float | None  # None for a task that reads its files itself
    cold_load: LoadCost | None
    steady_load: LoadCost  # hits, disk reads and misses in the whole set's shares
    ram: RamFacts
    source: SourceFacts | None

    @property
    def warm_samples(self) -> int | None:
        """How many samples were read cold, if the others would be slow in a first epoch only."""
        if not (self.source and self.cold_load and self.cold_loader_s) or self.source.cold_share:
            return None
        return self.cold_load.samples if self.cold_loader_s > _COLD * self.warm_loader_s else None


class EpochTiming(Record):
    """The time of an epoch with loader and model running together."""

    type: Literal["pace"] = "pace"
    epoch_time_s: float
    val_time_s: float
    is_from_parts: bool = False  # as outlasting the loader's queue would have taken too long
    steps: int = 0
    growth_bytes_per_step: float | None = None  # None if there were too few steps to tell
    cache: CacheForecast | None = None
    compile_s: float = 0.0


def joined_s(parts: StageTimes, batch_size: int, workers: int, shared_cores: int | None) -> float:
    """A pass's time from its stages. `shared_cores` is for a model on the workers' own cores."""
    if not workers and shared_cores:
        return parts.loader_s + parts.device_s
    batches, workers = -(-parts.samples // batch_size), max(1, workers)  # a GPU works meanwhile
    # Fewer batches than workers leave some idle, but a batch is never quicker than on one core.
    one_batch_s = parts.sample_s * min(batch_size, parts.samples)
    loader_s = max(parts.loader_s, -(-batches // workers) * one_batch_s)
    first_batch_s = max(one_batch_s, loader_s * min(1.0, workers / batches))
    overlapped_s = max(loader_s + parts.device_s / batches, first_batch_s + parts.device_s)
    if shared_cores is None:
        return overlapped_s
    return max(overlapped_s, parts.device_s + parts.loader_s * min(1.0, workers / shared_cores))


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
