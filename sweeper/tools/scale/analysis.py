"""Whether more GPUs pay, from one configuration's throughput at several counts."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sweeper.config.knobs import KnobValue
from sweeper.config.price import Prices
from sweeper.state.throughput import Throughput, steady_s

WORTHWHILE_EFFICIENCY = 0.7
_NEARLY_PERFECT = 0.9
_FASTER = 1.05

Limit = Literal["loader", "sync", "contention", "host_ram", "gpu_memory", "unknown"]


@dataclass(frozen=True)
class Run:
    throughput: Throughput
    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None


@dataclass(frozen=True)
class ScalingRow:
    """Speed-up and efficiency are against the fewest ranks that were timed."""

    ranks: int
    samples_per_s: float | None
    epoch_time_s: float
    epoch_time_estimated: bool
    speedup: float
    efficiency: float
    data_wait_fraction: float | None
    sync_fraction: float | None
    val_time_s: float | None
    startup_s: float
    peak_ram_bytes: int | None  # of all ranks together
    peak_vram_bytes: int | None  # of the fullest GPU

    def whole_run_s(self, epochs: int) -> float:
        return self.startup_s + epochs * (self.epoch_time_s + (self.val_time_s or 0))


@dataclass(frozen=True)
class Untimed:
    ranks: int
    limit: Limit
    cause: str


@dataclass(frozen=True)
class Verdict:
    worthwhile: ScalingRow
    telling: ScalingRow  # the first that is not worth it, or else the widest
    limit: Limit | None  # None if nothing holds the scaling back yet


def scaling_rows(runs: Mapping[int, Sequence[Run]]) -> list[ScalingRow]:
    """Each count's figures are those of its median run; of two, the less disturbed."""
    rows: list[ScalingRow] = []
    for ranks, repeats in sorted(runs.items()):
        by_time = sorted(
            repeats,
            key=lambda it: steady_s(it.throughput.epoch_times_s) / (it.throughput.samples or 1),
        )
        found = by_time[(len(by_time) - 1) // 2].throughput
        epoch_s = steady_s(found.epoch_times_s)
        rate = found.samples / epoch_s if found.samples else None
        speedup = rows[0].epoch_time_s / epoch_s if rows else 1.0
        if rows and rate and rows[0].samples_per_s:  # the same, unless their epochs differ in size
            speedup = rate / rows[0].samples_per_s
        rows.append(
            ScalingRow(
                ranks=ranks,
                samples_per_s=rate,
                epoch_time_s=epoch_s,
                epoch_time_estimated=found.is_scaled_up,
                speedup=speedup,
                efficiency=speedup * min(runs) / ranks,
                data_wait_fraction=found.data_wait_fraction,
                sync_fraction=found.sync_fraction,
                val_time_s=found.val_time_s,
                startup_s=found.startup_s,
                peak_ram_bytes=max(it.peak_ram_bytes or 0 for it in repeats) or None,
                peak_vram_bytes=max(it.peak_vram_bytes or 0 for it in repeats) or None,
            )
        )
    return rows


def verdict_of(rows: Sequence[ScalingRow], untimed: Sequence[Untimed] = ()) -> Verdict:
    worthwhile = rows[0]
    for row in rows[1:]:
        if row.efficiency >= WORTHWHILE_EFFICIENCY and row.speedup > _FASTER * worthwhile.speedup:
            worthwhile = row
    telling = next((row for row in rows if row.ranks > worthwhile.ranks), worthwhile)
    beyond = [it for it in untimed if it.ranks > telling.ranks]
    if telling is worthwhile and beyond:
        return Verdict(worthwhile, telling, beyond[0].limit)
    if telling.efficiency >= _NEARLY_PERFECT and telling is worthwhile:
        return Verdict(worthwhile, telling, None)
    losses = losses_of(telling, rows[0])
    return Verdict(worthwhile, telling, max(losses, key=losses.__getitem__))


def losses_of(row: ScalingRow, first: ScalingRow) -> dict[Limit, float]:
    """Shares of `row`'s epoch that perfect scaling from `first` would not have spent."""
    lost = max(0.0, 1 - row.efficiency)
    if row.data_wait_fraction is None or row.sync_fraction is None:
        return {"unknown": lost}
    waiting = max(0.0, row.data_wait_fraction - (first.data_wait_fraction or 0) * row.efficiency)
    syncing = max(0.0, row.sync_fraction - (first.sync_fraction or 0) * row.efficiency)
    return {"loader": waiting, "sync": syncing, "contention": max(0.0, lost - waiting - syncing)}


@dataclass(frozen=True)
class RamGrowth:
    fixed_bytes: float
    bytes_per_rank: float

    def at(self, ranks: int) -> int:
        return round(self.fixed_bytes + ranks * self.bytes_per_rank)

    def most_ranks(self, limit_bytes: int) -> int:
        return max(0, int((limit_bytes - self.fixed_bytes) / self.bytes_per_rank))


def ram_growth(rows: Sequence[ScalingRow], shared_bytes: int) -> RamGrowth | None:
    """Through the last two counts; from only one, all but `shared_bytes` is taken to repeat."""
    peaks = [
        (0, shared_bytes),
        *((it.ranks, it.peak_ram_bytes) for it in rows if it.peak_ram_bytes),
    ]
    for (fewer, less), (more, peak) in reversed(list(itertools.pairwise(peaks))):
        if peak > less:
            each = (peak - less) / (more - fewer)
            return RamGrowth(peak - more * each, each)
    return None


@dataclass(frozen=True)
class Scaling:
    rows: list[ScalingRow]
    noun: str  # what a rank runs on
    title: str
    untimed: Sequence[Untimed] = ()
    ram: RamGrowth | None = None
    ram_limit_bytes: int | None = None
    epochs: int | None = None
    prices: Prices | None = None
    knobs: Mapping[str, KnobValue] | None = None
    hardware: str | None = None  # of each rank
    is_demo: bool = False
    knows_epochs: bool = True  # else only the rates mean anything

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.rows, self.untimed)

    def whole_run_price(self, row: ScalingRow) -> float | None:
        if self.prices is None or self.epochs is None:
            return None
        return self.prices.of(row.ranks, row.whole_run_s(self.epochs))
