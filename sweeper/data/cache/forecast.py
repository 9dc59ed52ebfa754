"""Predicting the cache's size, fill time and hit rate for a data set, from a sample of it."""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sweeper.config.loading import CacheForecast
from sweeper.data.cache.pixel_cache import FILLING_ERRORS, PixelCache
from sweeper.data.media.source import MediaSpec

_SAMPLE = 512
_TRIAL_FILL_S = 0.15


def sample_of(media: Sequence[MediaSpec], seed: int = 0) -> list[MediaSpec]:
    """A repeatable random sample, in random order."""
    count = min(len(media), _SAMPLE)
    return [media[int(it)] for it in np.random.default_rng(seed).choice(len(media), count, False)]


def forecast_cache(
    cache: PixelCache,
    train: Sequence[MediaSpec],
    val: Sequence[MediaSpec],
    cores: int,
    free_ram_bytes: int,
) -> CacheForecast:
    """Predict what caching would need and give. As in a fill, training items get room first."""
    needed, filled, missing = [0.0, 0.0], 0.0, []
    for split, media in enumerate((train, val)):
        for spec in (sample := sample_of(media)):
            weighted_bytes = spec.pixel_bytes * len(media) / len(sample)
            needed[split] += weighted_bytes
            if cache.has(spec):
                filled += weighted_bytes
            else:
                missing.append(spec)
    filled = min(filled, cache.store.used_bytes())
    room = max(cache.store.room_bytes(), round(filled)) if cache.store.is_usable() else 0
    kept = min(room, sum(needed))
    cached_share = min(1.0, room / needed[0]) if needed[0] else 0.0
    ram_share = min(1.0, free_ram_bytes / kept) if kept else 1.0
    to_fill = kept - filled
    return CacheForecast(
        folder=cache.store.folder,
        needed_bytes=round(sum(needed)),
        filled_bytes=round(filled),
        room_bytes=room,
        free_disk_bytes=cache.store.free_disk_bytes(),
        free_ram_bytes=free_ram_bytes,
        fill_s=to_fill * _fill_s_a_byte(cache, missing) / cores if missing and to_fill > 1 else 0.0,
        hit_share=cached_share * ram_share,
        disk_share=cached_share * (1 - ram_share),
        miss_share=1 - cached_share,
    )


def _fill_s_a_byte(cache: PixelCache, missing: list[MediaSpec]) -> float:
    """Measure the fill rate by writing to a nameless file on the cache's disk for a moment."""
    started, written = time.perf_counter(), 0
    folder = cache.store.folder if os.access(cache.store.folder, os.W_OK) else None
    with tempfile.TemporaryFile(buffering=0, dir=folder) as file:
        for media in missing:
            with suppress(*FILLING_ERRORS):
                for frame in media.raw_frames():
                    written += file.write(frame)
                    if time.perf_counter() - started > _TRIAL_FILL_S:
                        break
            os.fdatasync(file.fileno())
            if time.perf_counter() - started > _TRIAL_FILL_S:
                break
    return (time.perf_counter() - started) / written if written else 0.0
