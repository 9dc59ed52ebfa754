"""Where the time of loading goes, and what the cache would do for a data set."""

from pathlib import Path
from typing import Literal, Self

from sweeper.base.record import Record
from sweeper.config.options import CacheSettings

# "loader" is for a command, whose stages cannot be told apart.
Bottleneck = Literal["loader", "storage", "decode", "augment", "transfer", "compute", "validation"]
BOTTLENECK_WORDS: dict[Bottleneck, str] = {
    "loader": "loading data",
    "storage": "reading files",
    "decode": "decoding and resizing",
    "augment": "augmenting",
    "transfer": "copying batches",
    "compute": "the model",
    "validation": "validation",
}
DEFAULT_CACHE_BYTES = 50 * 2**30
# Workers overlap the model, so any lasting wait means that they are the slower side.
_STARVED_WITH_WORKERS, _STARVED_WITHOUT = 0.25, 0.5


class CacheAccess(Record):
    """One command's use of the cache."""

    settings: CacheSettings
    data: str  # the data set's name in `sweeper cache`
    since: float  # Unix time; what the command has used since then is not removed to make room
    sizes: tuple[tuple[int, int], ...] = ()  # of a sweep, which one decoding can serve


class Fetches(Record):
    """Requests for pixels that were served in one way."""

    count: int = 0
    seconds: float = 0.0

    def __add__(self, other: Self) -> "Fetches":
        return Fetches(count=self.count + other.count, seconds=self.seconds + other.seconds)


class LoadCost(Record):
    """What some samples took, summed over workers."""

    samples: int = 0
    frames_decoded: int = 0
    read_s: float = 0.0
    decode_s: float = 0.0  # with resizing
    augment_s: float = 0.0
    collate_s: float = 0.0
    fill_s: float = 0.0  # adding to the cache, which later epochs are spared
    # Reading and decoding again, by where the pixels came from.
    hits: Fetches = Fetches()  # from the cache, in RAM
    disk_reads: Fetches = Fetches()  # from the cache, on disk
    misses: Fetches = Fetches()  # from the source

    def __add__(self, other: Self) -> "LoadCost":
        return LoadCost(**{name: value + getattr(other, name) for name, value in self})

    def per_sample(self) -> dict[str, float]:
        stages = ("read_s", "decode_s", "augment_s", "collate_s")
        return {name: getattr(self, name) / self.samples for name in stages if self.samples}

    @property
    def total_s(self) -> float:
        return self.read_s + self.decode_s + self.augment_s + self.collate_s + self.fill_s

    @property
    def miss_share(self) -> float:
        return self.misses.count / max(
            1, self.hits.count + self.disk_reads.count + self.misses.count
        )


class CacheForecast(Record):
    """For a whole data set at one size."""

    folder: Path
    needed_bytes: int
    filled_bytes: int
    room_bytes: int  # the bound, or less if the disk is short
    free_disk_bytes: int
    free_ram_bytes: int
    fill_s: float  # for what is missing and fits
    # Shares of a training epoch's reads.
    hit_share: float
    disk_share: float
    miss_share: float

    @property
    def is_all_in_ram(self) -> bool:
        """Whether reads are already as quick as they will ever be."""
        return self.hit_share == 1 and self.filled_bytes == self.needed_bytes


class TimeSplit(Record):
    """Some training steps. What is not waiting or transfer is compute."""

    total_s: float
    data_wait_s: float
    transfer_s: float
    load: LoadCost


def slowest_stage(load: LoadCost, transfer_s: float) -> Bottleneck:
    """Copying pixels out of RAM and into a batch is part of getting them to the model."""
    stages: dict[Bottleneck, float] = {
        "decode": load.decode_s,
        "storage": load.read_s - load.hits.seconds,
        "augment": load.augment_s,
        "transfer": load.hits.seconds + load.collate_s + transfer_s,
    }
    return max(stages, key=stages.__getitem__)


def bottleneck_of(split: TimeSplit, workers: int, val_to_train: float) -> Bottleneck:
    """From what any training can record, without measuring its parts alone."""
    if val_to_train > 1:
        return "validation"
    if split.data_wait_s >= split.total_s * (
        _STARVED_WITH_WORKERS if workers else _STARVED_WITHOUT
    ):
        return slowest_stage(split.load, split.transfer_s) if split.load.samples else "loader"
    return "transfer" if 2 * split.transfer_s > split.total_s - split.data_wait_s else "compute"


def needed_side(source: tuple[int, int], decoded: tuple[int, int]) -> int:
    """The shorter side of the smallest copy of a source that need not be enlarged for decoding."""
    return max(
        -(-min(source) * wanted // side) for wanted, side in zip(decoded, source, strict=True)
    )
