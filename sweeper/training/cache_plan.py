"""The cache as one configuration uses it: filling it, and readers for training and timing."""

import math
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sweeper.base.record import updated
from sweeper.config.knobs import KnobValues
from sweeper.config.loading import CacheAccess, CacheForecast
from sweeper.config.options import CacheSettings
from sweeper.data.cache.forecast import forecast_cache, jpeg_share, sample_of
from sweeper.data.cache.pixel_cache import OnFill, PixelCache
from sweeper.data.cache.probe_reader import ProbeReader, kind_of
from sweeper.data.cache.reader import PixelReader
from sweeper.data.index import DataIndex, LazySequence, Split
from sweeper.data.media.source import MediaSpec
from sweeper.system.memory import available_bytes
from sweeper.training.knobs import stores_jpeg
from sweeper.training.task import AnyTask

# Stand-ins should outgrow the processor's own caches, but a probe cannot wait long for them.
_STAND_IN_BYTES, _STAND_IN_S, _FEWEST_STAND_INS = 128 * 2**20, 0.3, 2
_ALL_SIZES_SHARE = 0.5  # of the room; the rest is for finalists, which get more data


class Filling(NamedTuple):
    """A cache that is filled during a training."""

    reader: PixelReader
    is_busy: Callable[[], bool]  # whether that takes cores beside the loader's


class CachePlan:
    """The media that a configuration reads (`train` and `val`), and their place in the cache."""

    def __init__(
        self,
        task: AnyTask,
        data: DataIndex[Any],
        knobs: KnobValues,
        access: CacheAccess,
        cores: int,
    ) -> None:
        self._all = AllMedia(task, data, knobs)
        self.train, self.val = self._all.train, self._all.val
        self._cache, self._cores = PixelCache(access, stores_jpeg(knobs)), cores
        self._sizes = access.sizes
        self._loaders = max(1, int(knobs["workers"]))
        self._is_cached = bool(knobs["cache"]) and task.has_media

    def forecast(self) -> CacheForecast:
        return forecast_cache(self._cache, self.train, self.val, self._cores, available_bytes())

    def drop_stale(self) -> None:
        """Remove the entries of this data's files that have changed since."""
        if self.train:
            self._cache.drop_stale(self._all)

    def fill(self, on_fill: OnFill) -> float:
        """Fill the cache now, if the knob is on. Return the seconds; zero if nothing was added."""
        if not self._is_cached:
            return 0.0
        started = time.perf_counter()
        added = self._cache.fill(self._all, self._cores, on_fill, self._make_room())
        return time.perf_counter() - started if added else 0.0

    @contextmanager
    def filling(self, beat: Callable[[], None]) -> Iterator[Filling]:
        """Fill the cache while training goes on: each item as it is first read, and the others
        on the cores that the loader leaves idle. Enter this before the model is built."""
        reader, helper = self.reader(), None
        if self._is_cached and (missing := self._make_room()):
            reader.while_filling = beat
            if (threads := self._cores - self._loaders) > 0:
                # A process, since loader workers must not be forked from among running threads.
                helper = multiprocessing.get_context("fork").Process(
                    target=self._cache.fill, args=(self._all, threads), kwargs={"missing": missing}
                )
                helper.start()
        try:
            yield Filling(reader, lambda: helper is not None and helper.is_alive())
        finally:
            if helper:
                helper.kill()  # the next job takes over what it had begun
                helper.join()

    def fill_if_quick(self, on_fill: OnFill, most_s: float) -> None:
        """Fill what trials on a subset left out, if it is quick, so a timing need not estimate."""
        if self._is_cached and (found := self.forecast()).hit_share == 1 and found.fill_s <= most_s:
            self.fill(on_fill)

    def reader(self) -> PixelReader:
        """A reader of the real pixels, which adds nothing to the cache."""
        return PixelReader(self._cache if self._is_cached else None, self._cache.is_jpeg)

    def probe_reader(
        self, on_fill: OnFill, scratch: Path
    ) -> tuple[ProbeReader, CacheForecast | None]:
        """A reader as quick as one would be once the whole data set had been through."""
        cold_share = max(0.0, 1 - available_bytes() / max(1, self.source_bytes))
        if not self._is_cached:
            return ProbeReader(None, (), 1.0, 0.0, cold_share, self._cache.is_jpeg), None
        cache, stand_ins = self._cache, self._stand_ins(self._cache, on_fill)
        forecast = self.forecast()
        if not stand_ins and forecast.miss_share < 1:
            # Other sizes have the room now, but a training of its own would not meet them.
            aside = CacheSettings(folder=scratch, max_bytes=forecast.room_bytes)
            cache = PixelCache(
                CacheAccess(settings=aside, data="stand-ins", since=0), cache.is_jpeg
            )
            stand_ins = self._stand_ins(cache, on_fill)
        if not stand_ins:
            forecast = updated(forecast, hit_share=0.0, disk_share=0.0, miss_share=1.0, fill_s=0.0)
        shares = forecast.miss_share, forecast.disk_share, cold_share
        return ProbeReader(cache, stand_ins, *shares), forecast

    @property
    def source_bytes(self) -> int:
        sample = sample_of(self.train)
        return sum(it.source.file_bytes for it in sample) * len(self.train) // max(1, len(sample))

    def _make_room(self) -> list[int]:
        """Get ready to fill, in a sweep's other sizes too if they would not crowd the cache."""
        cache, share = self._cache, jpeg_share(self._cache, self.train)
        sample = sample_of(self._all)
        frames = len(self._all) * sum(it.source.frames for it in sample) / len(sample)
        all_sizes_bytes = share * frames * sum(3 * math.prod(size) for size in self._sizes)
        is_ample = all_sizes_bytes <= _ALL_SIZES_SHARE * cache.store.room_bytes()
        cache.other_sizes = self._sizes if is_ample else ()
        return cache.make_room_for(self._all, share, is_all=True)

    def _stand_ins(self, cache: PixelCache, on_fill: OnFill) -> list[MediaSpec]:
        """Cache a few of each kind that is read, such as images, masks, and full-size masks."""
        # Not the forecast's own sample, which would then look ever better filled.
        train, val = sample_of(self.train, seed=1), sample_of(self.val, seed=1)
        kinds = dict.fromkeys(map(kind_of, train))
        sample = train + [it for it in val if kind_of(it) not in kinds]
        return [
            stand_in
            for kind in dict.fromkeys(map(kind_of, sample))
            for stand_in in self._fill_few(
                [it for it in sample if kind_of(it) == kind], cache, on_fill
            )
        ]

    def _fill_few(
        self, sample: list[MediaSpec], cache: PixelCache, on_fill: OnFill
    ) -> list[MediaSpec]:
        started, found = time.perf_counter(), list[MediaSpec]()
        sample = sorted(sample, key=lambda it: not cache.has(it))
        for start in range(0, len(sample), self._cores):
            cache.fill(part := sample[start : start + self._cores], self._cores, on_fill)
            if not (cached := list(filter(cache.has, part))):
                break
            found += cached
            is_ample = sum(it.pixel_bytes for it in found) >= _STAND_IN_BYTES
            is_late = time.perf_counter() - started > _STAND_IN_S
            if len(found) >= _FEWEST_STAND_INS and (is_ample or is_late):
                break
        return found


class AllMedia(LazySequence[MediaSpec]):
    """The media that a configuration reads: those of `train`, and then those of `val`."""

    def __init__(self, task: AnyTask, data: DataIndex[Any], knobs: KnobValues) -> None:
        self.train, self.val = (
            _MediaOf(task, data.items(split) if task.has_media else (), knobs, split)
            for split in ("train", "val")
        )

    def __len__(self) -> int:
        return len(self.train) + len(self.val)

    def make(self, index: int) -> MediaSpec:
        later = index - len(self.train)
        return self.train[index] if later < 0 else self.val[later]


class _MediaOf(LazySequence[MediaSpec]):
    """The media of all of a split's items, as one flat sequence."""

    def __init__(
        self, task: AnyTask, items: Sequence[Any], knobs: KnobValues, split: Split
    ) -> None:
        self._task, self._items, self._knobs, self._split = task, items, knobs, split
        self._each = len(task.media(items[0], knobs, split)) if items else 0

    def __len__(self) -> int:
        return len(self._items) * self._each

    def make(self, index: int) -> MediaSpec:
        item, place = divmod(index, self._each)
        return self._task.media(self._items[item], self._knobs, self._split)[place]
