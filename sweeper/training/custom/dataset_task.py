"""A task made of ordinary torch data sets, a model and a loss. Importing it loads no torch."""

from __future__ import annotations

import inspect
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeper.base.errors import BadInputError
from sweeper.base.python_values import node_of
from sweeper.config.command_file import OF_A_LOSS
from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.sweep_file import SweepFile, read_sweep_file
from sweeper.data.index import DataIndex, DataRequest, Item, Split
from sweeper.training.sweepable import Sweepable
from sweeper.training.task import Metric, Samples, Task
from sweeper.training.user_errors import user_code

if TYPE_CHECKING:
    from torch import Tensor, nn

    from sweeper.data.cache.reader import PixelReader

_ANY_LABEL = "all"
_FEWEST_A_LABEL = 4  # on average; rarer labels are more likely values to regress


@dataclass(frozen=True)
class DatasetItem(Item):
    """One sample of a user's data set, known only by its position."""

    position: int


@dataclass(frozen=True)
class _Index(DataIndex[DatasetItem]):
    """An index with what a job needs to make the same data sets again."""

    path: Path | None = None
    seed: int = 0
    members: str = ""  # see `members_digest`


@dataclass(frozen=True)
class _Made:
    """The latest result of `datasets`, kept for as long as its arguments (`key`) stay the same."""

    key: object
    pair: tuple[Any, Any]
    members: str


class DatasetTask(Task[DatasetItem]):
    """A task made of torch data sets: define `datasets`, `model` and `loss`, and maybe `metric`.

    `loss(outputs, targets)` returns a batch's mean, and may be a method, a function or a module.
    Declare your own settings in `knobs`, and the values to try in `space`. sweeper supplies the
    loop and its knobs. Each job has its own process and instance. See docs/own-task.md.
    """

    # A function of (outputs, targets), or an object with update() and compute(). None: the loss.
    metric: Any = None
    # As `knobs`, `baseline` and `epochs` in a sweep file.
    space: Mapping[str, Any] = {
        "batch_size": [16, 32, 64],
        "lr": {"low": 1e-4, "high": 1e-2, "log": True},
        "amp": [False, True],
        "workers": [0, 2, 4, 8, 16],
    }
    baseline: Mapping[str, KnobValue] = {}
    epochs: int | None = None

    _source: Path | None = None  # set for a class that has no file of its own
    _made: _Made | None = None

    @abstractmethod
    def datasets(self, data: Path | None, knobs: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return the training and validation sets, each of (input, target) pairs by index.

        It runs, seeded, once before the sweep and once in every job. `data` is --data, if given.
        Knobs may change how a sample is made, but not which samples there are.
        """

    @abstractmethod
    def model(self, knobs: Mapping[str, Any]) -> nn.Module:
        """Return the model, on the CPU. It gets a batch's inputs as its one argument.

        It runs once in every job, after `datasets`, which may leave what it needs on `self`.
        """

    def labels(self, dataset: Any) -> Sequence[Any] | None:
        """Return each sample's class without loading it, or None. It runs before the sweep, for
        both data sets, so that subsets can keep each class's share.
        """
        from sweeper.training.custom.datasets import known_labels

        return known_labels(dataset)

    if not TYPE_CHECKING:  # a subclass replaces these with plain attributes

        @property
        def metric_name(self):
            return "loss" if self.metric is None else "score"

        @property
        def goal(self):
            metric = self.metric
            is_higher_better = metric is not None and getattr(metric, "higher_is_better", None)
            names = f"{self.metric_name} {getattr(metric, '__name__', type(metric).__name__)}"
            if is_higher_better is None and OF_A_LOSS.search(names):
                raise BadInputError(
                    f"is less of {type(self).__name__}'s metric better? "
                    'Add `goal = "minimize"` if so, or else `goal = "maximize"`.'
                )
            return "minimize" if is_higher_better is False else "maximize"

    def __init_subclass__(cls, **options: Any) -> None:
        """`loss = cross_entropy` is meant as a function, which Python would make a method."""
        super().__init_subclass__(**options)
        for name in ("loss", "metric"):
            given = vars(cls).get(name)
            if inspect.isfunction(given) and [*inspect.signature(given).parameters][:1] != ["self"]:
                setattr(cls, name, staticmethod(given))
            elif name == "loss" and hasattr(given, "buffers"):  # a module, with class weights maybe
                setattr(cls, name, _FollowingLoss(given))

    def read_data(self, request: DataRequest) -> DataIndex[DatasetItem]:
        from sweeper.training.custom import datasets

        name = type(self).__name__
        is_named_as_loss = OF_A_LOSS.search(self.metric_name)
        if self.metric is None and (self.goal != "minimize" or not is_named_as_loss):
            raise BadInputError(
                f"{name} has no `metric`, so it is scored by its loss. Define `metric`, or leave "
                "out `metric_name` and `goal`."
            )
        path = None if is_own_data(self, request.path) else request.path
        knobs = {it.name: it.default for it in self.all_knobs.values()}
        knobs |= default_space(self).baseline(self.all_knobs)
        with user_code(f"{name}.datasets({'data=None' if path is None else path})"):
            made = self._datasets(path, request.seed, knobs)
            self._made = None  # only trials need them, and they may be large
            labels = [self.labels(dataset) for dataset in made.pair]
        with user_code(f"loading a sample of {name}.datasets()"):
            problems = datasets.problems_of(*made.pair)
        lengths = tuple(map(len, made.pair))
        names = _label_names(labels, lengths, name)
        train, val = names or [[_ANY_LABEL] * length for length in lengths]
        return _Index(
            layout=f"{name}.datasets()",
            train=[DatasetItem(f"train/{at}", label, "", at) for at, label in enumerate(train)],
            val=[DatasetItem(f"val/{at}", label, "", at) for at, label in enumerate(val)],
            reading=[] if names else ["No classes are known, so a subset is drawn from all alike."],
            problems=problems,
            path=path,
            seed=request.seed,
            members=made.members,
        )

    def samples(
        self, data: DataIndex[DatasetItem], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> Samples:
        from sweeper.training.custom.datasets import DatasetSamples

        train, val = self._datasets_of(data, knobs)
        return DatasetSamples(train if split == "train" else val, data.items(split))

    def build_model(
        self, data: DataIndex[DatasetItem], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        from torch import nn

        self._datasets_of(data, knobs)
        if not isinstance(model := self.model(dict(knobs)), nn.Module):
            raise BadInputError(
                f"{type(self).__name__}.model() must return a torch.nn.Module, "
                f"not {type(model).__name__}."
            )
        return model

    def new_metric(self, data: DataIndex[DatasetItem], knobs: KnobValues) -> Metric:
        from sweeper.training.custom.user_metrics import metric_from

        return metric_from(self.metric, self.loss, self.metric_name)

    def sample_scores(self, outputs: Any, targets: Any) -> Tensor | None:
        from sweeper.training.custom.user_metrics import is_function, scores_by_sample

        if not is_function(self.metric):
            return None
        scores = scores_by_sample(self.metric, outputs, targets, self.metric_name)
        return scores.get(self.metric_name) if scores else None

    def _datasets_of(self, data: DataIndex[DatasetItem], knobs: KnobValues) -> tuple[Any, Any]:
        assert isinstance(data, _Index)
        made = self._datasets(data.path, data.seed, knobs)
        if made.members != data.members:
            raise BadInputError(
                f"{type(self).__name__}.datasets() gave other samples than before. Trials are "
                "compared on the same ones, so no knob may change them. Make a random split "
                "inside `datasets`, where it is seeded, and sort any list of files."
            )
        return made.pair

    def _datasets(self, path: Path | None, seed: int, knobs: KnobValues) -> _Made:
        from sweeper.training.custom.datasets import checked_pair, members_digest
        from sweeper.training.generators import generators_kept, seed_generators

        key = (path, seed, dict(knobs))
        if self._made is None or self._made.key != key:
            with generators_kept():
                seed_generators(seed)  # so that `random_split` splits alike in every trial
                given = self.datasets(path, dict(knobs))
            pair = checked_pair(given, f"{type(self).__name__}.datasets()")
            self._made = _Made(key, pair, members_digest(pair))
        return self._made


class _FollowingLoss:
    """A loss module that goes to the device of its batch."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __call__(self, outputs: Any, targets: Any) -> Any:
        from sweeper.training.custom.user_metrics import first_tensor

        return self._module.to(first_tensor([outputs, targets]).device)(outputs, targets)


def default_space(task: Sweepable) -> SweepFile:
    """The search space that the task itself suggests, as a sweep file."""
    if task.space_file:
        return read_sweep_file(task.space_file)
    if not isinstance(task, DatasetTask):
        return SweepFile(Path(), {})
    name = type(task).__name__
    entries = {
        "knobs": node_of(task.space, f"{name}.space"),
        "baseline": node_of(task.baseline, f"{name}.baseline"),
    }
    if task.epochs is not None:
        entries["epochs"] = node_of(task.epochs, f"{name}.epochs")
    return SweepFile(Path(), entries)


def own_data(task: Sweepable) -> Path | None:
    """For a `DatasetTask`, the task's file, which stands in for --data. None means demo data."""
    if not isinstance(task, DatasetTask):
        return None
    return task._source or Path(sys.modules[type(task).__module__].__file__ or "").resolve()


def is_own_data(task: Sweepable, path: Path) -> bool:
    """Whether `path` is from `own_data`. By suffix, as it lies elsewhere on a cluster's nodes."""
    return isinstance(task, DatasetTask) and path.suffix == ".py" and not path.is_dir()


def _label_names(
    labels: list[Sequence[Any] | None], lengths: tuple[int, ...], task_name: str
) -> list[list[str]] | None:
    """Each split's labels as text; None if they are unknown, or too rare to be classes."""
    names = []
    for found, length in zip(labels, lengths, strict=True):
        if found is None:
            return None
        if len(found) != length:
            raise BadInputError(
                f"{task_name}.labels() gave {len(found):,} labels for {length:,} samples."
            )
        names.append([str(it.item() if hasattr(it, "item") else it) for it in found])
    return names if len(set(names[0])) * _FEWEST_A_LABEL <= lengths[0] else None
