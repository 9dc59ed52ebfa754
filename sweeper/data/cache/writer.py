"""Writing one entry, which gets its name only when it is whole and on disk."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from sweeper.data.cache.entry import RAW, Layout
from sweeper.data.cache.store import PARTIAL_SUFFIX, CacheStore
from sweeper.data.media.source import MediaSpec, Pixels

_HEADROOM = 1.1  # for frames that compress less well than those so far


class EntryWriter:
    """An entry's partial file, locked by this writer. Leaving `with` discards an unfinished one."""

    def __init__(
        self, store: CacheStore, path: Path, media: MediaSpec, layout: Layout, descriptor: int
    ) -> None:
        self.media, self.has_room = media, True
        self._store, self._path, self._layout, self._descriptor = store, path, layout, descriptor
        self._frame_bytes: list[int] = []
        self._end = layout.header_bytes(media.source.frames)
        self._reserved_bytes, self._is_published = 0, False
        if layout is RAW:  # its size is known, so nothing need be decoded in vain
            self._reserve(media.pixel_bytes)

    @classmethod
    def claim(cls, store: CacheStore, path: Path, media: MediaSpec, layout: Layout) -> Self | None:
        """None if another writer has the entry, or finished with it while we opened it."""
        partial = path.with_suffix(PARTIAL_SUFFIX)
        descriptor, writer = os.open(partial, os.O_RDWR | os.O_CREAT, 0o666), None
        try:
            with suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(descriptor), partial.stat()):
                    writer = cls(store, path, media, layout, descriptor)
        finally:
            if writer is None:
                os.close(descriptor)
        return writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_published:
            with suppress(OSError):
                self._store.discard(self._path.with_suffix(PARTIAL_SUFFIX))
        os.close(self._descriptor)

    def add(self, frame: Pixels) -> None:
        """Append the next frame, unless the room has run out."""
        if not self.has_room:
            return
        stored = self._layout.encode(frame)
        self._frame_bytes.append(len(stored))
        start, self._end = self._end, self._end + len(stored)
        if self._end > self._reserved_bytes:
            to_come = self.media.source.frames - len(self._frame_bytes)
            mean_bytes = sum(self._frame_bytes) / len(self._frame_bytes)
            self._reserve(self._end + round(_HEADROOM * to_come * mean_bytes))
        if self.has_room:
            self._write(stored, start)

    def finish(self) -> None:
        """Publish the entry, if all of it had room."""
        if self.has_room:
            self._write(self._layout.header(self._frame_bytes), 0)
            if self._end < self._reserved_bytes:
                self._reserve(self._end)
            os.fdatasync(self._descriptor)  # or a power cut could leave a file of zeros
            self._store.publish(self._path.with_suffix(PARTIAL_SUFFIX), self._path)
            self._is_published = True

    def _reserve(self, size_bytes: int) -> None:
        self.has_room = self._store.allocate(self._descriptor, size_bytes)
        self._reserved_bytes = size_bytes

    def _write(self, content: bytes | memoryview, start: int) -> None:
        if os.pwrite(self._descriptor, content, start) != len(content):
            raise OSError("the disk is full")
