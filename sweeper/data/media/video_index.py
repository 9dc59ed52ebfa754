"""Counting a video file's frames and finding its keyframes, by the cheapest way that is exact.

In that order: the container's table (`tables`), the packets' timestamps, the pictures' headers
(`picture_headers`), and decoding every frame.
"""

import base64
import itertools
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from sweeper.data.kept_index import NOTHING_KEPT, KeptIndex
from sweeper.data.media import tables
from sweeper.data.media.containers import decoded, open_container
from sweeper.data.media.packets import (
    UNKNOWN,
    WHOLE_UP_TO_BYTES,
    Packets,
    PacketScan,
    sampled,
    sampled_checksum,
)
from sweeper.data.media.picture_headers import h264_frames, mpeg4_frames
from sweeper.data.media.source import UnreadableError, stamp_of
from sweeper.data.media.stopping import stop_if_asked
from sweeper.data.media.video import Keyframe, VideoFile

_PLACEHOLDER_BYTES = 8  # Xvid writes packets this small that hold no picture
_CHECKED_PACKETS, _MOST_HEAD_PACKETS = 4, 1000


class _Facts(NamedTuple):
    """What is kept of a video between commands."""

    frames: int
    width: int
    height: int
    checksum: str
    keyframes: str  # packed rows of `Keyframe`
    timestamps: str  # packed, in the order of showing; empty if the frames go by `rate`
    tick_s: float
    rate: float


class _Stream(NamedTuple):
    """What a video's header says, before any decoding changes it."""

    codec: str
    is_avi: bool
    has_b_frames: bool
    extradata: bytes
    tick_s: float
    rate: float


def open_video(
    path: Path, kept: KeptIndex = NOTHING_KEPT, is_thorough: bool = False
) -> tuple[VideoFile, NDArray[np.float64]]:
    """Index a video, and return each frame's time in seconds too. See `DataRequest.is_thorough`."""
    with _as_unreadable():
        stat = path.stat()

        def read() -> _Facts:
            is_large = stat.st_size > WHOLE_UP_TO_BYTES
            listed = _from_table(path) if is_large and not is_thorough else None
            return listed or _from_packets(path, is_thorough)

        facts = _Facts(*kept.recall("whole video" if is_thorough else "video", path, [stat], read))
    times_s = np.arange(facts.frames, dtype=np.float64) / facts.rate
    if facts.timestamps:
        stamps = _unpacked(facts.timestamps, 1)[:, 0]
        times_s = (stamps.astype(np.float64) - stamps[0]) * facts.tick_s
    video = VideoFile(
        path=path,
        frames=facts.frames,
        size=(facts.width, facts.height),
        file_bytes=stat.st_size,
        checksum=facts.checksum,
        stamp=stamp_of(path, [stat]),
        keyframes=_unpacked(facts.keyframes, len(Keyframe._fields)).tobytes(),
        file_frames=facts.frames,
    )
    return video, times_s


def video_digest(path: Path, kept: KeptIndex) -> str:
    """A checksum of every packet, where a large video's own covers only a sample."""

    def read() -> str:
        with open_container(path) as container:
            deque((scan := PacketScan()).passing(container.demux(video=0)), maxlen=0)
        return scan.whole_checksum()

    with _as_unreadable():
        return kept.recall("video digest", path, [path.stat()], read)


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise UnreadableError(str(error.strerror or error).lower()) from None


def _from_table(path: Path) -> _Facts | None:
    with (
        suppress(av.FFmpegError),
        path.open("rb", buffering=0) as file,
        tables.opened_with_table(path, file.fileno()) as (container, listed),
    ):
        stream = _stream_of(container)
        if listed is None or not _is_one_packet_a_frame(listed, stream):
            return None
        needed = min(1 + int(listed["shown"].argmax()), _MOST_HEAD_PACKETS)  # for the first frame
        head = list(itertools.islice(container.demux(video=0), needed + _CHECKED_PACKETS))
        decoder = container.streams.video[0].codec_context
        decoder.options = {"skip_loop_filter": "all"}  # only the frame's shape is wanted
        frames = (frame for packet in (*head[:needed], None) for frame in decoder.decode(packet))
        first = next(frames, None)
        packets = tables.confirmed(listed, head, container, file.fileno())
        if first and packets is not None:
            return _facts(packets, None, first, stream, tables.checksum_of(packets, file.fileno()))
    return None


def _from_packets(path: Path, is_thorough: bool) -> _Facts:
    scan, first = PacketScan(), None

    def with_first_decoded(packets: Iterator["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
        nonlocal first
        for packet in packets:
            first = first or next(decoded([packet]), None)
            if packet.size:
                yield packet

    with open_container(path) as container:
        stream = _stream_of(container)
        unread = with_first_decoded(scan.passing(container.demux(video=0)))
        is_key = None if is_thorough else _from_headers(unread, stream)
        deque(unread, maxlen=0)
    if first is None:
        raise UnreadableError("no frame can be decoded")
    packets = scan.packets
    if stream.codec == "mpeg4":
        packets["key"] &= packets["size"] > _PLACEHOLDER_BYTES
    if _is_one_packet_a_frame(packets, stream):
        is_key = None
    elif is_key is None or (stream.codec == "h264" and first.interlaced_frame):
        is_key = _by_decoding(path)  # a packet of interlaced H.264 may be half a frame
    elif sum(is_key) != packets["key"].sum() or not packets["shown"].all():
        is_key = _by_decoding(path)
    checksum = sampled_checksum(packets, scan.crcs[sampled(packets)])
    return _facts(
        packets, is_key, first, stream, scan.whole_checksum() if is_thorough else checksum
    )


def _from_headers(packets: Iterator["av.Packet[Any]"], stream: _Stream) -> list[bool] | None:
    if stream.codec == "mpeg4":
        return mpeg4_frames(map(bytes, packets), stream.extradata)
    if stream.codec == "h264" and stream.is_avi:
        return h264_frames((bytes(packet), packet.is_keyframe) for packet in packets)
    return None


def _by_decoding(path: Path) -> list[bool]:
    is_key = []
    with open_container(path) as container:
        for frame in decoded(container.demux(video=0)):
            stop_if_asked()
            is_key.append(bool(frame.key_frame))
    return is_key


def _stream_of(container: InputContainer) -> _Stream:
    stream = container.streams.video[0]
    codec = stream.codec_context
    return _Stream(
        codec=codec.name,
        is_avi=container.format.name == "avi",
        has_b_frames=codec.has_b_frames,
        extradata=codec.extradata or b"",
        tick_s=float(stream.time_base or 0),
        rate=float(stream.guessed_rate or 25),
    )


def _is_one_packet_a_frame(packets: Packets, stream: _Stream) -> bool:
    """Whether timestamps give each frame's place, so that nothing need be decoded to count."""
    stamps = np.sort(packets["pts"])
    return bool(
        len(packets)
        and packets["key"][0]
        and stamps[0] != UNKNOWN
        and np.diff(stamps).all()
        and not (stream.is_avi and stream.has_b_frames)
        and not (stream.codec == "mpeg4" and packets["size"].min() <= _PLACEHOLDER_BYTES)
    )


def _facts(
    packets: Packets,
    is_key: list[bool] | None,
    first: av.VideoFrame,
    stream: _Stream,
    checksum: str,
) -> _Facts:
    """`is_key` tells of each frame, unless each packet is one."""
    keys = packets[(packets["key"] & packets["shown"]) == 1]
    if is_key is None:
        stamps = np.sort(packets["pts"][packets["shown"] == 1])
        frames, places, timestamps = len(stamps), stamps.searchsorted(keys["pts"]), _packed(stamps)
    else:
        frames, places, timestamps = len(is_key), np.flatnonzero(is_key), ""
    if len(places) != len(keys):
        keys, places = keys[:0], places[:0]
    seek_to = np.where(keys["dts"] == UNKNOWN, keys["pts"], keys["dts"])
    keyframes = np.stack([places, seek_to, keys["pts"], keys["position"]], axis=1)
    keyframes = keyframes[(keyframes != UNKNOWN).all(axis=1)]
    is_on_its_side = round(first.rotation / 90) % 2
    size = (first.height, first.width) if is_on_its_side else (first.width, first.height)
    return _Facts(
        frames, *size, checksum, _packed(keyframes), timestamps, stream.tick_s, stream.rate
    )


def _packed(rows: NDArray[np.int64]) -> str:
    """Steps from row to row, which are mostly alike, compressed column by column."""
    steps = np.diff(rows, axis=0, prepend=0).T.astype("<i8")
    return base64.b64encode(zlib.compress(steps.tobytes())).decode()


def _unpacked(text: str, columns: int) -> NDArray[np.int64]:
    steps = np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8")
    return steps.reshape(columns, -1).cumsum(axis=1).T
