"""Decoding chosen frames of a video file."""

import bisect
import itertools
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from sweeper.data.media.containers import OPEN_VIDEOS, decoded, open_container
from sweeper.data.media.source import Pixels, Size, Source, Stopwatch, UnreadableError

VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split()  # noqa: SIM905
)
_SEEK_PAYS_BEYOND_FRAMES = 8
_SEEK_EARLY_BY_S = (0, 1, 4, 16, 64)  # formats without an index can seek too far
_MOST_LEADING_FRAMES = 16  # that H.264 shows before a keyframe, but stores after it
# Where PyAV can resize on threads, it would start one a core for every clip.
_ONE_THREAD: dict[str, Any] = (
    {"threads": 1} if "threads" in (VideoReformatter.reformat.__doc__ or "") else {}
)

_Packet: TypeAlias = "av.Packet[Any]"
_Packets: TypeAlias = Iterator[_Packet]


class Keyframe(NamedTuple):
    """A place in a video from which decoding can start."""

    frame: int
    timestamp: int  # where to seek
    shown_at: int  # its own timestamp
    position: int  # of its packet in the file, to know it again


@dataclass(frozen=True)
class VideoFile(Source):
    """A source that is a video file, or a span of one. `open_video` makes it."""

    keyframes: bytes  # rows of `Keyframe` as int64, of which a long recording has thousands
    file_frames: int
    first_frame: int = 0  # in the file, if this is a part of it

    @property
    def decodes_once(self) -> bool:
        return True

    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        return (frames[0] for frames in self.streams(indices, [size], reading))

    def streams(
        self, indices: Sequence[int], sizes: Sequence[Size], reading: Stopwatch
    ) -> Iterator[list[Pixels]]:
        resizers = [(size, VideoReformatter()) for size in sizes]
        wanted = [self.first_frame + it for it in indices]
        start = self._key_before(wanted[0]) if wanted else None
        will_seek = start is not None and start.frame > _SEEK_PAYS_BEYOND_FRAMES
        lent = OPEN_VIDEOS.lend(self.path, self.file_frames, self.size, reading, will_seek)
        with lent as container:
            for frame in self._frames_at(container, wanted):
                yield [_upright_pixels(frame, size, resizer) for size, resizer in resizers]

    def files(self, indices: Sequence[int]) -> list[Path]:
        return [self.path]

    def part(self, first: int, end: int) -> Self:
        """The frames from `first` up to `end`, as a source of their own."""
        start = self.first_frame + first
        keys = slice(max(0, self._keys_up_to(start) - 1), self._keys_up_to(self.first_frame + end))
        keyframes = self._keys()[keys].tobytes()
        return replace(self._part(first, end), keyframes=keyframes, first_frame=start)

    def _keys(self) -> NDArray[np.int64]:
        return np.frombuffer(self.keyframes, np.int64).reshape(-1, len(Keyframe._fields))

    def _keys_up_to(self, index: int) -> int:
        return bisect.bisect_right(self._keys()[:, 0], index)

    def _key_before(self, index: int) -> Keyframe | None:
        """The keyframe that a frame is decoded from, which may be itself."""
        count = self._keys_up_to(index)
        return Keyframe(*self._keys()[count - 1].tolist()) if count else None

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
            if (key := self._key_before(index)) and key.frame > max(position, 0):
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


def _decoded_from(container: InputContainer, path: Path, key: Keyframe) -> Iterator[av.VideoFrame]:
    """Frames from `key` on, to be counted as they come because timestamps may be out of order."""
    with closing(_ever_earlier(container, path, key.timestamp)) as tries:
        for placed, _ in tries:
            if (packets := _packets_from(placed, key)) is None:
                continue
            if (frames := _started_by(*packets)) is not None:
                yield from frames
                return
            break
        else:
            return
    yield from _decoded_through(container, path, key)


def _decoded_through(
    container: InputContainer, path: Path, key: Keyframe
) -> Iterator[av.VideoFrame]:
    """Frames from `key` on, where decoding must start before it."""
    with closing(_ever_earlier(container, path, key.timestamp - 1)) as tries:
        for placed, is_at_start in tries:
            frames = decoded(placed.demux(video=0))
            first = next(frames, None)
            if first and (is_at_start or (first.pts or 0) <= key.shown_at):
                frames = itertools.chain([first], frames)
                yield from itertools.dropwhile(lambda it: (it.pts or 0) < key.shown_at, frames)
                return


def _ever_earlier(
    container: InputContainer, path: Path, timestamp: int
) -> Generator[tuple[InputContainer, bool], None, None]:
    """The video at `timestamp` and then further and further back, and whether that is its start."""
    stream = container.streams.video[0]
    for early_s in _SEEK_EARLY_BY_S:
        place = timestamp - round(early_s / (stream.time_base or 1))
        if early_s and place <= (stream.start_time or 0):
            break
        container.seek(place, stream=stream)
        yield container, False
    with open_container(path) as fresh:
        yield fresh, True


def _packets_from(container: InputContainer, key: Keyframe) -> tuple[_Packet, _Packets] | None:
    """The packet of `key`, and those after it. None if the container is already beyond it."""
    packets = container.demux(video=0)
    goes_by_time = container.format.name == "asf"  # the packets of a WMV block share a position
    for packet in packets:
        is_on_time = packet.pts == key.shown_at
        is_in_place = is_on_time if goes_by_time else packet.pos == key.position
        if is_in_place and (packet.is_keyframe or is_on_time):
            return packet, packets
        if packet.pos is not None and packet.pos > key.position:
            break
    return None


def _started_by(first: _Packet, rest: _Packets) -> Iterator[av.VideoFrame] | None:
    """The frames from a keyframe's own on. None if decoding cannot start there: it is damaged, the
    file's table is wrong, or it only begins a gradual refresh, as in H.264 for live streams."""
    if not first.is_keyframe:
        return None
    frames = decoded(itertools.chain([first], rest))
    # An open group of pictures starts with frames that belong before its keyframe.
    if first.stream.codec_context.name != "h264" or first.pts is None:
        return itertools.dropwhile(lambda frame: not frame.key_frame, frames)
    for frame in itertools.islice(frames, _MOST_LEADING_FRAMES + 1):
        if frame.key_frame and frame.pts == first.pts:
            return itertools.chain([frame], frames)
    return None
