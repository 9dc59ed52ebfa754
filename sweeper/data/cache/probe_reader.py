"""Reading for a probe: each read costs what it would once the whole data set had been through.

A probe touches a few items, which would all be uncached on the first day and all in RAM on the
second. So it is dealt hits, disk reads and misses in the shares that the whole set would get.
"""

import mmap
import os
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sweeper.data.cache.pixel_cache import PixelCache
from sweeper.data.cache.reader import PixelReader, Window, drop_from_page_cache
from sweeper.data.media.source import MediaSpec, Pixels, Size

# Irrational steps spread each kind of read evenly, even over a few samples.
_STEP, _OTHER_STEP = 0.6180339887, 0.4142135624


class ProbeReader(PixelReader):
    """A reader for timing only: it serves cache hits from `stand_ins`, so the pixels are wrong.

    `miss_share` of the reads are decoded and `disk_share` come from the cache on disk.
    `cold_share` of the misses find their source files not in RAM.
    """

    def __init__(
        self,
        cache: PixelCache | None,
        stand_ins: Sequence[MediaSpec],
        miss_share: float,
        disk_share: float,
        cold_share: float,
        is_jpeg: bool = False,
    ) -> None:
        super().__init__(cache, is_jpeg)
        self.miss_share, self.disk_share, self.cold_share = miss_share, disk_share, cold_share
        self._stand_ins, self._reads = stand_ins, 0
        self.warm_stand_ins()

    def warm_stand_ins(self) -> None:
        """Bring the stand-ins into RAM, where a hit must find them."""
        for path in map(self.cache.path_of, self._stand_ins) if self.cache else ():
            with suppress(OSError, ValueError), path.open("rb") as file:
                flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
                mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ).close()

    def read(self, media: MediaSpec, frames: Sequence[int], window: Window | None = None) -> Pixels:
        window = window or Window(0, 0, media.size[1], media.size[0])
        self._reads += 1
        turn = self._reads + os.getpid()  # workers must not all be dealt the same
        draw = turn * _STEP % 1
        alike = [it for it in self._stand_ins if kind_of(it) == kind_of(media)]
        if self.cache and alike and draw >= self.miss_share:
            if draw < self.miss_share + self.disk_share:
                alike = alike[1::2] or alike  # apart from those that must stay in RAM
                drop_from_page_cache(self.cache.path_of(alike[turn % len(alike)]))
            elif self.disk_share:
                alike = alike[::2]
            stand_in = alike[turn % len(alike)]
            there = [index % stand_in.source.frames for index in frames]
            if (pixels := self._from_cache(stand_in, there, _within(window, stand_in))) is not None:
                return _padded(pixels, window)
        if turn * _OTHER_STEP % 1 < self.cold_share:
            for path in media.source.files(frames):
                drop_from_page_cache(path)
        return self._from_source(media, frames, window)


def kind_of(media: MediaSpec) -> tuple[Size, int]:
    """A key that is equal for media that can stand in for each other."""
    return media.partition, media.source.channels


def _within(window: Window, media: MediaSpec) -> Window:
    width, height = min(window.width, media.size[0]), min(window.height, media.size[1])
    left, top = min(window.left, media.size[0] - width), min(window.top, media.size[1] - height)
    return Window(top, left, height, width, window.is_mirrored)


def _padded(pixels: Pixels, window: Window) -> Pixels:
    lacking = window.height - pixels.shape[1], window.width - pixels.shape[2]
    if not any(lacking):
        return pixels
    return np.pad(pixels, ((0, 0), (0, lacking[0]), (0, lacking[1]), (0, 0)))
