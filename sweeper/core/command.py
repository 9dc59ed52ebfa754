"""A user's own program, as a sweep file describes it."""

import re
from pathlib import Path

from pydantic import Field

from sweeper.core.goal import Goal
from sweeper.core.placeholders import names_in
from sweeper.core.record import Record

NOTHING_READ = "it gave no"  # how the cause begins if a run had no result, or no metric
FIELDS = (
    *("epoch", "metric", "epoch_time_s", "val_time_s", "data_wait_s", "loss"),
    *("samples", "samples_per_s", "step", "steps"),
)


class ResultSource(Record):
    """Where its figures are, beside `sweeper:` lines, which are always read."""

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
    inputs: tuple[
        str, ...
    ] = ()  # paths that it only reads, though their options sound like outputs
    results: ResultSource = ResultSource()
    metric_name: str = "metric"
    goal: Goal = "maximize"
    speed_knobs: tuple[str, ...] = ()
    is_container: bool = False  # its work is done outside our process tree

    @property
    def placeholders(self) -> set[str]:
        """Those that can reach the training."""
        texts = *self.setup, *self.arguments, *self.evaluate, *self.env.values(), self.config_text
        return {name for text in texts for name in names_in(text)}

    @property
    def can_pause(self) -> bool:
        return "resume" in self.model_copy(update={"evaluate": ()}).placeholders
