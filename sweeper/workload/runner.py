"""The interface between a sweep or a tool, and whatever does the training.

`LoopRunner` is sweeper's own loop on a `Task`, and `CommandRunner` a user's program.
`loading.open_runner` chooses between them. The search and the reports, which work from records
alone, ask `config/traits.py` instead.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.command import Command
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheAccess
from sweeper.config.options import Limits
from sweeper.config.plan import Portions
from sweeper.config.spec import DataSummary
from sweeper.data.index import Manifest
from sweeper.state.events import TrainingLoader
from sweeper.state.hardware import Hardware
from sweeper.training.sweepable import Sweepable
from sweeper.worker.job import CommandRun
from sweeper.workload.observer import Observer
from sweeper.workload.weights import Weights


@dataclass(frozen=True)
class JobData:
    """Where a job finds its data on one machine: stored indexes for our loop, or else a folder."""

    index: Path | None = None
    confirming_index: Path | None = None  # the items that a final score is measured on
    folder: Path | None = None


class Runner(ABC):
    """A task or a command with its data read. A method's default means "nothing to do"."""

    task: Sweepable  # its knobs and its metric
    command: Command | None = None  # for stored records
    reading: Sequence[str] = ()  # the choices that were made in reading the data, in words

    @property
    @abstractmethod
    def summary(self) -> DataSummary:
        """What a sweep stores of the data."""

    @abstractmethod
    def manifest(self) -> Manifest:
        """The data's items, to tell later what has changed."""

    def default_knobs(self) -> KnobValues:
        """A value for every knob."""
        return {name: knob.default for name, knob in self.task.all_knobs.items()}

    def canonicalise(
        self, drawn: KnobValues, device: str | None = None, without_weights: Collection[str] = ()
    ) -> KnobValues:
        """The configuration that `drawn` really trains, so that equal trainings look equal.

        With a `device`, what has no effect there is turned off. Backbones `without_weights` start
        from scratch. Raises BadInputError for values that do not go together.
        """
        return drawn

    def canonicalise_or_none(
        self, drawn: KnobValues, device: str | None = None, without_weights: Collection[str] = ()
    ) -> KnobValues | None:
        """As `canonicalise`, with None for values that do not go together."""
        try:
            return self.canonicalise(drawn, device, without_weights)
        except BadInputError:
            return None

    def for_timing(self, knobs: KnobValues, device: str) -> KnobValues:
        """A configuration as fast as `knobs` that needs no pretrained weights."""
        return knobs

    def knob_notes(self, asked: KnobValues, device: str) -> list[str]:
        """Say which of the knobs that were asked for cannot have their effect."""
        return []

    def check_installed(self) -> None:
        """Refuse if something that a job needs is missing on this machine."""
        return

    def check_ranks(self, hardware: Hardware) -> list[str]:
        """Refuse if the number of ranks cannot be chosen, and return what is worth noting."""
        return []

    def check_limits(self, limits: Limits, hardware: Hardware) -> list[str]:
        """Refuse limits that cannot be enforced, and say what cannot be measured."""
        return []

    def check_cluster(self, storage: Path | None) -> None:
        """Refuse if jobs cannot run on a cluster with this shared folder."""
        return

    def data_fraction(self, asked: float | None) -> float | None:
        """The share of the data that trials must train on. None leaves it to the plan."""
        return asked

    @abstractmethod
    def gather_weights(
        self, configurations: Iterable[KnobValues], named: Mapping[str, Path], timeout_s: float
    ) -> Weights:
        """Find or download the starting weights of all `configurations`."""

    def weights_name(self, knobs: KnobValues) -> str | None:
        """The backbone whose weights a configuration starts from, as `Weights` names it."""
        return None

    def weights_file(self, weights: Weights, knobs: KnobValues) -> Path | None:
        """The one of `weights` that a configuration starts from."""
        name = self.weights_name(knobs)
        return None if name is None else weights.files[name]

    def decoded_sizes(self, configurations: Iterable[KnobValues]) -> tuple[tuple[int, int], ...]:
        """The widths and heights that these configurations decode every item to."""
        return ()

    def ready_cache(
        self, configurations: Iterable[KnobValues], access: CacheAccess, cores: int
    ) -> str | None:
        """Clear out the cache's stale entries, and say what filling it will take."""
        return None

    @abstractmethod
    def whole_data(self, path: Path | None, scratch: Path) -> JobData:
        """Make all of the data available to jobs, which know it as `path`."""

    @abstractmethod
    def part_of_data(self, whole: JobData, portions: Portions, seed: int, scratch: Path) -> JobData:
        """Make a subset available to jobs."""

    @abstractmethod
    def share_of(self, portions: Portions, seed: int) -> float:
        """The share of the training set that a subset holds, with each class rounded up."""

    def command_run(
        self,
        data: JobData,
        trial_dir: Path | None = None,
        data_fraction: float = 1.0,
        wants_timing: bool = False,
        has_steps: bool = False,
        uses_hook: bool = True,
        loader: TrainingLoader | None = None,
    ) -> CommandRun | None:
        """The `run` of a job. The arguments are explained at `CommandRun`."""
        return None

    def guarding_files(
        self, observer: Observer, puts_back: bool = True
    ) -> AbstractContextManager[None]:
        """While it lasts, keep copies of the user's files that jobs could write over."""
        return nullcontext()
