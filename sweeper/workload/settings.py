"""What a sweep is to do, once its options, its file and its task's defaults are merged."""

from pathlib import Path

from pydantic import ConfigDict, Field

from sweeper.config.data_options import OptionValues
from sweeper.config.knobs import KnobValues
from sweeper.config.options import SweepOptions
from sweeper.config.space import Domain
from sweeper.config.spec import SpaceFile
from sweeper.training.sweepable import Sweepable


class Settings(SweepOptions):
    """A request with its file and its task's defaults filled in, before any data is read."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    task_reference: str
    task: Sweepable
    data: Path | None
    data_options: OptionValues
    budget_s: float
    max_trials: int | None
    epochs_are_given: bool  # else the plan may cut them
    noise_allowance: float  # the most by which noisy scores widen `within`
    weights: dict[str, Path]  # by backbone; "" where the user named none
    space_file: SpaceFile | None
    # What the task's own file suggests, unless the user gave a file. It may be adapted.
    default_domains: dict[str, Domain]
    default_baseline: KnobValues
    # What the user asked for. It is followed or refused.
    domains: dict[str, Domain]
    baseline: KnobValues
    is_inherited: bool = False  # from an earlier sweep, whose space is not fitted anew
    earlier_weights: dict[str, Path] = Field(default_factory=dict)  # likewise, by backbone
    tao_spec: Path | None = None
    space_notes: tuple[str, ...] = ()
    model_notes: tuple[str, ...] = ()
    data_notes: tuple[str, ...] = ()
