"""How a task gets pixels: from the cache where it has them, else by decoding."""

import mmap
import os
import resource
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sweeper.config.loading import Fetches, LoadCost
from sweeper.data.cache.pixel_cache import PixelCache
from sweeper.data.media.source import MediaSpec, Pixels, Stopwatch


@dataclass(frozen=True)
class Window:
    """A crop, taken as the frames are copied, which saves a pass over them."""

    top: int
    left: int
    height: int
    width: int
    is_mirrored: bool = False


class PixelReader:
    """Reads frames and times each read. It never fills the cache, so no epoch pays for that."""

    def __init__(self, cache: PixelCache | None = None) -> None:
        self.cache = cache
        self._reset()

    def read(self, media: MediaSpec, frames: Sequence[int], window: Window | None = None) -> Pixels:
        """The `frames` in that order, as a new uint8 array [frames, height, width, channels]."""
        window = window or Window(0, 0, media.size[1], media.size[0])
        pixels = self._from_cache(media, frames, window) if self.cache else None
        return self._from_source(media, frames, window) if pixels is None else pixels

    def take_cost(self) -> LoadCost:
        """Return what reading has cost since the last call."""
        seconds, counts = self._seconds, self._counts
        reading_s = self._reading.seconds
        self._reset()
        return LoadCost(
            frames_decoded=counts["frames"],
            read_s=seconds["hits"] + seconds["disk_reads"] + reading_s,
            decode_s=seconds["misses"] - reading_s,
            hits=Fetches(count=counts["hits"], seconds=seconds["hits"]),
            disk_reads=Fetches(count=counts["disk_reads"], seconds=seconds["disk_reads"]),
            misses=Fetches(count=counts["misses"], seconds=seconds["misses"]),
        )

    def _from_source(self, media: MediaSpec, frames: Sequence[int], window: Window) -> Pixels:
        started, wanted = time.perf_counter(), sorted(set(frames))
        stream = media.source.stream(wanted, media.size, self._reading)
        decoded = dict(zip(wanted, stream, strict=True))
        self._counts["frames"] += len(wanted)
        self._count("misses", started)
        return _cut([decoded[index] for index in frames], window)

    def _from_cache(self, media: MediaSpec, frames: Sequence[int], window: Window) -> Pixels | None:
        """Mapped for one read only, as a worker's page tables would grow with the data set."""
        assert self.cache is not None
        started, blocks_read = time.perf_counter(), _blocks_read()
        try:
            with self.cache.path_of(media).open("rb", buffering=0) as file:
                mapped = mmap.mmap(file.fileno(), media.pixel_bytes, access=mmap.ACCESS_READ)
        except (OSError, ValueError):  # not there, or cut short
            return None
        frame_bytes = media.pixel_bytes // media.source.frames
        for index in frames:  # or the disk would be asked for page after page, or for too much
            page, offset = divmod(index * frame_bytes, mmap.PAGESIZE)
            mapped.madvise(mmap.MADV_WILLNEED, page * mmap.PAGESIZE, offset + frame_bytes)
        entry = np.ndarray(media.shape, np.uint8, mapped)
        pixels = _cut([entry[index] for index in frames], window)
        del entry, mapped
        self._count("hits" if _blocks_read() == blocks_read else "disk_reads", started)
        return pixels

    def _count(self, kind: str, started: float) -> None:
        self._counts[kind] += 1
        self._seconds[kind] += time.perf_counter() - started

    def _reset(self) -> None:
        self._reading = Stopwatch()
        self._counts: Counter[str] = Counter()
        self._seconds: dict[str, float] = defaultdict(float)


def drop_from_page_cache(path: Path) -> None:
    """Make the next read of a file go to the disk."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _cut(frames: list[Pixels], window: Window) -> Pixels:
    pixels = np.empty((len(frames), window.height, window.width, frames[0].shape[2]), np.uint8)
    for target, frame in zip(pixels, frames, strict=True):
        part = frame[window.top :, window.left :][: window.height, : window.width]
        if window.is_mirrored:
            for channel in range(target.shape[2]):  # several times quicker than all at once
                target[:, :, channel] = part[:, ::-1, channel]
        else:
            target[:] = part
    return pixels


def _blocks_read() -> int:
    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return usage.ru_inblock + usage.ru_majflt
