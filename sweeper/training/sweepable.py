"""What a sweep needs to know of a training, whether sweeper's loop runs it or a command."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Generic

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption
from sweeper.config.goal import Goal
from sweeper.config.knobs import Knob, KnobValue, KnobValues
from sweeper.data.index import DataIndex, DataRequest, ItemT


class Sweepable(ABC, Generic[ItemT]):
    metric_name: str
    goal: Goal = "maximize"
    knobs: tuple[Knob, ...] = ()
    space_file: Path | None = None  # the default search space
    # `baseline`, `knobs` and `epochs` as in a sweep file, for a sweep of minutes on the demo data.
    # Its `knobs` replace the default space, and its `baseline` is laid over the default one.
    demo_sweep: Mapping[str, Any] = {}
    data_options: tuple[DataOption, ...] = ()

    @property
    def all_knobs(self) -> dict[str, Knob]:
        return {knob.name: knob for knob in self.knobs}

    @property
    def has_media(self) -> bool:
        return False

    @abstractmethod
    def read_data(self, request: DataRequest) -> DataIndex[ItemT]:
        """Index the data set once for all trials."""

    def write_demo_data(self, folder: Path) -> None:
        """Fill `folder` with what `read_data` reads when the user gives no data."""
        raise BadInputError("this task has no demo data. Pass --data.")

    def chance(self, data: DataIndex[ItemT]) -> float | None:
        """The accuracy of guessing, where the metric is an accuracy."""
        return None

    def defaults_for(self, data: DataIndex[ItemT]) -> KnobValues:
        """Knob defaults that depend on the data set."""
        return {}

    def check_value(self, name: str, value: KnobValue) -> None:
        """Raise BadInputError for a value that can never work, such as a misspelt backbone."""
        return

    def canonicalise(self, data: DataIndex[ItemT], knobs: KnobValues) -> KnobValues:
        """Give knobs that have no effect here one fixed value, so equal trainings look equal,
        and work out those that follow from others.

        Raise BadInputError for values that cannot go together; the search then leaves them out.
        """
        return knobs

    def relative_cost(self, knobs: KnobValues) -> float:
        """A rough guess, in any unit, at an epoch's work. Probes soon overrule it."""
        return 1.0


AnySweepable = Sweepable[Any]
