"""What a sweep knows of a training before it reads any data: its knobs and its metric."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweeper.config.data_options import DataOption
from sweeper.config.goal import Goal
from sweeper.config.knobs import Knob, KnobValue, KnobValues


class Sweepable:
    """The base of `Task`, for sweeper's own loop, and of `CommandTask`, for a user's program."""

    metric_name: str
    goal: Goal = "maximize"
    knobs: tuple[Knob, ...] = ()
    # The default search space. On a GPU, NAME.gpu.yaml beside NAME.yaml is laid over it.
    space_file: Path | None = None
    # `baseline`, `knobs` and `epochs` as in a sweep file, for a sweep of minutes on the demo data.
    # Its `knobs` replace the default space, and its `baseline` is laid over the default one.
    demo_sweep: Mapping[str, Any] = {}
    # Backbones of the default space that are searched only on a GPU, and only with their weights.
    gpu_backbones: tuple[str, ...] = ()
    data_options: tuple[DataOption, ...] = ()

    @property
    def all_knobs(self) -> dict[str, Knob]:
        return {knob.name: knob for knob in self.knobs}

    @property
    def former_values(self) -> KnobValues:
        """What a stored sweep or config trained with, for knobs that it is too old to name."""
        knobs = self.all_knobs.values()
        return {knob.name: knob.formerly for knob in knobs if knob.formerly is not None}

    @property
    def has_media(self) -> bool:
        """Whether sweeper decodes its pixels, and so can cache them."""
        return False

    def check_value(self, name: str, value: KnobValue) -> None:
        """Raise BadInputError for a value that can never work, such as a misspelt backbone."""

    def relative_cost(self, knobs: KnobValues) -> float:
        """A rough guess, in any unit, at an epoch's work. Probes soon overrule it."""
        return 1.0
