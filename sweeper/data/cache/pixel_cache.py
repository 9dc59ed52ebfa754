"""Filling the cache: media are decoded and resized once, then shared through the page cache.

An entry is a file of raw pixels. It gets its name only when it is whole and on disk, and never
changes after that, so readers need no lock.
"""

import fcntl
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import av
import PIL

from sweeper.config.loading import CacheAccess
from sweeper.data.cache.store import ENTRY_SUFFIX, PARTIAL_SUFFIX, CacheStore
from sweeper.data.media.source import MediaSpec, UnreadableError

# Another decoder may round differently, and cached pixels must be what decoding would give.
_DECODERS = f"av {av.__version__} pillow {PIL.__version__}"
FILLING_ERRORS = (OSError, UnreadableError, av.FFmpegError)
_WAIT_S = 0.05
_ENTRIES_AT_ONCE = 1024

OnFill = Callable[[float], None]  # the share that is done


class PixelCache:
    """One data set's part of the cache."""

    def __init__(self, access: CacheAccess) -> None:
        self.store, self._data, self._since = CacheStore(access.settings), access.data, access.since

    def path_of(self, media: MediaSpec) -> Path:
        """The entry's file, whose name changes with the source files and the decoders."""
        name = hashlib.sha256(f"{media.source.stamp} {_DECODERS}".encode()).hexdigest()[:32]
        return self.store.partition_path(self._data, media.partition) / f"{name}{ENTRY_SUFFIX}"

    def has(self, media: MediaSpec) -> bool:
        """Whether the entry is there and whole."""
        try:
            return self.path_of(media).stat().st_size == media.pixel_bytes
        except OSError:
            return False

    def drop_stale(self, whole_set: Iterable[MediaSpec]) -> None:
        """Remove the entries of changed or deleted files, which would keep their room for good."""
        self.store.keep_only(self._data, lambda: {self.path_of(it).name for it in whole_set})

    def fill(
        self, wanted: Sequence[MediaSpec], threads: int, on_fill: OnFill = lambda _: None
    ) -> int:
        """Add what is missing, in order, as far as there is room. Return how many were added."""
        try:
            missing = self._make_room_for(wanted)
        except OSError as error:
            print(f"The cache cannot be used, so all is decoded: {error}", file=sys.stderr)
            return 0
        done = added = 0

        def add(index: int, waits: bool) -> bool | None:
            return self._add(wanted[index], waits, lambda: on_fill(done / len(missing)))

        with ThreadPoolExecutor(threads) as pool:
            # What another process is writing is left for last, so that both get on.
            pending = missing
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

    def _make_room_for(self, wanted: Sequence[MediaSpec]) -> list[int]:
        missing, missing_bytes = [], 0
        for index, media in enumerate(wanted):
            self.store.hold(self._data, media.partition)
            if not self.has(media):
                missing.append(index)
                missing_bytes += media.pixel_bytes
        if missing:
            self.store.make_room(missing_bytes, self._since)
        return missing

    def _add(self, media: MediaSpec, waits: bool, beat: Callable[[], None]) -> bool | None:
        """Write one entry unless it exists. True if written; None if another writer has it."""
        partial = self.path_of(media).with_suffix(PARTIAL_SUFFIX)
        while not self.has(media):
            beat()
            try:
                descriptor = os.open(partial, os.O_RDWR | os.O_CREAT, 0o666)
            except OSError:
                return False
            try:
                if _claim(descriptor, partial):
                    return self._write(media, descriptor, partial, beat)
            finally:
                os.close(descriptor)
            if not waits:
                return None
            time.sleep(_WAIT_S)
        return False

    def _write(
        self, media: MediaSpec, descriptor: int, partial: Path, beat: Callable[[], None]
    ) -> bool:
        try:
            if not self.has(media) and self.store.allocate(descriptor, media.pixel_bytes):
                with os.fdopen(descriptor, "wb", closefd=False) as file:
                    for frame in media.raw_frames():
                        file.write(frame)
                        beat()
                os.fdatasync(descriptor)  # or a power cut could leave a whole-looking file of zeros
                self.store.publish(partial, self.path_of(media))
                return True
        except FILLING_ERRORS as error:  # training may never draw a damaged frame
            print(f"{media.source.path} is not cached: {error}", file=sys.stderr)
        with suppress(OSError):
            partial.unlink()
        return False


def _claim(descriptor: int, partial: Path) -> bool:
    """Lock a partial file. False if it is taken, or was finished or removed while we opened it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(descriptor), partial.stat())
    except (BlockingIOError, FileNotFoundError):
        return False
