"""Taking a video's packets from its container's own table, where spot checks bear that out."""

import itertools
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from sweeper.data.media.containers import open_container
from sweeper.data.media.mp4_tables import mp4_packets
from sweeper.data.media.packets import PACKET, Packets, row_of, sampled, sampled_checksum
from sweeper.data.media.stopping import stop_if_asked

_AVI_CHUNK_HEADER_BYTES = 8
_CHECKED_KEYFRAMES = 2


@contextmanager
def opened_with_table(
    path: Path, descriptor: int
) -> Iterator[tuple[InputContainer, Packets | None]]:
    """Yield a file's container, and the packets that its table lists, if it has a whole one."""
    packets = mp4_packets(descriptor)
    with open_container(path, probes=packets is None) as container:
        if container.format.name == "avi":
            packets = _avi_packets(container)
        is_whole = packets is not None and _lie_within(packets, os.fstat(descriptor).st_size)
        yield container, packets if is_whole else None


def confirmed(
    listed: Packets, head: Sequence["av.Packet[Any]"], container: InputContainer, descriptor: int
) -> Packets | None:
    """The table with FFmpeg's timestamps, if FFmpeg reads what it lists: in `head`, the packets
    that the file starts with, and at its middle and last keyframes. Moves the container."""
    read = np.array([row_of(packet) for packet in head], PACKET)
    if not head or head[0].pts is None or head[0].dts is None:
        return None
    for name in ("pts", "dts"):
        listed[name] += read[name][0] - listed[name][0]
    if not np.array_equal(listed[: len(read)], read):
        return None
    if _content(listed[0], descriptor) != bytes(head[0]):
        return None
    keys = listed[listed["key"] == 1]
    ends = np.append(keys["pts"][1:], listed["pts"].max() + 1)
    for number in range(len(keys) - 1, 0, -1 - len(keys) // _CHECKED_KEYFRAMES):
        key = keys[number]
        # Into the middle of its group, as a seek to its own time can land a group early.
        container.seek(int(key["pts"] + ends[number]) // 2, stream=container.streams.video[0])
        if [row_of(it) for it in itertools.islice(container.demux(video=0), 1)] != [key.item()]:
            return None
    return listed


def checksum_of(packets: Packets, descriptor: int) -> str:
    """Read the packets that the checksum covers."""
    crcs = (zlib.crc32(_content(row, descriptor)) for row in packets[sampled(packets)])
    return sampled_checksum(packets, crcs)


def _lie_within(packets: Packets, file_bytes: int) -> bool:
    starts, sizes = packets["position"], packets["size"]
    return bool(sizes.all() and starts.min() >= 0 and (starts + sizes).max() <= file_bytes)


def _avi_packets(container: InputContainer) -> Packets | None:
    """FFmpeg has loaded `idx1`, or a large file's OpenDML index. Older PyAV does not show it."""
    stream = container.streams.video[0]
    entries = getattr(stream, "index_entries", ())
    if not len(entries) or entries[len(entries) - 1].timestamp + 1 != stream.frames:
        return None
    rows = (
        (it.timestamp, it.timestamp, it.pos + _AVI_CHUNK_HEADER_BYTES, it.size, it.is_keyframe, 1)
        for it in entries
    )
    return np.fromiter(rows, PACKET)


def _content(row: np.void, descriptor: int) -> bytes:
    stop_if_asked()
    return os.pread(descriptor, int(row["size"]), int(row["position"]))
