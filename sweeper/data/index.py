"""What a task has read from a data set: its items, split in two, and what is wrong with it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, Self, TypeVar

from sweeper.config.data_options import DataOptions

Split = Literal["train", "val"]
OnProgress = Callable[[int, int], None]  # files done, and files in all (0 until that is known)


@dataclass(frozen=True)
class DataRequest:
    path: Path
    seed: int = 0  # for making a split
    options: DataOptions = field(default_factory=DataOptions)
    on_progress: OnProgress = lambda done, total: None
    # Each item's side in the sweep that is being resumed. What that sweep settled stays so.
    settled_split: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Item:
    """One video or image. A task subclasses this with what it needs to load one."""

    name: str  # the same wherever the data set is kept
    label: str  # its class, or the rarest of several; subsets keep each label's share
    checksum: str  # of its content and its annotations

    def class_counts(self, classes: Sequence[str]) -> Mapping[str, int]:
        return {self.label: 1}

    def label_file(self) -> Path | None:
        """Where its boxes or mask are written, if it has any."""
        return None

    def is_labelled_as(self, copy: Self) -> bool:
        """Whether a resized copy still says the same."""
        return self.label == copy.label


ItemT = TypeVar("ItemT", bound=Item)


@dataclass(frozen=True)
class DataIndex(Generic[ItemT]):
    layout: str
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

    def manifest(self) -> dict[str, list[str]]:
        """Each item's split, label and checksum, by name."""
        return {
            item.name: [split, item.label, item.checksum]
            for split, items in (("train", self.train), ("val", self.val))
            for item in items
        }

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.manifest()).encode()).hexdigest()[:16]


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `2.png` before `10.png`."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(parts)], name
