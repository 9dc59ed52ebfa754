"""Choosing lossy storage, for data whose exact frames would not fit the cache or RAM."""

import math
import statistics
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sweeper.base.units import format_bytes, format_size
from sweeper.config.knobs import KnobValues, format_knobs
from sweeper.config.options import CacheSettings
from sweeper.data.cache.entry import JPEG, JPEG_QUALITY, Window, layout_of
from sweeper.data.cache.forecast import sample_of
from sweeper.data.cache.pixel_cache import FILLING_ERRORS
from sweeper.data.cache.store import CacheStore
from sweeper.data.index import DataIndex
from sweeper.data.media.source import MediaSpec, Size, Stopwatch
from sweeper.system.memory import available_bytes
from sweeper.training.cache_plan import AllMedia
from sweeper.training.knobs import stores_jpeg
from sweeper.training.task import AnyTask

FORMAT_KNOB, FRAMES_KNOB = "cache_format", "cache_frames"
_ROOM_SHARE = 0.9  # since the size as JPEG is an estimate
# Frames. With only one, all of a clip's samples would be alike, which costs accuracy.
_KEPT_PER_SAMPLED = (16, 8, 4, 3, 2)
_TRIAL_ITEMS, _TRIAL_S = 16, 2.0


@dataclass(frozen=True)
class LossyChoice:
    """The knobs that make a data set fit, and why, in sentences."""

    knobs: KnobValues
    reason: str


def knobs_by_size(
    task: AnyTask, data: DataIndex[Any], configurations: Iterable[KnobValues]
) -> dict[Size, KnobValues]:
    """One of the configurations for each size that they decode to, the largest first."""
    item = data.train[0]
    found = {task.media(item, knobs, "train")[0].partition: knobs for knobs in configurations}
    return dict(sorted(found.items(), key=lambda it: -it[0][0] * (it[0][1] or it[0][0])))


def choose_lossy(
    task: AnyTask,
    data: DataIndex[Any],
    configurations: Sequence[KnobValues],
    settings: CacheSettings,
    given: Collection[str] = (),
) -> LossyChoice | None:
    """The mildest storage in which all the data fits at its largest size; None if no change pays.

    The knobs that the user has `given` stay. Given as raw, the format rules out thinning too.
    """
    store = CacheStore(settings)
    if not (task.has_media and configurations and store.is_usable()):
        return None
    size, knobs = next(iter(knobs_by_size(task, data, configurations).items()))
    is_jpeg = all(map(stores_jpeg, configurations))
    if FORMAT_KNOB in given and not is_jpeg:
        return None
    media, room_bytes, ram_bytes = (
        AllMedia(task, data, knobs),
        store.room_bytes(),
        available_bytes(),
    )
    sample = sample_of(media)

    def needed_bytes(jpeg_share: float, frames: float = math.inf) -> float:
        return len(media) * statistics.fmean(
            spec.pixel_bytes
            * min(1, frames / spec.source.frames)
            * (jpeg_share if layout_of(spec, is_jpeg=True) is JPEG else 1)
            for spec in sample
        )

    raw_bytes = needed_bytes(1)
    if raw_bytes <= min(room_bytes, ram_bytes) or (share := _paying_jpeg_share(sample)) is None:
        return None
    changes: KnobValues = {} if is_jpeg else {FORMAT_KNOB: "jpeg"}
    room_bytes_for_jpeg = _ROOM_SHARE * room_bytes
    if (
        FRAMES_KNOB in knobs
        and FRAMES_KNOB not in given
        and needed_bytes(share) > room_bytes_for_jpeg
    ):
        sampled = max(int(it.get("rgb_seq_length", 1)) for it in configurations)
        counts = [times * sampled for times in _KEPT_PER_SAMPLED]
        count = next(
            (n for n in counts if needed_bytes(share, n) <= room_bytes_for_jpeg), counts[-1]
        )
        if needed_bytes(share, count) < needed_bytes(share):
            changes[FRAMES_KNOB] = count
    if not changes:
        return None
    limit = f"{format_bytes(ram_bytes)} of RAM is free"
    if room_bytes < ram_bytes:
        limit = f"the cache has room for {format_bytes(room_bytes)}"
    need = f"exact frames would take {format_bytes(raw_bytes)} at {format_size(size)}"
    return LossyChoice(changes, f"{need}, and {limit}")


def describe_lossy(knobs: KnobValues, reason: str = "") -> str | None:
    """The notice that a sweep's trials or a training have these knobs, if they are lossy."""
    names = [FORMAT_KNOB] if stores_jpeg(knobs) else []
    effects = [f"JPEG frames of quality {JPEG_QUALITY}"] if names else []
    if frames := knobs.get(FRAMES_KNOB):
        names.append(FRAMES_KNOB)
        effects.append(f"only {frames} frames of a longer clip")
    if not names:
        return None
    notice = (
        f"Lossy storage ({format_knobs(knobs, names)}): training sees {', and '.join(effects)}."
    )
    if reason:
        notice += f" It was chosen because {reason}. --set {FORMAT_KNOB}=raw forbids it."
    return notice


def _paying_jpeg_share(sample: Sequence[MediaSpec]) -> float | None:
    """The size as JPEG over the raw size; None unless that is quicker to read than the source."""
    shares, saved_s, deadline = list[float](), list[float](), time.monotonic() + _TRIAL_S
    for media in [it for it in sample if layout_of(it, is_jpeg=True) is JPEG][:_TRIAL_ITEMS]:
        if len(shares) > 2 and time.monotonic() > deadline:
            break
        with suppress(*FILLING_ERRORS):
            started = time.thread_time()
            [frame] = media.source.stream([media.source.frames // 2], media.size, Stopwatch())
            decoded = time.thread_time()
            # Compressing and reading back takes about twice as long as a read of the cache.
            JPEG.as_stored([frame], Window(0, 0, *frame.shape[:2]))
            saved_s.append((decoded - started) - (time.thread_time() - decoded))
            shares.append(len(JPEG.encode(frame)) / frame.size)
    return statistics.fmean(shares) if shares and statistics.median(saved_s) > 0 else None
