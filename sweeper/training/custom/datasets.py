"""Ordinary torch data sets, made to give samples that depend on seed, epoch and index alone."""

import hashlib
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from sweeper.base.errors import BadInputError
from sweeper.training.custom.containers import SETTINGS, parts_of
from sweeper.training.generators import generators_kept, seed_generators
from sweeper.training.task import Padded

_LABEL_LISTS = ("targets", "labels", "_labels")  # torchvision's data sets use all three
_REPEATS = 4  # a flip of the data set's own comes out alike half of the time


class DatasetSamples:
    """A user's data set as the loop's `Samples`. `rows` are the items of the subset in use."""

    def __init__(self, dataset: Any, rows: Sequence[Any]) -> None:
        self._dataset, self._rows = dataset, rows

    def __len__(self) -> int:
        return len(self._rows)

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, Any]:
        return _sample(self._dataset, self._rows[index].position, int(rng.integers(2**32)))


def checked_pair(made: Any, where: str) -> tuple[Any, Any]:
    """Check that `DatasetTask.datasets` returned two indexable, non-empty data sets."""
    if not isinstance(made, tuple | list) or len(made) != 2:
        raise BadInputError(f"{where} must return two data sets: for training, and for validation.")
    for name, dataset in zip(("training", "validation"), made, strict=True):
        if isinstance(dataset, torch_data.DataLoader):
            raise BadInputError(f"{where} returned a DataLoader. Return its `.dataset`.")
        is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        if isinstance(dataset, torch_data.IterableDataset) or not is_indexed:
            raise BadInputError(
                f"{where}: the {name} set ({type(dataset).__name__}) needs __len__ and "
                "__getitem__. To train from a stream, sweep your script as a command."
            )
        if len(dataset) == 0:
            raise BadInputError(f"{where}: the {name} set is empty.")
    return made[0], made[1]


def known_labels(dataset: Any) -> list[Any] | None:
    """Find each sample's class, a whole number or a name, where torch and torchvision keep it."""
    if isinstance(dataset, torch_data.Subset):
        whole = known_labels(dataset.dataset)
        return whole and [whole[it] for it in dataset.indices]
    if isinstance(dataset, torch_data.ConcatDataset):
        parts = [known_labels(it) for it in dataset.datasets]
        return [label for part in parts for label in part or ()] if all(parts) else None
    candidates = [getattr(dataset, name, None) for name in _LABEL_LISTS]
    if isinstance(dataset, torch_data.TensorDataset):
        candidates.append(dataset.tensors[-1])
    for found in candidates:
        if getattr(found, "ndim", None) == 1:
            found = found.tolist()  # type: ignore[union-attr]
        is_whole = isinstance(found, list | tuple) and len(found) == len(dataset)
        if is_whole and all(isinstance(it, Integral | str) for it in found or ()):
            return list(found or ())
    return None


def members_digest(datasets: Sequence[Any]) -> str:
    """Hash what tells which samples the data sets hold, without loading one."""
    digest = hashlib.sha256()
    for dataset in datasets:
        digest.update(repr([len(dataset), *map(str, known_labels(dataset) or ())]).encode())
        while isinstance(dataset, torch_data.Subset):
            digest.update(np.asarray(dataset.indices, np.int64).tobytes())
            dataset = dataset.dataset
    return digest.hexdigest()


def problems_of(train: Any, val: Any) -> list[str]:
    """Load a few samples, and warn of what would make scores unrepeatable or misleading."""
    problems = [
        f"The {name} set gives different samples under one seed, so runs cannot be repeated and "
        "`workers` can change scores. Let it draw from the global generator of torch, NumPy or "
        "`random`, not from one of its own."
        for name, dataset in (("training", train), ("validation", val))
        if not _is_repeatable(dataset)
    ]
    if train is val:
        problems.append("The training set is also the validation set, so scores will flatter.")
    if torch.cuda.is_initialized():
        problems.append(
            "The task's import or data sets use the GPU, which takes memory from trials and fails "
            "in loader workers. Keep both on the CPU: sweeper moves the model and each batch."
        )
    return problems


def _sample(dataset: Any, position: int, seed: int) -> tuple[Any, Any]:
    seed_generators(seed)  # the loader gives them back once a batch, which is slow for each sample
    sample = dataset[position]
    if not isinstance(sample, tuple | list) or len(sample) != 2:
        count = f" of {len(sample)}" if isinstance(sample, tuple | list) else ""
        raise BadInputError(
            f"a sample of {type(dataset).__name__} is a {type(sample).__name__}{count}. It must "
            "be a pair (input, target), either of which may be a tuple, a dict or a dataclass."
        )
    return sample[0], sample[1]


@generators_kept()
def _is_repeatable(dataset: Any) -> bool:
    places = (len(dataset) * it // _REPEATS for it in range(_REPEATS))
    return all(_is_same(_sample(dataset, it, it), _sample(dataset, it, it)) for it in places)


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, Padded):
        return _is_same(one.array, other.array)
    if isinstance(one, SETTINGS):
        return bool(one == other)
    if (parts := parts_of(one)) is not None:
        others = parts_of(other) or {}
        return parts.keys() == others.keys() and all(
            _is_same(parts[it], others[it]) for it in parts
        )
    if isinstance(one, torch.Tensor):
        return _is_same(*(it.detach().cpu().double().numpy() for it in (one, other)))
    if isinstance(one, np.ndarray | np.generic | int | float | str | bytes):
        return np.asarray(one).tobytes() == np.asarray(other).tobytes()
    raise BadInputError(
        f"a sample holds a {type(one).__name__}, which cannot be put in a batch. Return tensors, "
        "arrays or numbers; for a picture, end the transforms with ToTensor()."
    )
