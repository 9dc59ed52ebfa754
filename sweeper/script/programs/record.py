"""What was read from the log of a training that has already run."""

from dataclasses import dataclass, field

from sweeper.script.programs.table import Format, Program, RateOf, Score


@dataclass(frozen=True)
class LogLine:
    """A line of a file, or one drawing of a progress bar, without escape sequences."""

    number: int  # from 1, as an editor counts
    text: str


@dataclass(frozen=True)
class Reading:
    """A figure, and the line that it came from."""

    value: float
    line_number: int
    text: str


@dataclass(frozen=True)
class Finding:
    """What one line says, before it is known which epoch that belongs to."""

    line: LogLine
    values: dict[str, float] = field(default_factory=dict)  # named as in `Quantity`
    scores: dict[Score, float] = field(default_factory=dict)
    is_restart: bool = False  # the training is resumed here
    replaces: bool = False  # its time stands, though its epoch already has one
    rate_of: RateOf | None = None

    def reading(self, value: float) -> Reading:
        return Reading(value, self.line.number, self.line.text.strip())


@dataclass(frozen=True)
class LoggedEpoch:
    """An epoch of which a log gives the time or the score."""

    number: int | None  # as the program numbers it
    score: Reading | None  # as it is printed, so perhaps in percent
    time_s: Reading | None
    is_time_estimated: bool = False  # from the time of its steps
    is_warm_up: bool = False  # the first of the run, or after it was resumed
    val_time_s: float | None = None


@dataclass(frozen=True)
class TrainingLog:
    """All that a log or a results file says about the speed and the scores of a training."""

    program: Program | None
    format: Format
    epochs: tuple[LoggedEpoch, ...]
    score: Score | None
    mean_epoch_s: Reading | None  # from the time of the whole run
    step_time_s: Reading | None  # after the warm-up
    rates: tuple[Reading, ...]  # samples a second, with the warm-up among them
    rate_of: RateOf | None
    facts: dict[str, float]  # any of ranks, steps, samples, batch_size and global_batch_size

    @property
    def has_speed(self) -> bool:
        has_times = any(epoch.time_s for epoch in self.epochs)
        return bool(has_times or self.mean_epoch_s or self.step_time_s or self.rates)
