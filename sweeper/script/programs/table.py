"""Loads programs.toml, which says what each known training program prints and writes."""

import functools
import re
import tomllib
from importlib import resources
from typing import Literal

from pydantic import Field

from sweeper.base.record import Record

RateOf = Literal["rank", "all"]

Quantity = Literal[
    "epoch",  # as the program numbers it; 1.5 is half way through the second
    "step",
    "steps",  # in an epoch
    "epoch_time_s",
    "val_time_s",
    "elapsed_s",  # a running total, since the training began or was resumed
    "run_time_s",  # of all epochs together
    "step_time_s",  # of the latest steps
    "mean_step_time_s",  # since the epoch began, or the training if it has no epochs
    "steps_per_s",  # likewise
    "samples_per_s",
    "samples",  # in an epoch
    "ranks",
    "batch_size",  # of one rank
    "global_batch_size",
]


class Score(Record):
    """A validation score: a `pattern` with the group `metric`, or one for a `column`'s name."""

    name: str
    pattern: re.Pattern[str] | None = None
    column: re.Pattern[str] | None = None
    percent: bool = False
    goal: Literal["maximize", "minimize"] = "maximize"
    keeps: Literal["first", "last"] = "last"  # of several in one epoch


class Format(Record):
    """What the figures in a log or a results file mean."""

    first_epoch: int | None = None
    time_includes_validation: bool = False
    rate_of: RateOf | None = None  # whose samples `samples_per_s` counts
    rate_includes_loading: bool = True
    epochs_are_whole: bool = False  # an epoch is all of the data, and never a set number of steps
    overwrites_epochs: bool = False  # so a file may hold only the last
    scores: tuple[Score, ...] = ()  # the first that is found is the score


class LogFormat(Format):
    """A program's console output. The groups of its patterns are named as in `Quantity`."""

    recognised_by: tuple[re.Pattern[str], ...] = ()  # any one of them, in any line
    lines: tuple[re.Pattern[str], ...] = ()
    settings: tuple[re.Pattern[str], ...] = ()  # may span lines; the last match stands
    epoch: re.Pattern[str] | None = None  # numbers the scores in a sweep
    ends_at: re.Pattern[str] | None = None  # scores after this line are of no epoch


class TableFormat(Format):
    """A CSV or JSON file of results that a program writes."""

    file: str = ""  # its usual name
    recognised_by: tuple[str, ...] = ()  # columns, all of them
    columns: dict[Quantity, str] = Field(default_factory=dict)


Conditions = dict[str, re.Pattern[str]]  # true if any of these settings has a value that matches


class Addition(Record):
    """A setting that a sweep needs."""

    name: str
    value: str
    when: Conditions = Field(default_factory=dict)


class CommandFormat(Record):
    """A program's command line. Settings are named with underscores, and without dashes before."""

    names: tuple[str, ...] = ()  # of its executables
    source: tuple[re.Pattern[str], ...] = ()  # or else its script has all of these
    prefix: str = "--"  # before a setting's name
    assignments_follow: str = ""  # the flag after which `name=value` goes
    defaults: dict[str, str] = Field(default_factory=dict)  # besides those that the script declares
    always_has_config: bool = False
    validates_last: bool = False  # its last epoch, however seldom it validates otherwise
    saves: str | None = None  # a glob for the file in which a run saves all its settings
    prints: dict[str, re.Pattern[str]] = Field(default_factory=dict)  # settings that it works out
    ignored: dict[str, Conditions] = Field(default_factory=dict)  # when a setting has no effect
    needs_gpu: tuple[str, ...] = ()  # roles that have no effect on the CPU
    outputs: tuple[str, ...] = ()  # settings that name its folder
    adds: tuple[Addition, ...] = ()
    if_unscored: tuple[str, ...] = ()  # arguments to try if it shows no score
    left_out: dict[str, Conditions] = Field(default_factory=dict)  # harmful to trials


class Program(Record):
    """A known training program."""

    name: str
    title: str
    log: LogFormat = LogFormat()
    command: CommandFormat = CommandFormat()
    keeps_best: bool = False  # it ends with its best epoch's weights and score
    tables: tuple[TableFormat, ...] = ()


@functools.cache
def known_programs() -> dict[str, Program]:
    """The programs by name, in the order in which they are tried."""
    text = resources.files(__package__).joinpath("programs.toml").read_text(encoding="utf-8")
    return {name: Program(name=name, **entry) for name, entry in tomllib.loads(text).items()}
