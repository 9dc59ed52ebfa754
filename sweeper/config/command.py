"""A user's own program, as a sweep file describes it."""

import re
from pathlib import Path

from pydantic import Field

from sweeper.base.record import Record, updated
from sweeper.config.goal import Goal
from sweeper.config.placeholders import names_in

_LABEL = re.compile(r"([A-Za-z][\w/]*)[^A-Za-z()]*\(\?P<metric>")
_OF_A_SHARE = re.compile(
    r"(?<![a-z])(acc(uracy)?|top|prec(ision)?|recall|m?ap|m?iou|dice|f1|auc|auroc)(?![a-z])", re.I
)
FIELDS = (
    *("epoch", "metric", "epoch_time_s", "val_time_s", "data_wait_s", "loss"),
    *("samples", "samples_per_s", "step", "steps"),
)


class ResultSource(Record):
    """Where a program's metrics are read, besides `sweeper:` lines, which always are."""

    patterns: tuple[str, ...] = ()
    file: str | None = None
    keys: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    first_epoch: int | None = None
    percent: bool = False
    best_epoch: bool = False  # its score is that of its best epoch, which the program keeps

    @property
    def groups(self) -> list[set[str]]:
        return [set(re.compile(pattern).groupindex) for pattern in self.patterns]


class Command(Record):
    """A user's program: how to start it, and where its metrics are."""

    folder: Path
    arguments: tuple[str, ...]
    setup: tuple[str, ...] = ()
    evaluate: tuple[str, ...] = ()
    cleanup: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    config: Path | None = None
    config_text: str = ""
    checkpoint: str | None = None
    data_items: str | None = None
    inputs: tuple[str, ...] = ()  # only read, though their options sound like outputs
    results: ResultSource = ResultSource()
    metric_name: str = "metric"
    goal: Goal = "maximize"
    speed_knobs: tuple[str, ...] = ()
    is_container: bool = False  # its work is done outside our process tree
    hook: bool = True  # its Python may be given the start-up hook

    @property
    def placeholders(self) -> set[str]:
        """The names in braces that can reach the training."""
        texts = *self.setup, *self.arguments, *self.evaluate, *self.env.values(), self.config_text
        return {name for text in texts for name in names_in(text)}

    @property
    def metric_labels(self) -> tuple[str, ...]:
        """All that the metric is called: its name, its columns, the word before it in a pattern."""
        plain = (re.sub(r"\\[a-zA-Z]", " ", pattern) for pattern in self.results.patterns)
        words = (match[1] for match in map(_LABEL.search, plain) if match)
        return self.metric_name, *self.results.keys.get("metric", ()), *words

    @property
    def has_share_metric(self) -> bool:
        """Whether the metric is named like an accuracy, which can pass 1 only as a percentage."""
        return self.goal == "maximize" and any(map(_OF_A_SHARE.search, self.metric_labels))

    @property
    def takes_epochs(self) -> bool:
        """Whether sweeper can set how long the command trains."""
        return bool(self.placeholders & {"epochs", "stop_epoch"})

    def suits_hook(self, epochs: int) -> bool:
        """Whether the hook may time it. One that reports just once counts its run as an epoch."""
        is_one_run = epochs == 1 and not self.takes_epochs
        return self.hook and not (self.is_container or is_one_run)

    @property
    def can_pause(self) -> bool:
        return "resume" in updated(self, evaluate=()).placeholders
