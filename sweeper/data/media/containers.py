"""Opening a video with FFmpeg, and keeping long ones open, as opening reads their whole table."""

import atexit
import io
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from sweeper.data.media.source import Size, Stopwatch, UnreadableError

# Before PyAV 19, which dropped this option, a title that is not UTF-8 made a video unreadable.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_NO_PROBING = {"skip_frame": "all", "probesize": "32"}
_MOST_OPEN, _MOST_OPEN_BYTES = 64, 384 * 2**20  # in one process
# What an open file holds: FFmpeg's tables for picture and sound, and the decoder's frames.
_BYTES_A_FRAME, _BYTES_A_PIXEL = 125, 8
# Opening takes 0.1 µs a frame. Below these, that is little beside decoding a clip.
_FEWEST_FRAMES, _PIXELS_A_FRAME = 4000, 16


class _TimedFile(io.FileIO):
    """A file that times its reads, so that they can be told from decoding."""

    def __init__(self, path: Path, reading: Stopwatch) -> None:
        self.reading = reading
        with reading:
            super().__init__(str(path))

    def read(self, size: int | None = -1, /) -> bytes:
        with self.reading:
            return super().read(size)

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1  # FFmpeg tries places that may not exist, and copes


def open_container(file: Path | _TimedFile, probes: bool = True) -> InputContainer:
    """Open a local video for decoding on one thread.

    FFmpeg `probes` it by decoding its start, to learn what a header may leave out.
    """
    # A playlist saved as .mp4 must not make FFmpeg open a network address. As plain `options`,
    # this would make PyAV 15 to 17 crash on MPEG program streams.
    local = {"protocol_whitelist": "file"}
    target = f"file:{file}" if isinstance(file, Path) else file
    container: InputContainer = av.open(
        target,
        "r",
        options=None if probes else _NO_PROBING,
        container_options=local,
        **_ANY_METADATA,
    )
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise UnreadableError("it holds no video that can be decoded")
    container.streams.video[0].codec_context.thread_count = 1  # workers are the parallelism
    container.streams.video[0].codec_context.options = {}
    return container


def decoded(packets: Iterable["av.Packet[Any]"]) -> Iterator[av.VideoFrame]:
    """Decode packets to frames, skipping damaged ones."""
    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def kept_open_bytes(files: Iterable[tuple[int, Size]]) -> int:
    """The most RAM that one process keeps for files with these frame counts and sizes."""
    held = sorted((_held_bytes(*it) for it in files if _is_worth_keeping(*it)), reverse=True)
    return min(sum(held[:_MOST_OPEN]), _MOST_OPEN_BYTES)


def _held_bytes(frames: int, size: Size) -> int:
    return _BYTES_A_FRAME * frames + _BYTES_A_PIXEL * size[0] * size[1]


def _is_worth_keeping(frames: int, size: Size) -> bool:
    return frames >= max(_FEWEST_FRAMES, size[0] * size[1] // _PIXELS_A_FRAME)


class _OpenVideo:
    """A container with its file, and an estimate of the RAM that they hold."""

    def __init__(self, path: Path, reading: Stopwatch, held_bytes: int) -> None:
        self.file, self.held_bytes = _TimedFile(path, reading), held_bytes
        try:
            self._status = os.fstat(self.file.fileno())
            self.container = open_container(self.file)
        except BaseException:
            self.file.close()
            raise

    def is_still(self, path: Path) -> bool:
        now, then = path.stat(), self._status
        return os.path.samestat(now, then) and now.st_ctime_ns == then.st_ctime_ns

    def close(self) -> None:
        self.container.close()
        self.file.close()


class OpenVideos:
    """The long videos that this process used last. Each is lent to one thread at a time."""

    def __init__(self) -> None:
        self._idle: dict[Path, _OpenVideo] = {}  # the least recently used first
        self._lock = threading.Lock()

    @contextmanager
    def lend(
        self, path: Path, frames: int, size: Size, reading: Stopwatch, will_seek: bool
    ) -> Iterator[InputContainer]:
        """Yield a file's container. It is at its start, unless the borrower `will_seek` first."""
        with self._lock:
            video = self._idle.pop(path, None) if will_seek else None
        try:
            if video and not video.is_still(path):
                video.close()
                video = None
            video = video or _OpenVideo(path, reading, _held_bytes(frames, size))
            video.file.reading = reading
            yield video.container
            if _is_worth_keeping(frames, size):
                video = self._keep(path, video)
        finally:
            if video:
                video.close()

    def close_all(self) -> None:
        """Also for a forked child, whose files would share their position with its parent's."""
        self._lock = threading.Lock()  # a thread that was not forked may hold the old one
        while self._idle:
            self._idle.popitem()[1].close()

    def _keep(self, path: Path, video: _OpenVideo) -> _OpenVideo | None:
        """Returns the file's other container, if one was kept meanwhile."""
        with self._lock:
            other = self._idle.pop(path, None)
            self._idle[path] = video
            while len(self._idle) > _MOST_OPEN or (
                sum(idle.held_bytes for idle in self._idle.values()) > _MOST_OPEN_BYTES
            ):
                self._idle.pop(next(iter(self._idle))).close()
        return other


OPEN_VIDEOS = OpenVideos()
os.register_at_fork(after_in_child=OPEN_VIDEOS.close_all)
atexit.register(OPEN_VIDEOS.close_all)
