"""How fast the training in one log was, and from which of its lines we know."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.text import counted
from sweeper.base.units import format_duration
from sweeper.script.programs.collector import WARM_UP_SHARE
from sweeper.script.programs.record import Reading, TrainingLog
from sweeper.script.programs.table import RateOf

_QUOTED = 150  # characters of a line


@dataclass(frozen=True)
class SteadyEpoch:
    """The time of an epoch after the warm-up."""

    seconds: float
    source: str  # in words
    example: Reading
    first_s: float | None = None  # of the warm-up epoch
    is_estimated: bool = False


@dataclass(frozen=True)
class LogSpeed:
    """A log, with what the user has said about its run."""

    path: Path
    log: TrainingLog
    ranks: int
    given_rate_of: RateOf | None = None
    given_batch_size: int | None = None

    @property
    def epoch(self) -> SteadyEpoch | None:
        log = self.log
        timed = [(epoch, epoch.time_s) for epoch in log.epochs if epoch.time_s]
        if steady := [time_s for epoch, time_s in timed if not epoch.is_warm_up]:
            is_estimated = any(epoch.is_time_estimated for epoch, _ in timed)
            source = counted(len(timed), "epoch time")
            source += ", as steps × step time" if is_estimated else ""
            seconds = statistics.median(time_s.value for time_s in steady)
            return SteadyEpoch(seconds, source, steady[-1], timed[0][1].value, is_estimated)
        if timed and log.format.overwrites_epochs and (timed[-1][0].number or 0) > 0:
            return SteadyEpoch(timed[-1][1].value, "the last epoch's time", timed[-1][1])
        if mean := log.mean_epoch_s:
            return SteadyEpoch(mean.value, "the whole run's time, warm-up included", mean)
        if (step := log.step_time_s) and (steps := log.facts.get("steps")):
            source = f"{steps:,.0f} steps × the step time"
            return SteadyEpoch(steps * step.value, source, step, is_estimated=True)
        return None

    @property
    def val_time_s(self) -> float | None:
        """Validation's time for each epoch, of which not all need be validated."""
        epochs = [epoch for epoch in self.log.epochs if epoch.time_s]
        times_s = [epoch.val_time_s for epoch in epochs if epoch.val_time_s is not None]
        return statistics.median(times_s) * len(times_s) / len(epochs) if times_s else None

    @property
    def batch_size(self) -> float | None:
        """The samples of a step, on all ranks together."""
        facts = self.log.facts
        of_ranks = facts.get("batch_size", 0) * facts.get("ranks", self.ranks)
        return self.given_batch_size or facts.get("global_batch_size") or of_ranks or None

    @property
    def printed_rate(self) -> float | None:
        """The steady rate as the log has it, whoever's it is."""
        rates = [rate.value for rate in self.log.rates]
        if not self.log.mean_epoch_s:
            rates = rates[max(1, int(WARM_UP_SHARE * len(rates))) :]
        return statistics.median(rates) if rates and self.log.format.rate_includes_loading else None

    @property
    def rate_of(self) -> RateOf | None:
        return "all" if self.ranks == 1 else self.log.rate_of or self.given_rate_of

    @property
    def rate(self) -> float | None:
        """Samples a second on all ranks together, if the log or the user tells."""
        if self.log.step_time_s and self.batch_size:
            return self.batch_size / self.log.step_time_s.value
        if self.printed_rate and self.rate_of:
            return self.printed_rate * (self.ranks if self.rate_of == "rank" else 1)
        return None

    @property
    def samples(self) -> float | None:
        """The size of an epoch, where it is certain. An unknown program's rate may omit loading."""
        facts, epoch = self.log.facts, self.epoch
        if "samples" in facts:
            return facts["samples"]
        if self.batch_size and "steps" in facts:
            return self.batch_size * facts["steps"]
        return (
            self.rate * epoch.seconds if self.log.format.rate_of and self.rate and epoch else None
        )

    def account(self, by_epochs: bool) -> str:
        """Says which program was recognised and what was read, with one of the lines."""
        log = self.log
        if by_epochs and (epoch := self.epoch):
            what, line = epoch.source, epoch.example
            what += ", with validation" if log.format.time_includes_validation else ""
        elif log.step_time_s and self.batch_size:
            line = log.step_time_s
            what = f"steps of {self.batch_size:,.0f} samples in {format_duration(line.value)}"
        else:
            whose = "each of one GPU" if self.rate_of == "rank" else "of the whole job"
            what, line = f"{counted(len(log.rates), 'rate')}, {whose}", log.rates[-1]
        program = log.program.title if log.program else "no known program"
        return f"{self.path} ({program}, {counted(self.ranks, 'GPU')}): {what}. {quoted(line)}"


def quoted(reading: Reading) -> str:
    """A line's number and text, shortened in the middle."""
    text, half = " ".join(reading.text.split()), _QUOTED // 2
    text = text if len(text) <= _QUOTED else f"{text[:half]}…{text[-half:]}"
    return f"Line {reading.line_number}: {text}"
