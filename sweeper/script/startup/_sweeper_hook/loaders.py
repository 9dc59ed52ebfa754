"""Names each DataLoader, so that the one that trained in one run can be found in the next."""

from __future__ import annotations

import weakref
from typing import Any

from . import cutting, records


class Loader:
    """What the hook knows of a DataLoader. It holds none, as that would keep its workers alive."""

    def __init__(self, name: str, sampler: Any, workers: int, is_persistent: bool) -> None:
        self.name, self.sampler = name, sampler
        self.workers, self.is_persistent = workers, is_persistent

    def lengths(self) -> tuple[int | None, int | None]:
        """The steps of a pass, as it is and uncut. Unknown for an iterable data set."""
        try:
            return len(self.sampler), cutting.whole_length(self.sampler)
        except (TypeError, NotImplementedError):
            return None, None

    def samples(self) -> int | None:
        """The samples of an uncut pass, over all ranks."""
        inner = cutting.layers(self.sampler)[-1]
        if inner is self.sampler or not hasattr(inner, "__len__"):
            return None
        count = cutting.whole_length(inner)
        if getattr(self.sampler, "drop_last", False) and hasattr(self.sampler, "batch_size"):
            count -= count % self.sampler.batch_size
        return count * int(getattr(inner, "num_replicas", 1))


class Loaders:
    """The loaders of this process.

    A name is the data set's class, whether it is shuffled, and its number among such data sets.
    Lengths and lines of code are no part of it, since they change with knobs and ranks.
    """

    def __init__(self) -> None:
        self._known: dict[int, Loader] = {}
        self._data_sets: dict[str, list[tuple[int, int, int]]] = {}
        self._trained: dict[tuple[str, int], str] = {}  # names, by kind and length
        self._sizes: dict[str, tuple[str, int]] = {}

    def of(self, loader: Any) -> Loader:
        """What is known of a loader. A new one is named, and cut if that was asked for."""
        if id(loader) not in self._known:
            is_batched = loader.batch_sampler is not None
            sampler = loader.batch_sampler if is_batched else loader.sampler
            name = self._name(loader.dataset, cutting.layers(sampler)[-1])
            asked = records.SETTINGS.get("cut")
            if asked and asked["loader"] in (name, None):
                cutting.cut(sampler, asked)
            is_persistent = bool(getattr(loader, "persistent_workers", False))
            self._known[id(loader)] = Loader(name, sampler, loader.num_workers, is_persistent)
            weakref.finalize(loader, self._known.pop, id(loader), None)
        return self._known[id(loader)]

    def note_training(self, name: str) -> None:
        """From now on, a data set just like this one is taken for the same, built anew."""
        self._trained[self._sizes[name]] = name

    def _name(self, data_set: Any, sampler: Any) -> str:
        is_shuffled = getattr(sampler, "shuffle", "Random" in type(sampler).__name__) is True
        kind = f"{'shuffled' if is_shuffled else 'ordered'} {type(data_set).__name__}"
        length = len(data_set) if hasattr(type(data_set), "__len__") else 0
        # Each split may draw from one data set, by a sampler or a list of its own.
        draws_all = hasattr(sampler, "data_source") or hasattr(sampler, "dataset")
        identity = (
            id(data_set),
            0 if draws_all else id(getattr(sampler, "indices", sampler)),
            length,
        )
        size = kind, length if draws_all or not hasattr(sampler, "__len__") else len(sampler)
        seen = self._data_sets.setdefault(kind, [])
        if identity not in seen:
            if size in self._trained:
                return self._trained[size]
            seen.append(identity)
        name = f"{kind} {seen.index(identity) + 1}"
        self._sizes[name] = size
        return name
