"""`Task`, the interface between a kind of training and the loop. Importing it loads no torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, runtime_checkable

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import Knob, KnobValue, KnobValues
from sweeper.data.index import DataIndex, DataRequest, ItemT, Split
from sweeper.training.knobs import LOOP_KNOBS
from sweeper.training.sweepable import Sweepable
from sweeper.training.weights import WeightsSource

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image
    from torch import Tensor, nn

    from sweeper.data.cache.reader import PixelReader
    from sweeper.data.media.source import MediaSpec, Size
    from sweeper.data.resize.tree_copy import Shrink
    from sweeper.training.inference.predictor import Predictor


class Samples(Protocol):
    """One split's samples, which loader workers load by index."""

    def __len__(self) -> int: ...

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return (input, target). Draw only from `rng`, or speed knobs will change results."""


@dataclass(frozen=True)
class Padded:
    """An array whose shape differs between samples. Batches pad it to the largest with `fill`."""

    array: np.ndarray[Any, Any]
    fill: float


@dataclass(frozen=True)
class OnHost:
    """An array that is stacked but not sent to the device, where reading it would mean a wait."""

    array: np.ndarray[Any, Any]


class Metric(Protocol):
    """A validation score. The loop makes a new one for each validation."""

    def update(self, outputs: Any, targets: Any) -> None:
        """Add one validation batch: the model's outputs and the targets, on the device."""

    def compute(self) -> float | Mapping[str, float]:
        """Return the score, or several by name, of which `Task.metric_name` is searched by."""


@runtime_checkable
class MergingMetric(Metric, Protocol):
    """A metric that lets each rank validate a part. With any other, rank 0 validates alone."""

    def merge(self, other: Self) -> None:
        """Add what `other` has gathered, from samples that come after this one's."""


@runtime_checkable
class JackknifeMetric(Metric, Protocol):
    """A metric that is no mean over samples. With this, its intervals cover the samples too."""

    def leave_out_scores(self, most_groups: int) -> Sequence[float]:
        """The score without each group of samples in turn. It is called after `compute`.

        There are `groups = min(samples, most_groups)`, and sample `i` is in group `i % groups`.
        Only the differences between the results are used.
        """


@dataclass(frozen=True)
class Variations:
    """Changes to a task's own knobs that `sweeper diagnose` should time."""

    lighter: Sequence[KnobValues] = ()  # may be faster, at some cost in accuracy
    larger_model: KnobValues | None = None  # may be free while the loader is the bottleneck


class Task(Sweepable, ABC, Generic[ItemT]):
    """A kind of training: its data, model, loss and metric. sweeper supplies the loop.

    Set `metric_name`, `knobs` and `space_file` (see `Sweepable`), and define five methods:

    - `read_data` runs once, before any job. sweeper.data.layouts has its building blocks.
    - `build_model`, `samples`, `loss` and `new_metric` run in each job, on a new instance.
      Their `data` may be a subset of the index, and `knobs` has the task's values and the loop's.

    The rest is optional. Name the class as `file.py:Class`, or in the entry-point group
    `sweeper.tasks`. Import torch inside methods, since commands that never train load tasks too.
    tasks/image_classification is a short example; for plain torch data sets, use `DatasetTask`.
    """

    quick_knobs: Mapping[str, KnobValue] = {}  # with which the demo data is learnt in seconds

    @property
    def all_knobs(self) -> dict[str, Knob]:
        own = {knob.name: knob for knob in self.knobs}
        return own | {knob.name: knob for knob in LOOP_KNOBS if knob.name not in own}

    @abstractmethod
    def read_data(self, request: DataRequest) -> DataIndex[ItemT]:
        """Index the data set, once for all trials."""

    @abstractmethod
    def samples(
        self, data: DataIndex[ItemT], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> Samples:
        """Return the samples of `data.items(split)`. It is called for each new loader, before
        its workers fork. Pixels that are read through `reader` are cached, and timed by stage.
        """

    @abstractmethod
    def build_model(
        self, data: DataIndex[ItemT], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        """Return the model, on the CPU. It is called once a job, and gets a batch's inputs as
        its one argument. `weights` is the file that `weights_for` asked for, or the user's own.
        """

    @abstractmethod
    def loss(self, outputs: Any, targets: Any) -> Tensor:
        """Return a batch's mean loss as a scalar. It is called in every step, under autocast."""

    @abstractmethod
    def new_metric(self, data: DataIndex[ItemT], knobs: KnobValues) -> Metric:
        """Return an empty metric. It is called before each validation."""

    def write_demo_data(self, folder: Path) -> None:
        """Fill `folder` with what `read_data` reads when the user gives no data."""
        raise BadInputError("this task has no demo data. Pass --data.")

    def chance(self, data: DataIndex[ItemT]) -> float | None:
        """Return the score of guessing, where the metric is an accuracy."""
        return None

    def defaults_for(self, data: DataIndex[ItemT]) -> KnobValues:
        """Return the knob defaults that depend on the data set."""
        return {}

    def full_input_size(self, size: Size) -> int:
        """Return the largest `input_size` that does not enlarge a picture of this size."""
        return min(size)

    def activation_bytes(self, knobs: KnobValues) -> float | None:
        """Return roughly what a sample keeps for the backward pass in fp32, to fit the default
        batch sizes to a GPU."""
        return None

    def canonicalise(self, data: DataIndex[ItemT], knobs: KnobValues) -> KnobValues:
        """Fix the knobs that have no effect here, so that equal trainings look equal, and work out
        those that follow from others. Raise BadInputError for values that cannot go together.
        """
        return knobs

    def media(self, item: ItemT, knobs: KnobValues, split: Split) -> Sequence[MediaSpec]:
        """Return what `samples` reads of an item: the picture first, and as many for every item.

        A task that defines this gets the cache, which calls it to fill, and a contact sheet.
        """
        raise NotImplementedError

    @property
    def has_media(self) -> bool:
        return type(self).media is not Task.media

    def shrinker(self, data: DataIndex[ItemT], shorter_side: int) -> Shrink | None:
        """For `sweeper prepare`: return a thread-safe function that writes a smaller copy of one
        media or label file, or None if the task cannot be prepared.
        """
        return None

    def draw_labels(self, data: DataIndex[ItemT], item: ItemT, picture: Image) -> None:
        """For `sweeper inspect`'s contact sheet: draw the item's labels on its scaled picture."""
        return

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues, step: int) -> tuple[Any, Any]:
        """Return a training batch, augmented on the device. Draw what is random in `Samples.load`.

        It is called before each step. `step` counts from 0 across epochs; probes see only a few.
        """
        return inputs, targets

    def lr_factors(self, model: nn.Module, knobs: KnobValues) -> Mapping[str, float]:
        """Return factors on the learning rate by parameter name, for the optimizer; 1 if absent."""
        return {}

    def variations(self, knobs: KnobValues) -> Variations:
        """Return the changes to the task's own knobs that `sweeper diagnose` should time."""
        return Variations()

    def sample_scores(self, outputs: Any, targets: Any) -> Tensor | None:
        """Return a validation batch's score for each sample, if the metric is their mean.

        It is called in a trial's final validation, so that intervals cover the choice of samples.
        """
        return None

    def weights_for(self, knobs: KnobValues) -> WeightsSource | None:
        """Return the weights to fetch before jobs start. If that fails, `pretrained` is false."""
        return None

    def predictor(self, knobs: KnobValues, classes: Sequence[str]) -> Predictor | None:
        """For `sweeper predict` and `export`: return how a trained model is used on new files."""
        return None


class ClassificationTask(Task[ItemT]):
    """A task whose model gives one logit a class, with cross-entropy and top-1 accuracy."""

    metric_name = "top1"

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets)

    def new_metric(self, data: DataIndex[ItemT], knobs: KnobValues) -> Metric:
        return Top1Accuracy()

    def sample_scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs.argmax(dim=1) == targets

    def chance(self, data: DataIndex[ItemT]) -> float:
        return max(data.label_counts("val").values()) / len(data.val)


class Top1Accuracy:
    """The share of samples whose highest logit is their class."""

    def __init__(self) -> None:
        self._correct: Tensor | int = 0  # stays on the device until the end
        self._seen = 0

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        self._correct += (outputs.argmax(dim=1) == targets).sum()
        self._seen += len(targets)

    def merge(self, other: Self) -> None:
        self._correct += other._correct
        self._seen += other._seen

    def compute(self) -> float:
        return int(self._correct) / self._seen


AnyTask = Task[Any]
