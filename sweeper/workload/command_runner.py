"""A user's own program, as a `Runner`."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.command import Command
from sweeper.config.knobs import KnobValues
from sweeper.config.options import Limits
from sweeper.config.plan import Portions
from sweeper.config.ranks import RANKS_KNOB
from sweeper.config.spec import UNLISTED, DataSummary
from sweeper.data.index import DataIndex, Manifest, fingerprint_of
from sweeper.data.subset import search_part
from sweeper.script.data import DataEntry, link_part, read_entries
from sweeper.script.kept_files import keeping_files
from sweeper.script.task import CommandTask, check_limits, find_programs
from sweeper.state.events import TrainingLoader
from sweeper.state.hardware import Hardware
from sweeper.worker.job import CommandRun
from sweeper.workload.data import check_data_path, part_name, summarise
from sweeper.workload.observer import Observer
from sweeper.workload.runner import JobData, Runner
from sweeper.workload.weights import Weights

# Plans count in items. Where those are unknown, a share is planned in steps of one in so many,
# which makes the plan's floor of 200 items a tenth.
_SHARE_STEPS = 2000


class CommandRunner(Runner):
    """A command and its data folder. Its items are listed only if sweeper is to make subsets."""

    command: Command

    def __init__(self, task: CommandTask, path: Path | None = None) -> None:
        self.task, self.command, self._path = task, task.command, path
        self.reading = check_data_path(path) if path else []

    @cached_property
    def _items(self) -> DataIndex[DataEntry] | None:
        """Listed when first needed, so that quick refusals come first."""
        path = self._path
        if not path or not path.is_dir() or "data_fraction" in self.command.placeholders:
            return None
        found = read_entries(path.absolute(), self.command.data_items)
        return found if found.train else None

    @property
    def _takes_share(self) -> bool:
        """Whether it can be handed a part of the data, and so needs no epoch cut."""
        return bool(self._items) or "data_fraction" in self.command.placeholders

    @cached_property
    def summary(self) -> DataSummary:
        """A command validates as it likes, so its validation set counts as one whole."""
        if self._items:
            listed = summarise(self._items, self._path)
            return updated(listed, val=1, val_by_class=(1,), is_counted=False)
        return DataSummary(
            path=self._path and self._path.resolve(),
            named_as=self._path and self._path.absolute(),
            layout=UNLISTED,
            classes=(),
            train=_SHARE_STEPS,
            val=1,
            train_by_class=(_SHARE_STEPS,),
            val_by_class=(1,),
            chance=None,
            fingerprint=fingerprint_of({}),
            is_counted=False,
        )

    def manifest(self) -> Manifest:
        return self._items.manifest() if self._items else {}

    def check_installed(self) -> None:
        find_programs(self.command)

    def check_ranks(self, hardware: Hardware) -> list[str]:
        if self.command.placeholders & {RANKS_KNOB, "gpu_ids", "gpu_uuids"}:
            return []
        if not hardware.gpus or self.command.is_container:
            raise BadInputError(f"the command must be told its ranks. Put {{{RANKS_KNOB}}} in it.")
        return [f"The command has no {{{RANKS_KNOB}}}, so it must use every GPU that it sees."]

    def check_limits(self, limits: Limits, hardware: Hardware) -> list[str]:
        return check_limits(self.command, limits, hardware)

    def check_cluster(self, storage: Path | None) -> None:
        if storage is None:
            raise BadInputError(
                "on a cluster, a command's trials need --storage for their folders."
            )

    def data_fraction(self, asked: float | None) -> float | None:
        if self._takes_share or (self.command.hook and not self.command.is_container):
            return asked
        if asked not in (None, 1):
            raise BadInputError(
                "this command cannot train on a part of the data. Pass it {data_fraction}, or a "
                "{data_dir} of images, videos or `data_items`."
            )
        return 1.0

    def gather_weights(
        self, configurations: Iterable[KnobValues], named: Mapping[str, Path], timeout_s: float
    ) -> Weights:
        if named:
            raise BadInputError("a command loads its own weights. Leave out `weights`.")
        return Weights({}, {})

    def whole_data(self, path: Path | None, scratch: Path) -> JobData:
        return JobData(folder=path)

    def part_of_data(self, whole: JobData, portions: Portions, seed: int, scratch: Path) -> JobData:
        if self._items is None or portions.train == 1:
            return whole
        folder = scratch / f"part-{part_name(portions)}"
        link_part(self._items, search_part(self._items, portions, seed), folder)
        return JobData(folder=folder)

    def share_of(self, portions: Portions, seed: int) -> float:
        if self._items is None:
            return portions.train
        return len(search_part(self._items, portions, seed).train) / len(self._items.train)

    def command_run(
        self,
        data: JobData,
        trial_dir: Path | None = None,
        data_fraction: float = 1.0,
        wants_timing: bool = False,
        has_steps: bool = False,
        uses_hook: bool = True,
        loader: TrainingLoader | None = None,
    ) -> CommandRun:
        is_cut = data_fraction < 1 and not self._takes_share
        return CommandRun(
            command=self.command,
            data_dir=data.folder,
            trial_dir=trial_dir,
            data_fraction=data_fraction,
            wants_timing=wants_timing,
            has_steps=has_steps,
            uses_hook=uses_hook or is_cut,
            loader=loader,
            is_cut=is_cut,
        )

    def guarding_files(
        self, observer: Observer, puts_back: bool = True
    ) -> AbstractContextManager[None]:
        return keeping_files(self.command.folder, observer.note, puts_back)
