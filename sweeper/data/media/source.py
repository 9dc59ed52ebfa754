"""Anything that decodes to pixels: a video, a folder of frames, an image."""

import hashlib
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # width, height
OWN_SIZE = (0, 0)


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
    path: Path
    frames: int
    size: Size
    file_bytes: int
    checksum: str  # of the content: the same wherever the files are kept
    stamp: str  # changes whenever the files do, which the cache relies on

    channels: ClassVar[int] = 3  # RGB; a mask has one

    @abstractmethod
    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        """The frames at rising `indices`, each [height, width, channels]. A frame's bytes must
        not depend on which others are asked for. `reading` takes the time spent on files."""

    @abstractmethod
    def files(self, indices: Sequence[int]) -> list[Path]:
        """What is read for these frames."""


@dataclass(frozen=True)
class MediaSpec:
    """All of a source at the size that a training needs. The cache keeps these."""

    source: Source
    size: Size
    # Where `size` differs from item to item: (shorter side, 0), or OWN_SIZE.
    rule: Size | None = None

    @property
    def partition(self) -> Size:
        """What the cache files it under."""
        return self.rule or self.size

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.source.frames, self.size[1], self.size[0], self.source.channels

    @property
    def pixel_bytes(self) -> int:
        return math.prod(self.shape)


def stamp_of(path: Path, files: Iterable[os.stat_result]) -> str:
    facts = [
        os.path.realpath(path),
        *((it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in files),
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
