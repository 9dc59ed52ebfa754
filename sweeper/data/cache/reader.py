"""How a task gets pixels: from the cache where it has them, else by decoding."""

import os
import resource
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sweeper.config.loading import Fetches, LoadCost
from sweeper.data.cache.entry import JPEG, Window, layout_of
from sweeper.data.cache.pixel_cache import PixelCache
from sweeper.data.media.source import MediaSpec, Pixels, Stopwatch

__all__ = ["PixelReader", "Window", "drop_from_page_cache"]


class PixelReader:
    """Reads frames and times each read. A frame is the same whether or not the cache has it.

    With `is_jpeg`, or a cache of JPEG frames, what is decoded is therefore compressed too.
    """

    def __init__(self, cache: PixelCache | None = None, is_jpeg: bool = False) -> None:
        self.cache, self._is_jpeg = cache, cache.is_jpeg if cache else is_jpeg
        # If set, an item that the cache lacks is added first, and this is called as that goes on.
        self.while_filling: Callable[[], None] | None = None
        self._reset()

    def read(self, media: MediaSpec, frames: Sequence[int], window: Window | None = None) -> Pixels:
        """The `frames` in that order, as a new uint8 array [frames, height, width, channels]."""
        window = window or Window(0, 0, media.size[1], media.size[0])
        pixels = self._from_cache(media, frames, window) if self.cache else None
        if pixels is None and self._fill(media):
            pixels = self._from_cache(media, frames, window)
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
            fill_s=seconds["filling"],
            hits=Fetches(count=counts["hits"], seconds=seconds["hits"]),
            disk_reads=Fetches(count=counts["disk_reads"], seconds=seconds["disk_reads"]),
            misses=Fetches(count=counts["misses"], seconds=seconds["misses"]),
        )

    def _from_source(self, media: MediaSpec, frames: Sequence[int], window: Window) -> Pixels:
        started, wanted = time.perf_counter(), sorted(set(frames))
        stream = media.source.stream(wanted, media.size, self._reading)
        decoded = dict(zip(wanted, stream, strict=True))
        self._counts["frames"] += len(wanted)
        layout = layout_of(media, self._is_jpeg)
        if layout is JPEG:  # which is part of what a miss costs, unlike cropping
            pixels = layout.as_stored([decoded[index] for index in frames], window)
            self._count("misses", started)
            return pixels
        self._count("misses", started)
        return layout.as_stored([decoded[index] for index in frames], window)

    def _fill(self, media: MediaSpec) -> bool:
        """Add an entry, or wait for the writer that has it. Return whether it is there now."""
        if self.cache is None or self.while_filling is None:
            return False
        started = time.perf_counter()
        if is_there := self.cache.add(media, self.while_filling) or self.cache.has(media):
            self._seconds["filling"] += time.perf_counter() - started
        return is_there

    def _from_cache(self, media: MediaSpec, frames: Sequence[int], window: Window) -> Pixels | None:
        assert self.cache is not None
        started, blocks_read = time.perf_counter(), _blocks_read()
        path = self.cache.path_of(media)
        try:
            with path.open("rb", buffering=0) as file:
                pixels = self.cache.layout_of(media).read(file, media, frames, window)
        except OSError:
            return None
        except ValueError:  # damaged, so it makes way for a new one
            with suppress(OSError):
                self.cache.store.discard(path)
            return None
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


def _blocks_read() -> int:
    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return usage.ru_inblock + usage.ru_majflt
