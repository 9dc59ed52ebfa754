"""`Source`, the interface to anything that decodes to pixels: a video, frames or an image."""

import hashlib
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # width, height
OWN_SIZE = (0, 0)
_STAMP_PART = 12  # characters


class UnreadableError(Exception):
    """A file cannot be decoded. The message says why."""


class Stopwatch:
    """Adds up the time spent inside `with`."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._started


@dataclass(frozen=True)
class Source(ABC):
    """A checked file or folder that can be decoded. Subclass it for a new kind of media."""

    path: Path
    frames: int
    size: Size
    file_bytes: int
    checksum: str  # of the content: the same wherever the files are kept
    stamp: str  # starts with `stamp_of`, and changes whenever the pixels do

    channels: ClassVar[int] = 3  # RGB; a mask has one

    @abstractmethod
    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        """Decode the frames at rising `indices`, each [height, width, channels] at `size`. A frame
        must not depend on which others are asked for. Read files inside `with reading`."""

    @property
    def decodes_once(self) -> bool:
        """Whether `streams` is quicker than a `stream` for each size."""
        return False

    def streams(
        self, indices: Sequence[int], sizes: Sequence[Size], reading: Stopwatch
    ) -> Iterator[list[Pixels]]:
        """Each frame at all the `sizes`, with the very bytes that `stream` gives."""
        for frames in zip(*(self.stream(indices, size, reading) for size in sizes), strict=True):
            yield list(frames)

    @abstractmethod
    def files(self, indices: Sequence[int]) -> list[Path]:
        """The files that are read for these frames."""

    def _part(self, first: int, end: int) -> Self:
        """For a subclass's `part`: a copy with the common fields cut to these frames."""
        return replace(
            self,
            frames=end - first,
            file_bytes=self.file_bytes * (end - first) // self.frames,
            checksum=f"{self.checksum}:{first}:{end}",
            stamp=f"{self.stamp}:{first}:{end}",
        )


@dataclass(frozen=True)
class MediaSpec:
    """A source with the size that a training decodes it to. Each is one entry in the cache."""

    source: Source
    size: Size
    # Where `size` differs from item to item: (shorter side, 0), or OWN_SIZE.
    rule: Size | None = None
    variant: str = ""  # names its partition too, if `source` is only some frames of an item

    @property
    def partition(self) -> Size:
        """The size that names its partition of the cache."""
        return self.rule or self.size

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.source.frames, self.size[1], self.size[0], self.source.channels

    @property
    def pixel_bytes(self) -> int:
        return math.prod(self.shape)


def stamp_of(path: Path, files: Iterable[os.stat_result]) -> str:
    """Make a `Source.stamp` from the path, and the sizes and times of its files."""
    facts = [(file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in files]
    parts = (ascii(part).encode() for part in (os.path.realpath(path), facts))
    return "".join(hashlib.sha256(part).hexdigest()[:_STAMP_PART] for part in parts)


def stamp_parts(stamp: str) -> tuple[str, str]:
    """What stands for the path in a `Source.stamp`, and what for the state of its files."""
    return stamp[:_STAMP_PART], stamp[_STAMP_PART : 2 * _STAMP_PART]
