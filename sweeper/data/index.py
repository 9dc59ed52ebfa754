"""The index of a data set: its items by split, and what its reader chose and found wrong."""

import hashlib
import json
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, Self, TypeVar, overload

from sweeper.config.data_options import DataOptions
from sweeper.data.kept_index import NOTHING_KEPT, KeptIndex

Split = Literal["train", "val"]
Manifest = dict[str, list[str]]  # each item's split, label and checksum, by name
OnProgress = Callable[[int, int], None]  # files done, and files in all (0 until that is known)
# Starts a video's checksum unless it was read thoroughly, and a fingerprint that is made of such.
SAMPLED_MARK = "v2-"
_SAMPLED = re.compile(f"{SAMPLED_MARK}[0-9a-f]{{16}}:")


@dataclass(frozen=True)
class DataRequest:
    """What a task's `read_data` is asked to read, and how."""

    path: Path
    seed: int = 0  # for making a split
    options: DataOptions = field(default_factory=DataOptions)
    on_progress: OnProgress = lambda done, total: None
    # Each item's split in the sweep that is being resumed, whose choices must not change.
    resumed_split: Mapping[str, str] | None = None
    kept: KeptIndex = NOTHING_KEPT  # what earlier commands learnt from the files
    # Checksum every byte of a video and count its frames without its table or picture headers,
    # as a stored fingerprint without `SAMPLED_MARK` was made.
    is_thorough: bool = False
    is_stored: bool = False  # for a sweep that exists, which no new doubt about its data may stop
    # Take folders, frames and columns at face value, as the data of some stored sweeps was read.
    is_literal: bool = False


@dataclass(frozen=True)
class Item:
    """One video or image. A task subclasses this with what it needs to load one."""

    name: str  # the same wherever the data set is kept
    label: str  # its class, or the rarest of several; subsets keep each label's share
    checksum: str  # of its content and its annotations

    def class_counts(self, classes: Sequence[str]) -> Mapping[str, int]:
        """How much of each class the item holds, in the unit of `DataIndex.counted`."""
        return {self.label: 1}

    def label_file(self) -> Path | None:
        """The file that holds its boxes or mask, if it has any."""
        return None

    def is_labelled_as(self, copy: Self) -> bool:
        """Whether its copy from `sweeper prepare` still has the same labels."""
        return self.label == copy.label


ItemT = TypeVar("ItemT", bound=Item)
T = TypeVar("T")


class LazySequence(Sequence[T]):
    """A sequence whose members are made on demand, so that no list grows with the data set."""

    @abstractmethod
    def make(self, index: int) -> T:
        """Build the member at `index`, which is in range and not negative."""

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        chosen = range(len(self))[index]
        return self.make(chosen) if isinstance(chosen, int) else [self.make(it) for it in chosen]


@dataclass(frozen=True)
class DataIndex(Generic[ItemT]):
    """What `read_data` returns. It is pickled for jobs, so items hold paths and not pixels."""

    layout: str  # its name for the user, such as "class folders"
    train: Sequence[ItemT]
    val: Sequence[ItemT]
    reading: Sequence[str] = ()  # every choice that the reader made, in words
    problems: Sequence[str] = ()
    all_classes: Sequence[str] = ()  # for a part of a data set that may lack some
    counted: str = "items"  # what `Item.class_counts` counts, such as boxes or pixels
    skipped: Mapping[str, str] = field(default_factory=dict)  # why, by name
    folder: Path | None = None  # set if the path named a file that stands for its whole folder

    @property
    def classes(self) -> list[str]:
        if self.all_classes:
            return list(self.all_classes)
        return sorted({item.label for item in (*self.train, *self.val)}, key=natural_key)

    def items(self, split: Split) -> Sequence[ItemT]:
        return self.train if split == "train" else self.val

    def label_counts(self, split: Split) -> Counter[str]:
        return Counter(item.label for item in self.items(split))

    def class_counts(self, split: Split) -> Counter[str]:
        counts, classes = Counter[str](), self.classes
        for item in self.items(split):
            counts.update(item.class_counts(classes))
        return counts

    def manifest(self) -> Manifest:
        return {
            item.name: [split, item.label, item.checksum]
            for split, items in (("train", self.train), ("val", self.val))
            for item in items
        }

    def fingerprint(self) -> str:
        """A digest that changes with any item's content, label or split."""
        return fingerprint_of(self.manifest())


def fingerprint_of(manifest: Manifest) -> str:
    """A short digest of a data set's manifest."""
    digest = hashlib.sha256(json.dumps(manifest).encode()).hexdigest()[:16]
    is_sampled = any(_SAMPLED.match(row[-1]) for row in manifest.values())
    return SAMPLED_MARK + digest if is_sampled else digest


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `2.png` before `10.png`."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(parts)], name
