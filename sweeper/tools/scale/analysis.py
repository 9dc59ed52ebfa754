"""Whether more GPUs pay, from one configuration's throughput at several counts."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sweeper.config.knobs import KnobValue
from sweeper.config.price import Prices
from sweeper.state.profile import Throughput, steady_s

WORTHWHILE_EFFICIENCY = 0.7
_NEARLY_PERFECT = 0.9  # efficiency
_FASTER = 1.05  # the least speed-up over fewer ranks that counts

ScalingLimit = Literal["loader", "sync", "contention", "host_ram", "gpu_memory", "unknown"]


@dataclass(frozen=True)
class ScalingRun:
    """One timed training at some number of ranks."""

    throughput: Throughput
    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None


@dataclass(frozen=True)
class ScalingRow:
    """The figures for one number of ranks. Speed-up and efficiency are against the fewest timed."""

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
        """The time of a run of that many epochs, with start-up and validation."""
        return self.startup_s + epochs * (self.epoch_time_s + (self.val_time_s or 0))


@dataclass(frozen=True)
class UntimedCount:
    """A number of ranks that failed or would not fit, and why."""

    ranks: int
    limit: ScalingLimit
    cause: str


@dataclass(frozen=True)
class ScalingVerdict:
    """How many ranks to use, and what keeps more from paying."""

    recommended: ScalingRow
    explained: ScalingRow  # the first count that is not worth it, or else the largest
    limit: ScalingLimit | None  # None if nothing holds the scaling back yet


def scaling_rows(runs: Mapping[int, Sequence[ScalingRun]]) -> list[ScalingRow]:
    """A row for each number of ranks, from its median run; of two, the less disturbed."""
    rows: list[ScalingRow] = []
    for ranks, repeats in sorted(runs.items()):
        throughputs = [run.throughput for run in repeats]
        throughputs.sort(key=lambda it: steady_s(it.epoch_times_s) / (it.samples or 1))
        found = throughputs[(len(throughputs) - 1) // 2]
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


def losses_of(row: ScalingRow, first: ScalingRow) -> dict[ScalingLimit, float]:
    """By cause, the shares of `row`'s epoch that perfect scaling from `first` would save."""
    lost = max(0.0, 1 - row.efficiency)
    if row.data_wait_fraction is None or row.sync_fraction is None:
        return {"unknown": lost}
    waiting = max(0.0, row.data_wait_fraction - (first.data_wait_fraction or 0) * row.efficiency)
    syncing = max(0.0, row.sync_fraction - (first.sync_fraction or 0) * row.efficiency)
    return {"loader": waiting, "sync": syncing, "contention": max(0.0, lost - waiting - syncing)}


@dataclass(frozen=True)
class RamGrowth:
    """Host RAM as a straight line in the number of ranks."""

    fixed_bytes: float
    bytes_per_rank: float

    def at(self, ranks: int) -> int:
        return round(self.fixed_bytes + ranks * self.bytes_per_rank)

    def most_ranks(self, limit_bytes: int) -> int:
        return max(0, int((limit_bytes - self.fixed_bytes) / self.bytes_per_rank))


def ram_growth(rows: Sequence[ScalingRow], shared_bytes: int) -> RamGrowth | None:
    """Fits a line to the last two counts. With one, all but `shared_bytes` is taken to repeat."""
    peaks = [(0, shared_bytes)]
    peaks += [(row.ranks, row.peak_ram_bytes) for row in rows if row.peak_ram_bytes]
    for (fewer, less), (more, peak) in reversed(list(itertools.pairwise(peaks))):
        if peak > less:
            each = (peak - less) / (more - fewer)
            return RamGrowth(peak - more * each, each)
    return None


@dataclass(frozen=True)
class Scaling:
    """The result of `sweeper scale`, whether it was timed here or read from logs."""

    rows: list[ScalingRow]
    noun: str  # what a rank runs on, such as "GPU"
    title: str
    untimed: Sequence[UntimedCount] = ()
    ram: RamGrowth | None = None
    ram_limit_bytes: int | None = None
    epochs: int | None = None
    prices: Prices | None = None
    knobs: Mapping[str, KnobValue] | None = None
    hardware: str | None = None  # of each rank
    is_demo: bool = False
    knows_epochs: bool = True  # else only the rates mean anything

    @property
    def verdict(self) -> ScalingVerdict:
        """Recommends the most ranks that are efficient enough, and faster than fewer."""
        best = self.rows[0]
        for row in self.rows[1:]:
            if row.efficiency >= WORTHWHILE_EFFICIENCY and row.speedup > _FASTER * best.speedup:
                best = row
        explained = next((row for row in self.rows if row.ranks > best.ranks), best)
        if explained is best:
            if beyond := [count for count in self.untimed if count.ranks > best.ranks]:
                return ScalingVerdict(best, best, beyond[0].limit)
            if best.efficiency >= _NEARLY_PERFECT:
                return ScalingVerdict(best, best, None)
        losses = losses_of(explained, self.rows[0])
        return ScalingVerdict(best, explained, max(losses, key=losses.__getitem__))

    def whole_run_price(self, row: ScalingRow) -> float | None:
        """What the user's whole run would cost, if its length and the prices are known."""
        if self.prices is None or self.epochs is None:
            return None
        return self.prices.of(row.ranks, row.whole_run_s(self.epochs))
