"""A user's metric, in any of its usual forms, as the loop's `Metric`."""

import copy
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_bytes
from sweeper.training.custom.containers import mapped, parts_of, rebuilt, tensors_in, with_class_of
from sweeper.training.task import Metric

Function = Callable[[Any, Any], Any]

_MOST_KEPT_BYTES = 2**30
_FUNCTIONS: dict[str, Function] = {}  # by metric; a rank's process has one task


def metric_from(given: Any, loss: Function, name: str) -> Metric:
    """Wrap `DatasetTask.metric`, be it None, a function or an object, for one validation."""
    if given is None:
        return _MeanLoss(loss, name)
    if is_function(given):
        return _FunctionMetric(given, name)
    if not (hasattr(given, "update") and hasattr(given, "compute")):
        raise BadInputError(
            "`metric` must be a function of (outputs, targets), or have update() and compute(), "
            f"not be {given!r}. Its name goes in `metric_name`."
        )
    return _ObjectMetric(given() if isinstance(given, type) else copy.deepcopy(given), name)


def is_function(given: Any) -> bool:
    """Whether a user's metric is a plain function, and no object with `compute`."""
    return callable(given) and not hasattr(given, "compute")


def scores_by_sample(
    function: Function, outputs: Any, targets: Any, name: str
) -> dict[str, Tensor] | None:
    """Call the metric on one batch. None unless it gives a score for each sample."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _called(function, outputs, targets)
    except Exception:
        # Such as an AUC of one class. A real fault is raised again on the whole set.
        return None
    count, scores = _count(outputs, targets), {}
    for key, value in (found if isinstance(found, Mapping) else {name: found}).items():
        if tuple(getattr(value, "shape", ()))[:1] != (count,):
            return None
        scores[key] = torch.as_tensor(value).double().reshape(count, -1).mean(dim=1)
    return scores


def first_tensor(nested: Any) -> Tensor:
    """The first tensor in nested containers, which tells the device and batch size."""
    for tensor in tensors_in(nested):
        return tensor
    raise BadInputError("neither the model's outputs nor the targets hold a tensor.")


class _Mean:
    """A mean over samples, whose sums stay on the device until the end."""

    def __init__(self, function: Function, name: str) -> None:
        _FUNCTIONS[name] = function
        self._function, self._name = function, name
        self._sums: Counter[str] = Counter()
        self._seen = 0

    def __getstate__(self) -> dict[str, Any]:
        """Ranks send what they gathered, without the function, which may hold the data sets."""
        return vars(self) | {"_function": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _function=_FUNCTIONS[state["_name"]])

    def merge(self, other: Self) -> None:
        self._add(other._sums, other._seen)

    def compute(self) -> Mapping[str, float]:
        return _scalars({key: it / self._seen for key, it in self._sums.items()}, self._name)

    def _add(self, sums: Mapping[str, Any], count: int) -> None:
        self._sums.update(sums)
        self._seen += count


class _MeanLoss(_Mean):
    """The validation loss, for a task without a metric."""

    def update(self, outputs: Any, targets: Any) -> None:
        count, loss = _count(outputs, targets), self._function(_full_precision(outputs), targets)
        self._add({self._name: loss.detach().double() * count}, count)


class _FunctionMetric(_Mean):
    """A function that gives one number is called on the whole validation set, because a mean of
    each batch's F1 or RMSE is another figure, and one that changes with `batch_size`."""

    def __init__(self, function: Function, name: str) -> None:
        super().__init__(function, name)
        self._kept: list[Any] = []
        self._kept_bytes = 0

    def update(self, outputs: Any, targets: Any) -> None:
        if not self._kept:
            if scores := scores_by_sample(self._function, outputs, targets, self._name):
                self._add({key: it.sum() for key, it in scores.items()}, _count(outputs, targets))
                return
            if self._seen:
                self._function(*_on_host([outputs, targets]))  # for its own error, if any
                raise BadInputError("`metric` gave a score a sample for some batches, but not all.")
        self._keep(_on_host([outputs, targets]))

    def merge(self, other: Self) -> None:
        super().merge(other)
        for batch in other._kept:
            self._keep(batch)

    def compute(self) -> Mapping[str, float]:
        if not self._kept:
            return super().compute()
        return _scalars(self._function(*_joined(self._kept)), self._name)

    def _keep(self, batch: Any) -> None:
        self._kept.append(batch)
        self._kept_bytes += sum(it.nbytes for it in tensors_in(batch))
        if self._kept_bytes > _MOST_KEPT_BYTES:
            raise BadInputError(
                "`metric` gives one number, so it needs all validation outputs at once, and they "
                f"take over {format_bytes(_MOST_KEPT_BYTES)}. Return a score for each sample, or "
                "use an object with update() and compute()."
            )


class _ObjectMetric:
    """An object with `update` and `compute`. It cannot merge, so rank 0 validates alone.

    Without a method `to`, its state cannot follow the batches to the device, so they come to it.
    """

    def __init__(self, metric: Any, name: str) -> None:
        self._metric, self._name, self._is_placed = metric, name, False
        if hasattr(metric, "reset"):
            metric.reset()
        for part in metric.modules() if isinstance(metric, nn.Module) else ():
            if hasattr(part, "sync_on_compute"):  # torchmetrics would wait for the other ranks
                vars(part).update(sync_on_compute=False, _to_sync=False)

    def update(self, outputs: Any, targets: Any) -> None:
        if not hasattr(self._metric, "to"):
            self._metric.update(*_on_host([outputs, targets]))
            return
        if not self._is_placed:
            self._metric.to(first_tensor([outputs, targets]).device)
        self._is_placed = True
        self._metric.update(*_full_precision([outputs, targets]))

    def compute(self) -> Mapping[str, float]:
        return _scalars(self._metric.compute(), self._name)


def _called(function: Function, outputs: Any, targets: Any) -> Any:
    """Call a metric on the device, or on the CPU if it fails there, as one that uses NumPy does."""
    try:
        return function(*_full_precision([outputs, targets]))
    except Exception:
        if all(it.is_cpu for it in tensors_in([outputs, targets])):
            raise
    return function(*_on_host([outputs, targets]))


def _scalars(found: Any, name: str) -> dict[str, float]:
    """A metric's results by name, without those that are not one number, such as one a class."""
    named = found if isinstance(found, Mapping) else {name: found}
    if name not in named:
        raise BadInputError(
            f"`metric` gives {', '.join(map(str, named))}. Set `metric_name` to one of them."
        )
    scalars = {str(key): float(it) for key, it in named.items() if _is_number(it)}
    if name not in scalars:
        shape = getattr(named[name], "shape", None)
        what = type(named[name]).__name__ if shape is None else f"shape {tuple(shape)}"
        raise BadInputError(f"`metric` must give one number, or one a sample, not {what}.")
    return scalars


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or set(getattr(value, "shape", [0])) <= {1}


def _count(outputs: Any, targets: Any) -> int:
    return len(first_tensor([targets, outputs]))


def _full_precision(outputs: Any) -> Any:
    """Convert AMP's half floats, which NumPy and sums of squares take badly."""
    halves = (torch.float16, torch.bfloat16)
    return mapped(outputs, lambda it: it.float() if it.dtype in halves else it)


def _on_host(batch: Any) -> Any:
    """Always a copy, since a loader may write its next batch over this one."""
    return mapped(_full_precision(batch), lambda it: it.to("cpu", copy=True))


def _joined(batches: list[Any]) -> Any:
    """One batch of all samples, in the same containers, so that `outputs.logits` still works."""
    first = batches[0]
    if isinstance(first, Tensor):
        return with_class_of(first, torch.cat([torch.atleast_1d(it) for it in batches]))
    if not (parts := parts_of(first)):
        return first
    if type(first) in (list, tuple) and all(isinstance(it, str) for it in first):  # one a sample
        return [text for batch in batches for text in batch]
    each = [parts_of(batch) or {} for batch in batches]
    if any(it.keys() != parts.keys() for it in each):
        raise BadInputError("`metric` needs all batches as one, but they differ in their parts.")
    return rebuilt(first, {key: _joined([it[key] for it in each]) for key in parts})
