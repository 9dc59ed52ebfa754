"""Counting a video file's frames, and finding its keyframes."""

import bisect
import zlib
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from sweeper.data.media.source import UnreadableError, stamp_of
from sweeper.data.media.video import Keyframe, VideoFile, decoded, opened

_PLACEHOLDER_BYTES = 8  # Xvid writes packets this small that hold no picture


def open_video(path: Path) -> tuple[VideoFile, NDArray[np.float64]]:
    """Index a video from its packets, not its headers. Also return each frame's time in seconds."""
    try:
        stat = path.stat()
        with opened(path) as container:
            packets = [_Packet(packet) for packet in container.demux(video=0) if packet.size]
            stream = container.streams.video[0]
            rate, tick_s = float(stream.guessed_rate or 25), float(stream.time_base or 0)
            is_regular = _is_one_packet_a_frame(packets, container)
        with opened(path) as container:
            frames = decoded(container.demux(video=0))
            if (first := next(frames, None)) is None:
                raise UnreadableError("no frame can be decoded")
            is_key = [] if is_regular else [first.key_frame, *(it.key_frame for it in frames)]
    except (av.FFmpegError, OSError) as error:
        raise UnreadableError(str(error.strerror or error).lower()) from None
    keys = [packet for packet in packets if packet.is_key and packet.is_shown]
    if is_regular:
        stamps = sorted(packet.pts or 0 for packet in packets if packet.is_shown)
        key_frames = [bisect.bisect_left(stamps, packet.pts or 0) for packet in keys]
        times_s = (np.array(stamps, dtype=np.float64) - stamps[0]) * tick_s
    else:
        key_frames = [index for index, flag in enumerate(is_key) if flag]
        times_s = np.arange(len(is_key), dtype=np.float64) / rate
    keyframes = (
        Keyframe(frame, key.pts if key.dts is None else key.dts, key.pts, key.position)
        for frame, key in zip(key_frames, keys, strict=False)
        if len(key_frames) == len(keys) and key.pts is not None and key.position is not None
    )
    checksum = zlib.crc32(np.array([packet.checksum for packet in packets], "<u4").tobytes())
    is_on_its_side = round(first.rotation / 90) % 2
    size = (first.height, first.width) if is_on_its_side else (first.width, first.height)
    stamp = stamp_of(path, [stat])
    video = VideoFile(
        path, len(times_s), size, stat.st_size, f"{checksum:08x}", stamp, tuple(keyframes)
    )
    return video, times_s


class _Packet:
    """What indexing needs of a packet, without its data."""

    __slots__ = ("checksum", "dts", "is_key", "is_shown", "position", "pts", "size")

    def __init__(self, packet: "av.Packet[Any]") -> None:
        self.pts, self.dts, self.position = packet.pts, packet.dts, packet.pos
        self.size, self.checksum = packet.size, zlib.crc32(memoryview(packet))
        self.is_key = packet.is_keyframe
        # A cut without re-encoding keeps packets that are only decoded from.
        self.is_shown = not packet.is_discard


def _is_one_packet_a_frame(packets: list[_Packet], container: InputContainer) -> bool:
    """Whether timestamps give each frame's place, so that nothing need be decoded to count."""
    stamps = {packet.pts for packet in packets}
    codec = container.streams.video[0].codec_context
    return (
        bool(packets)
        and packets[0].is_key
        and None not in stamps
        and len(stamps) == len(packets)
        and not (container.format.name == "avi" and codec.has_b_frames)
        and not (codec.name == "mpeg4" and any(it.size <= _PLACEHOLDER_BYTES for it in packets))
    )
