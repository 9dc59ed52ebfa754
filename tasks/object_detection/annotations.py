"""A data set's labels, matched to its images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sweeper.data.layouts.make_split import GivenSplit
from sweeper.data.layouts.tree import Found

from .formats.labels import Labels

FORMATS = {
    "coco": "COCO JSON",
    "voc": "Pascal VOC",
    "kitti": "KITTI",
    "yolo": "YOLO text",
    "labelme": "LabelMe JSON",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """One image's labels. Those with a file of their own are not read yet."""

    file: Found
    labels: Labels | None = None
    key: str = ""


@dataclass(frozen=True)
class Annotations:
    format: str
    entries: dict[str, Entry]  # by the image's name
    read_file: Callable[[Path], Labels] | None = None
    classes: Sequence[str] = ()  # if they are declared
    splits: dict[str, GivenSplit] = field(default_factory=dict)  # by the image's name
    lists: Sequence[Found] = ()  # of splits
