"""What a sweep was asked to do."""

from pathlib import Path

from pydantic import Field

from sweeper.base.record import Record
from sweeper.config.command import Command
from sweeper.config.data_options import OptionValues
from sweeper.config.goal import Goal
from sweeper.config.knobs import KnobValues
from sweeper.config.options import SweepOptions
from sweeper.config.space import Domain, Space
from sweeper.config.traits import Traits, traits_of

NO_AMP_NOTICE = "This CPU has no native bf16, so every trial runs with amp=false."
DEMO_NOTICE = "Demo data: these figures come from generated samples. Pass --data for your own."

UNLISTED = "its own"  # the layout of a command's data whose items are unknown


class DataSummary(Record):
    """What a sweep keeps of its data set, for planning, reporting and noticing changes."""

    path: Path | None  # None for demo data
    named_as: Path | None = None  # with its links unresolved, as other nodes may know it
    options: OptionValues = Field(default_factory=dict)
    layout: str
    classes: tuple[str, ...]
    train: int
    val: int
    # By the label that subsets are stratified by.
    train_by_class: tuple[int, ...]
    val_by_class: tuple[int, ...]
    chance: float | None  # the score of the best constant guess
    fingerprint: str
    problems: tuple[str, ...] = ()
    is_counted: bool = True  # False for a command's, whose counts only stand for shares


class WeightsOrigin(Record):
    """Where a backbone's starting weights came from, or why there were none."""

    source: str
    file: Path | None = None  # set if the user named one
    sha256: str | None = None
    missing_because: str | None = None


class SpaceFile(Record):
    """What the user's file said, so that a resumed sweep can tell whether it was edited."""

    path: Path
    domains: dict[str, Domain]
    baseline: KnobValues
    epochs: int | None


class SweepSpec(SweepOptions):
    """A sweep as it is stored: its options, and the task, data and space that they resolved to."""

    id: str
    task: str
    command: Command | None = None
    metric_name: str
    goal: Goal = "maximize"
    data: DataSummary
    space: Space
    space_file: SpaceFile | None = None
    baseline: KnobValues
    baseline_is_default: bool = False
    epochs_are_given: bool = True  # else the plan may change them
    noise_allowance: float = 0.0  # the most by which noisy scores widen `within`
    speed_knobs: tuple[str, ...] = ()
    decoded_sizes: tuple[tuple[int, int], ...] = ()  # of the space, which are cached together
    weights: dict[str, WeightsOrigin]
    versions: dict[str, str]
    notes: tuple[str, ...] = ()

    @property
    def is_demo(self) -> bool:
        return self.data.path is None and self.command is None

    @property
    def name(self) -> str:
        return self.task.rpartition(":")[2]

    @property
    def data_name(self) -> str:
        if self.data.path:
            return self.data.path.name
        return "demo data" if self.is_demo else "its own data"

    @property
    def open_knobs(self) -> list[str]:
        return open_knobs(self.space, self.baseline)

    @property
    def has_metric(self) -> bool:
        return self.goal != "none"

    @property
    def traits(self) -> Traits:
        return traits_of(self.command, has_items=self.data.layout != UNLISTED)


def open_knobs(space: Space, baseline: KnobValues) -> list[str]:
    """The knobs that are swept, or fixed at another value than the baseline's."""
    return [
        name
        for name, domain in space.domains.items()
        if domain.size > 1 or baseline[name] not in domain
    ]
