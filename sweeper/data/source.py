"""Anything that decodes to pixels: a video, a folder of frames, an image."""

import hashlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # width, height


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

    @abstractmethod
    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        """The frames at rising `indices`, each [height, width, 3] RGB. A frame's bytes must not
        depend on which others are asked for. `reading` takes the time spent on files."""

    @abstractmethod
    def files(self, indices: Sequence[int]) -> list[Path]:
        """What is read for these frames."""

    def decode(
        self, indices: Sequence[int], size: Size, reading: Stopwatch | None = None
    ) -> Pixels:
        """The frames at `indices`, in that order, as [frames, height, width, 3]."""
        wanted = sorted(set(indices))
        frames = dict(zip(wanted, self.stream(wanted, size, reading or Stopwatch()), strict=True))
        return np.stack([frames[index] for index in indices])


@dataclass(frozen=True)
class Footage:
    """All of a source at the size that a training needs. The cache keeps these."""

    source: Source
    size: Size

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.source.frames, self.size[1], self.size[0], 3

    @property
    def pixel_bytes(self) -> int:
        return self.source.frames * self.size[0] * self.size[1] * 3


def stamp_of(path: Path, files: Iterable[os.stat_result]) -> str:
    facts = [
        os.path.realpath(path),
        *((it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in files),
    ]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
