"""Where some trials' time goes, and their peak memory, as bars."""

from collections.abc import Sequence
from dataclasses import dataclass

from sweeper.base.units import format_brief, format_bytes
from sweeper.config.loading import BOTTLENECK_WORDS
from sweeper.report.summary import trial_names
from sweeper.report.timing import split_facts, whole_val_s
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_MOST_OVER = 5


@dataclass(frozen=True)
class TimeBar:
    """A stacked bar of one trial's epoch with its validation."""

    trial: int
    name: str
    parts: list[tuple[str, str, float]]  # each one's kind, name and percent
    total: str
    remark: str


@dataclass(frozen=True)
class MemoryBar:
    """A bar of one trial's peak memory, against its limit."""

    trial: int
    name: str
    width: float  # in percent
    limit_at: float | None
    is_over: bool
    remark: str


def time_bars(state: SweepState, trials: Sequence[Trial]) -> list[TimeBar]:
    """A bar for each of `trials` that has been timed."""
    names, bars = trial_names(state), []
    for trial in trials:
        if not (time_s := trial.epoch_time_s):
            continue
        facts = split_facts(state, trial)
        parts = [("training", "training (not split)", time_s)]
        if facts["bottleneck"]:
            parts = [
                ("data_wait", "waiting for data", time_s * (facts["data_wait_fraction"] or 0)),
                ("transfer", "transfer", time_s * facts["transfer_fraction"]),
                ("compute", "compute", time_s * facts["compute_fraction"]),
            ]
        parts.append(("validation", "validation", whole_val_s(state, trial)))
        total_s = sum(seconds for *_, seconds in parts)
        percents = [(kind, name, 100 * it / total_s) for kind, name, it in parts if it]
        remark = BOTTLENECK_WORDS[facts["bottleneck"]] if facts["bottleneck"] else ""
        bars.append(TimeBar(trial.number, names(trial), percents, format_brief(total_s), remark))
    return bars


@dataclass(frozen=True)
class _Memory:
    """One kind of memory, with each trial's peak and the limit."""

    name: str
    status: str  # of a trial that ran out of it
    peaks: dict[int, int]  # by trial
    limit_bytes: int | None
    limit_name: str
    is_per_rank: bool = False

    @property
    def heading(self) -> str:
        if self.limit_bytes is None:
            return self.name
        return f"{self.name}, against {self.limit_name} of {format_bytes(self.limit_bytes)}"

    def limit_of(self, trial: Trial) -> int:
        return (self.limit_bytes or 0) * (trial.ranks if self.is_per_rank else 1)


def memory_bars(state: SweepState, trials: Sequence[Trial]) -> dict[str, list[MemoryBar]]:
    """The bars for host RAM and for GPU memory, each under a heading that names the limit."""
    ram_bytes, vram_bytes = state.spec.limits.max_ram_bytes, state.spec.limits.max_vram_bytes
    host = _Memory(
        "Host RAM",
        "host_oom",
        {it.number: peak for it in state.trials if (peak := it.usage.peak_ram_bytes)},
        ram_bytes or state.slot_ram_bytes,
        "your limit" if ram_bytes else "a slot's share",
        is_per_rank=not ram_bytes,
    )
    card = _Memory(
        "GPU memory",
        "gpu_oom",
        {it.number: peak for it in state.trials if (peak := it.usage.peak_vram_bytes)},
        vram_bytes or min((gpu.memory_bytes for gpu in state.hardware.gpus), default=None),
        "your limit" if vram_bytes else "the card's",
    )
    return {it.heading: _bars_of(state, it, trials) for it in (host, card) if it.peaks}


def _bars_of(state: SweepState, memory: _Memory, trials: Sequence[Trial]) -> list[MemoryBar]:
    """The largest trial that fitted, and some that ran out, are added to `trials`."""
    peaks, names, bars = memory.peaks, trial_names(state), []
    measured = [it for it in state.trials if it.number in peaks]
    fitting = [it for it in measured if it.status != memory.status]
    largest = sorted(fitting, key=lambda it: peaks[it.number])[-1:]
    over = [it for it in measured if it.status == memory.status][:_MOST_OVER]
    shown = {it.number: it for it in (*trials, *largest, *over) if it.number in peaks}
    most = max(max(peaks[number], memory.limit_of(it)) for number, it in shown.items())
    for number, trial in shown.items():
        peak, limit, is_over = peaks[number], memory.limit_of(trial), trial.status == memory.status
        remark = format_bytes(peak) + (f", {peak / limit:.0%}" if limit else "")
        limit_at = 100 * limit / most if limit else None
        remark += ", ran out" if is_over else ""
        bars.append(MemoryBar(number, names(trial), 100 * peak / most, limit_at, is_over, remark))
    return bars
