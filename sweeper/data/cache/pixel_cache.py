"""Filling the cache: media are decoded and resized once, then shared through the page cache.

An entry never changes once it has its name, so readers need no lock.
"""

import hashlib
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import av
import PIL

from sweeper.config.loading import CacheAccess
from sweeper.data.cache.entry import JPEG, Layout, layout_of
from sweeper.data.cache.store import JPEG_SUFFIX, PARTIAL_SUFFIX, RAW_SUFFIX, CacheStore, Form
from sweeper.data.cache.writer import EntryWriter
from sweeper.data.media.source import (
    MediaSpec,
    Pixels,
    Size,
    Stopwatch,
    UnreadableError,
    stamp_parts,
)

# Another decoder may round differently, and cached pixels must be what decoding would give.
_DECODERS = f"av {av.__version__} pillow {PIL.__version__}"
FILLING_ERRORS = (OSError, UnreadableError, av.FFmpegError)
_WAIT_S = 0.01
_ENTRIES_AT_ONCE = 1024

OnFill = Callable[[float], None]  # the share that is done


class PixelCache:
    """One data set's part of the cache, in raw or in JPEG frames."""

    def __init__(self, access: CacheAccess, is_jpeg: bool = False) -> None:
        self.store, self._data, self._since = CacheStore(access.settings), access.data, access.since
        self.is_jpeg = is_jpeg
        self.other_sizes: Sequence[Size] = ()  # written too, from the same decoding
        # So that what cannot be cached is not decoded whole, in vain, in every epoch.
        self._too_large_bytes, self._damaged = math.inf, set[str]()

    def layout_of(self, media: MediaSpec) -> Layout:
        return layout_of(media, self.is_jpeg)

    def form_of(self, media: MediaSpec) -> Form:
        """What names the entry's partition."""
        return Form(media.partition, self.layout_of(media) is JPEG, media.variant)

    def path_of(self, media: MediaSpec) -> Path:
        """The entry's file. Its name says which source it is of, in which state, and which part."""
        form, stamp = self.form_of(media), media.source.stamp
        place, state = _source_keys(stamp)
        part = _digest(f"{stamp} {self.layout_of(media).version}")
        name = f"{place}-{state}-{part}{JPEG_SUFFIX if form.is_jpeg else RAW_SUFFIX}"
        return self.store.partition_path(self._data, form) / name

    def stored_bytes(self, media: MediaSpec) -> int:
        """The entry's size; zero unless it is there and whole."""
        try:
            with self.path_of(media).open("rb", buffering=0) as file:
                size_bytes = os.fstat(file.fileno()).st_size
                is_whole = size_bytes == self.layout_of(media).whole_bytes(file, media)
        except OSError:
            return 0
        return size_bytes if is_whole else 0

    def has(self, media: MediaSpec) -> bool:
        return self.stored_bytes(media) > 0

    def drop_stale(self, present: Iterable[MediaSpec]) -> None:
        """Remove the entries of earlier states of these sources. Those of others may be valid."""
        if not self.store.has_data(self._data):
            return
        states = dict(_source_keys(media.source.stamp) for media in present)

        def is_stale(name: str) -> bool:
            place, _, rest = name.partition("-")
            if not rest or name.endswith(PARTIAL_SUFFIX):  # an earlier release's, or unfinished
                return True
            return not rest.startswith(states.get(place, ""))

        self.store.remove_entries(self._data, is_stale)

    def make_room_for(
        self, wanted: Sequence[MediaSpec], jpeg_share: float = 1.0, is_all: bool = False
    ) -> list[int]:
        """Hold the partitions of `wanted`, make room, and return the positions of what is missing.

        `jpeg_share` is the expected size of JPEG frames over raw ones. If `wanted` `is_all` that a
        job reads, older entries beside them make way as the last resort.
        """
        missing, missing_bytes = [], 0.0
        try:
            for index, media in enumerate(wanted):
                self.store.hold(self._data, form := self.form_of(media))
                if not self.has(media):
                    missing.append(index)
                    missing_bytes += media.pixel_bytes * (jpeg_share if form.is_jpeg else 1)
            lacking_bytes = missing and self.store.make_room(round(missing_bytes), self._since)
            if lacking_bytes and is_all:
                kept = {self.path_of(media).name for media in wanted}
                self.store.thin_held(lacking_bytes, kept, self._since)
        except OSError as error:
            print(f"The cache cannot be used, so all is decoded: {error}", file=sys.stderr)
            self._too_large_bytes = 0
            return []
        self._too_large_bytes = math.inf
        return missing

    def fill(
        self,
        wanted: Sequence[MediaSpec],
        threads: int,
        on_fill: OnFill = lambda _: None,
        missing: list[int] | None = None,
    ) -> int:
        """Add what is missing, in order, as far as there is room. Return how many were added.

        `missing` is the result of `make_room_for`, if that has been called.
        """
        pending = self.make_room_for(wanted) if missing is None else missing
        done, added, total = 0, 0, len(pending)

        def add(index: int, waits: bool) -> bool | None:
            return self.add(wanted[index], lambda: on_fill(done / total), waits)

        with ThreadPoolExecutor(threads) as pool:
            # What another process is writing is left for last, so that both get on.
            for waits in (False, True):
                busy = []
                for start in range(0, len(pending), _ENTRIES_AT_ONCE):
                    part = pending[start : start + _ENTRIES_AT_ONCE]
                    results = pool.map(add, part, itertools.repeat(waits))
                    for index, is_written in zip(part, results, strict=True):
                        if is_written is None:
                            busy.append(index)
                        else:
                            done, added = done + 1, added + is_written
                pending = busy
        return added

    def add(self, media: MediaSpec, beat: Callable[[], None], waits: bool = True) -> bool | None:
        """Write one entry unless it exists. True if written; None if another writer has it."""
        seen_at = None
        while self._may_add(media):
            try:
                writer = self._claim(media)
            except OSError:
                return False
            if writer:
                return self._write(writer, beat)
            if not waits:
                return None
            time.sleep(_WAIT_S)
            with suppress(OSError):  # waiting for a writer that hangs is no progress
                written_at = self.path_of(media).with_suffix(PARTIAL_SUFFIX).stat().st_mtime_ns
                if written_at != seen_at:
                    seen_at = written_at
                    beat()
        return False

    def _may_add(self, media: MediaSpec) -> bool:
        is_hopeless = media.pixel_bytes >= self._too_large_bytes
        return not (is_hopeless or media.source.stamp in self._damaged or self.has(media))

    def _claim(self, media: MediaSpec) -> EntryWriter | None:
        return EntryWriter.claim(self.store, self.path_of(media), media, self.layout_of(media))

    def _write(self, own: EntryWriter, beat: Callable[[], None]) -> bool:
        media = own.media
        try:
            with own, ExitStack() as others:
                if self.has(media):  # another writer was just finishing
                    return False
                if own.has_room:
                    claimed = filter(None, map(self._claim, self._in_other_sizes(media)))
                    _decode_into([own, *map(others.enter_context, claimed)], beat)
        except FILLING_ERRORS as error:  # training may never draw a damaged frame
            print(f"{media.source.path} is not cached: {error}", file=sys.stderr)
            self._damaged.add(media.source.stamp)
            return False
        if not own.has_room:
            self._too_large_bytes = min(self._too_large_bytes, media.pixel_bytes)
        return own.has_room

    def _in_other_sizes(self, media: MediaSpec) -> list[MediaSpec]:
        """The missing entries of the same frames in other sizes, smallest first.

        They stop at half the source's pixels, beyond which they cost more than the decoding saved.
        """
        if media.rule or not media.source.decodes_once:
            return []
        spare_pixels, found = math.prod(media.source.size) / 2, []
        for size in sorted(set(self.other_sizes) - {media.size}, key=math.prod):
            spare_pixels -= math.prod(size)
            if spare_pixels >= 0 and not self.has(other := replace(media, size=size)):
                self.store.hold(self._data, self.form_of(other))
                found.append(other)
        return found


def _decode_into(writers: Sequence[EntryWriter], beat: Callable[[], None]) -> None:
    """Write entries of one source from one decoding, for as long as the first has room."""
    source, sizes = writers[0].media.source, [writer.media.size for writer in writers]
    indices = range(source.frames)
    stream: Iterator[list[Pixels]]
    if len(sizes) == 1:
        stream = ([frame] for frame in source.stream(indices, sizes[0], Stopwatch()))
    else:
        stream = source.streams(indices, sizes, Stopwatch())
    for frames in stream:
        for writer, frame in zip(writers, frames, strict=True):
            writer.add(frame)
        beat()
        if not writers[0].has_room:
            return
    for writer in writers:
        writer.finish()


def _source_keys(stamp: str) -> tuple[str, str]:
    """Keys for where a source's files are, and for their state and that of the decoders."""
    place, state = stamp_parts(stamp)
    return _digest(place), _digest(f"{state} {_DECODERS}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
