"""The interface between a kind of training and everything else. Importing it loads no torch."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from sweeper.config.knobs import Knob, KnobValue, KnobValues
from sweeper.data.index import DataIndex, ItemT, Split
from sweeper.training.knobs import LOOP_KNOBS
from sweeper.training.sweepable import Sweepable
from sweeper.training.weights import WeightsSource

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image
    from torch import Tensor, nn

    from sweeper.data.cache.reader import PixelReader
    from sweeper.data.media.source import MediaSpec
    from sweeper.data.resize.tree_copy import Shrink


class Samples(Protocol):
    """One split's samples."""

    def __len__(self) -> int: ...

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """An input and its target. Draw only from `rng`, or speed knobs will change results."""


@dataclass(frozen=True)
class Padded:
    """An array in a sample whose shape differs between samples. A batch has the largest."""

    array: np.ndarray[Any, Any]
    fill: float


class Metric(Protocol):
    """A validation score, gathered batch by batch."""

    def update(self, outputs: Any, targets: Any) -> None: ...

    def compute(self) -> float | Mapping[str, float]:
        """The score; or several by name, of which `Task.metric_name` is the one to search by."""


@runtime_checkable
class MergingMetric(Metric, Protocol):
    """With this, each GPU of a trial validates a part. Without, the first validates alone."""

    def merge(self, other: Self) -> None:
        """Takes in what `other` has gathered, from samples that come after this one's."""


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


class Task(Sweepable[ItemT]):
    """Data, model, loss and metric. sweeper supplies the loop and its knobs."""

    quick_knobs: Mapping[str, KnobValue] = {}  # with which the demo data is learnt in seconds

    @property
    def all_knobs(self) -> dict[str, Knob]:
        own = {knob.name: knob for knob in self.knobs}
        return own | {knob.name: knob for knob in LOOP_KNOBS if knob.name not in own}

    @abstractmethod
    def samples(
        self, data: DataIndex[ItemT], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> Samples:
        """Pixels that come from `reader` are cached, and timed stage by stage."""

    @abstractmethod
    def build_model(
        self, data: DataIndex[ItemT], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        """`weights` is the file that `weights_for` asked for."""

    @abstractmethod
    def loss(self, outputs: Any, targets: Any) -> Tensor: ...

    @abstractmethod
    def new_metric(self, data: DataIndex[ItemT], knobs: KnobValues) -> Metric: ...

    def media(self, item: ItemT, knobs: KnobValues, split: Split) -> Sequence[MediaSpec]:
        """What samples read of this item: the picture first, and as many parts for every item.

        A task that defines this gets the cache, and a contact sheet.
        """
        raise NotImplementedError

    @property
    def has_media(self) -> bool:
        return type(self).media is not Task.media

    def shrinker(self, data: DataIndex[ItemT], shorter_side: int) -> Shrink | None:
        """For `sweeper prepare`: what writes one of the data set's files, or of its labels, for a
        smaller size. It is called from several threads."""
        return None

    def draw_labels(self, data: DataIndex[ItemT], item: ItemT, picture: Image) -> None:
        """For the contact sheet: draws on a scaled picture of the item, as it was read."""
        return

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues, step: int) -> tuple[Any, Any]:
        """Changes a training batch on the device. What is random comes drawn in the samples.

        `step` counts from 0 through all epochs. Probes see only the first few.
        """
        return inputs, targets

    def lr_factors(self, model: nn.Module, knobs: KnobValues) -> Mapping[str, float]:
        """On the learning rate, by the name of a parameter; 1 for any other."""
        return {}

    def variations(self, knobs: KnobValues) -> Variations:
        return Variations()

    def sample_scores(self, outputs: Any, targets: Any) -> Tensor | None:
        """Each sample's score, if the metric is their mean. Intervals then cover the samples."""
        return None

    def weights_for(self, knobs: KnobValues) -> WeightsSource | None:
        """The weights to fetch. If they cannot be had, the knob `pretrained` becomes false."""
        return None


class ClassificationTask(Task[ItemT]):
    """A task whose model gives one score a class."""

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
