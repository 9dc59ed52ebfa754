"""Decoding chosen frames of a video file."""

import bisect
import io
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from sweeper.data.media.source import Pixels, Size, Source, Stopwatch, UnreadableError

VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split()  # noqa: SIM905
)
_SEEK_PAYS_BEYOND_FRAMES = 8
# Before PyAV 19, which dropped this option, a title that is not UTF-8 made a video unreadable.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# Where PyAV can resize on threads, it would start one a core for every clip.
_ONE_THREAD: dict[str, Any] = (
    {"threads": 1} if "threads" in (VideoReformatter.reformat.__doc__ or "") else {}
)


@dataclass(frozen=True, slots=True)
class Keyframe:
    """A place in a video from which decoding can start."""

    frame: int
    timestamp: int  # where to seek
    shown_at: int  # its own timestamp
    position: int  # of its packet in the file, to know it again


@dataclass(frozen=True)
class VideoFile(Source):
    """A source that is a video file, or a span of one. `open_video` makes it."""

    keyframes: tuple[Keyframe, ...]
    first_frame: int = 0  # in the file, if this is a part of it

    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        reformatter = VideoReformatter()
        with _TimedFile(self.path, reading) as file, opened(file) as container:
            for frame in self._frames_at(container, [self.first_frame + it for it in indices]):
                yield _upright_pixels(frame, size, reformatter)

    def files(self, indices: Sequence[int]) -> list[Path]:
        return [self.path]

    def part(self, first: int, end: int) -> Self:
        """The frames from `first` up to `end`, as a source of their own."""
        start = self.first_frame + first
        keys = slice(max(0, self._keys_up_to(start) - 1), self._keys_up_to(self.first_frame + end))
        return replace(self._part(first, end), keyframes=self.keyframes[keys], first_frame=start)

    def _keys_up_to(self, index: int) -> int:
        return bisect.bisect_right(self.keyframes, index, key=lambda key: key.frame)

    def _frames_at(self, container: InputContainer, wanted: list[int]) -> Iterator[av.VideoFrame]:
        """Decode frames, each counted from its keyframe so damage elsewhere cannot shift it."""
        frames = decoded(container.demux(video=0))
        position, frame = -1, None

        def advance(to: int) -> av.VideoFrame | None:
            nonlocal position, frame
            while position < to and (following := next(frames, None)) is not None:
                frame, position = following, position + 1
            return frame

        for index in wanted:
            before = self._keys_up_to(index)
            if before and (key := self.keyframes[before - 1]).frame > max(position, 0):
                is_near = key.frame <= position + _SEEK_PAYS_BEYOND_FRAMES
                reached = advance(key.frame) if is_near else None
                if reached and reached.key_frame and reached.pts == key.shown_at:
                    position = key.frame
                else:
                    frames, position = _decoded_from(container, self.path, key), key.frame - 1
            if (found := advance(index)) is None:
                raise UnreadableError(f"{self.path} has no frame {index} any more")
            if position < index:
                # Damage that only decoding shows must not end every trial.
                print(f"{self.path}: frame {index} is damaged; using {position}", file=sys.stderr)
            yield found


def _upright_pixels(frame: av.VideoFrame, size: Size, reformatter: VideoReformatter) -> Pixels:
    turns = round(frame.rotation / 90)  # phones store upright video on its side
    width, height = size[::-1] if turns % 2 else size
    resized = reformatter.reformat(
        frame, width, height, "rgb24", interpolation="AREA", **_ONE_THREAD
    )
    return np.rot90(np.array(resized.to_ndarray(), dtype=np.uint8), turns)


class _TimedFile(io.FileIO):
    """A file that times its reads, so that they can be told from decoding."""

    def __init__(self, path: Path, reading: Stopwatch) -> None:
        self._reading = reading
        with reading:
            super().__init__(str(path))

    def read(self, size: int | None = -1, /) -> bytes:
        with self._reading:
            return super().read(size)

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1  # FFmpeg tries places that may not exist, and copes


@contextmanager
def opened(file: Path | _TimedFile) -> Iterator[InputContainer]:
    """Open a local video for decoding on one thread."""
    # A playlist saved as .mp4 must not make FFmpeg open a network address. As plain `options`,
    # this would make PyAV 15 to 17 crash on MPEG program streams.
    options = {"protocol_whitelist": "file"}
    target = f"file:{file}" if isinstance(file, Path) else file
    with av.open(target, "r", container_options=options, **_ANY_METADATA) as container:
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise UnreadableError("it holds no video that can be decoded")
        container.streams.video[0].codec_context.thread_count = 1  # workers are the parallelism
        yield container


def decoded(packets: Iterable["av.Packet[Any]"]) -> Iterator[av.VideoFrame]:
    """Decode packets to frames, skipping damaged ones."""
    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def _decoded_from(container: InputContainer, path: Path, key: Keyframe) -> Iterator[av.VideoFrame]:
    """Frames from `key` on, to be counted as they come because timestamps may be out of order."""
    container.seek(key.timestamp, stream=container.streams.video[0])
    if (packets := _packets_from(container, key)) is not None:
        yield from _from_first_keyframe(decoded(packets))
        return
    with opened(path) as fresh:  # formats without an index can seek too far
        yield from _from_first_keyframe(decoded(_packets_from(fresh, key) or ()))


def _packets_from(container: InputContainer, key: Keyframe) -> Iterator["av.Packet[Any]"] | None:
    packets = container.demux(video=0)
    for packet in packets:
        if packet.is_keyframe and packet.pos == key.position:
            return itertools.chain([packet], packets)
        if packet.pos is not None and packet.pos > key.position:
            break
    return None


def _from_first_keyframe(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    # An open group of pictures starts with frames that belong before its keyframe.
    return itertools.dropwhile(lambda frame: not frame.key_frame, frames)
