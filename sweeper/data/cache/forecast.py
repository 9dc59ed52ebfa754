"""Predicting the cache's size, fill time and hit rate for a data set, from a sample of it."""

import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import numpy as np

from sweeper.config.loading import CacheForecast
from sweeper.data.cache.entry import JPEG, Layout
from sweeper.data.cache.pixel_cache import FILLING_ERRORS, PixelCache
from sweeper.data.media.source import MediaSpec, Stopwatch

_SAMPLE = 512
_TRIAL_FILL_S, _TELLING_FRAMES = 0.15, 12
_TELLING_ITEMS, _TRIAL_JPEG_S = 16, 0.3
_USUAL_JPEG_SHARE = 0.1


def sample_of(media: Sequence[MediaSpec], seed: int = 0) -> list[MediaSpec]:
    """A repeatable random sample, in random order."""
    count = min(len(media), _SAMPLE)
    return [media[int(it)] for it in np.random.default_rng(seed).choice(len(media), count, False)]


def jpeg_share(cache: PixelCache, media: Sequence[MediaSpec]) -> float:
    """The size of these media as JPEG over their raw size: from entries, or else from a trial."""
    if not cache.is_jpeg:
        return 1.0
    sample = [it for it in sample_of(media) if cache.layout_of(it) is JPEG]
    shares = [size / it.pixel_bytes for it in sample if (size := cache.stored_bytes(it))]
    deadline = time.perf_counter() + _TRIAL_JPEG_S
    for spec in sample[: max(0, _TELLING_ITEMS - len(shares))]:
        if len(shares) > 1 and time.perf_counter() > deadline:
            break
        with suppress(*FILLING_ERRORS):  # from the middle, as many videos fade in
            [frame] = spec.source.stream([spec.source.frames // 2], spec.size, Stopwatch())
            shares.append(len(JPEG.encode(frame)) / frame.size)
    return statistics.fmean(shares or [_USUAL_JPEG_SHARE])


def forecast_cache(
    cache: PixelCache,
    train: Sequence[MediaSpec],
    val: Sequence[MediaSpec],
    cores: int,
    free_ram_bytes: int,
) -> CacheForecast:
    """Predict what caching would need and give. As in a fill, training items get room first."""
    needed, filled, missing = [0.0, 0.0], 0.0, []
    share, missing_bytes, missing_pixel_bytes = jpeg_share(cache, train), 0.0, 0.0
    for split, media in enumerate((train, val)):
        for spec in (sample := sample_of(media)):
            weight = len(media) / len(sample)
            if size_bytes := float(cache.stored_bytes(spec)):
                filled += weight * size_bytes
            else:
                size_bytes = spec.pixel_bytes * (share if cache.layout_of(spec) is JPEG else 1)
                missing.append(spec)
                missing_bytes += weight * size_bytes
                missing_pixel_bytes += weight * spec.pixel_bytes
            needed[split] += weight * size_bytes
    if missing:  # a sample may flatter it
        filled = min(filled, cache.store.used_bytes())
    room = max(cache.store.room_bytes(), round(filled)) if cache.store.is_usable() else 0
    kept = min(room, sum(needed))
    cached_share = min(1.0, room / needed[0]) if needed[0] else 0.0
    ram_share = min(1.0, free_ram_bytes / kept) if kept else 1.0
    to_fill = (kept - filled) * missing_pixel_bytes / missing_bytes if missing else 0.0
    return CacheForecast(
        folder=cache.store.folder,
        needed_bytes=round(sum(needed)),
        filled_bytes=round(filled),
        room_bytes=room,
        free_disk_bytes=cache.store.free_disk_bytes(),
        free_ram_bytes=free_ram_bytes,
        fill_s=to_fill * _fill_s_a_byte(cache, missing) / cores if to_fill > 1 else 0.0,
        hit_share=cached_share * ram_share,
        disk_share=cached_share * (1 - ram_share),
        miss_share=1 - cached_share,
    )


def _fill_s_a_byte(cache: PixelCache, missing: list[MediaSpec]) -> float:
    """Time filling, for a byte of raw pixels, by writing a nameless file on the cache's disk."""
    deadline, fill_s, pixel_bytes = time.perf_counter() + _TRIAL_FILL_S, 0.0, 0
    folder = cache.store.folder if os.access(cache.store.folder, os.W_OK) else None
    with tempfile.TemporaryFile(buffering=0, dir=folder) as file:
        for media in missing:
            with suppress(*FILLING_ERRORS):
                fill_s += _fill_s(media, cache.layout_of(media), file, deadline)
                pixel_bytes += media.pixel_bytes
            if pixel_bytes and time.perf_counter() > deadline:
                break
    return fill_s / pixel_bytes if pixel_bytes else 0.0


def _fill_s(media: MediaSpec, layout: Layout, file: IO[bytes], deadline: float) -> float:
    """One entry's time. Getting to its first frame counts once, and later frames are scaled up."""
    source, ends = media.source, []
    if source.frames > 1:  # a long file is opened once for all its clips
        list(source.stream([0], media.size, Stopwatch()))
    started = time.perf_counter()
    for frame in source.stream(range(source.frames), media.size, Stopwatch()):
        file.write(layout.encode(frame))
        ends.append(time.perf_counter())
        if len(ends) >= _TELLING_FRAMES and ends[-1] > deadline:
            break
    os.fdatasync(file.fileno())
    scale = (source.frames - 1) / (len(ends) - 1) if len(ends) > 1 else 1
    return ends[0] - started + scale * (time.perf_counter() - ends[0])
