"""A data set's index as a job gets it: in one mapped file, not as Python objects.

Reading an object writes its reference count, so a forked worker would slowly copy a whole list.
"""

import mmap
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sweeper.data.index import DataIndex, ItemT, LazySequence


class StoredItems(LazySequence[ItemT]):
    """One split's items, unpickled on demand from a file of their pickles and then offsets."""

    def __init__(self, path: Path, count: int) -> None:
        self._path, self._count = path, count
        with path.open("rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._starts = np.frombuffer(self._bytes, "<i8", offset=len(self._bytes) - 8 * (count + 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredItems, (self._path, self._count)

    def __len__(self) -> int:
        return self._count

    def make(self, index: int) -> ItemT:
        item: ItemT = pickle.loads(self._bytes[self._starts[index] : self._starts[index + 1]])
        return item


def store_index(data: DataIndex[Any], path: Path) -> Path:
    """Write the index for jobs to load, without the reader's notes, and return `path`."""
    train, val = (_store(data.items(it), path.with_suffix(f".{it}")) for it in ("train", "val"))
    stored = replace(
        data, train=train, val=val, all_classes=data.classes, reading=(), problems=(), skipped={}
    )
    path.write_bytes(pickle.dumps(stored))
    return path


def load_index(path: Path) -> DataIndex[Any]:
    """Load what `store_index` wrote. It is a pickle, so only from this command's private folder."""
    data: DataIndex[Any] = pickle.loads(path.read_bytes())
    return data


def _store(items: Sequence[ItemT], path: Path) -> StoredItems[ItemT]:
    path.unlink(missing_ok=True)  # an earlier one may still be mapped
    with path.open("wb") as file:
        lengths = [file.write(pickle.dumps(item)) for item in items]
        file.write(np.cumsum([0, *lengths], dtype="<i8").tobytes())
    return StoredItems(path, len(items))
