"""Reading the packets of an MP4 or MOV file from its sample tables (ISO/IEC 14496-12).

FFmpeg reads them too, but tells a packet's time of showing only along with its content.
"""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeper.data.media.packets import PACKET, Packets

_MOST_BOXES = 256  # side by side; a fragmented file has thousands
_MOST_SAMPLES = 2**25
Numbers = NDArray[np.int64]


class _Box(NamedTuple):
    """Where a box's content lies in an open file."""

    descriptor: int
    start: int
    end: int

    def children(self) -> Iterator[tuple[bytes, "_Box"]]:
        at = self.start
        for _ in range(_MOST_BOXES):
            if at + 8 > self.end:
                return
            header = os.pread(self.descriptor, 16, at)
            (size, name), skipped = struct.unpack_from(">I4s", header), 8
            if size == 1:
                size, skipped = struct.unpack_from(">Q", header, 8)[0], 16
            size = size or self.end - at
            _require(skipped <= size <= self.end - at)
            yield name, _Box(self.descriptor, at + skipped, at + size)
            at += size
        _require(False)

    def find(self, *names: bytes) -> "_Box":
        box = self
        for name in names:
            box = next(child for found, child in box.children() if found == name)
        return box

    def content(self) -> bytes:
        return os.pread(self.descriptor, self.end - self.start, self.start)

    def rows(self, columns: int, kind: str = ">u4", count_at: int = 4) -> Numbers:
        content = self.content()
        (count,) = struct.unpack_from(">I", content, count_at)
        numbers = np.frombuffer(content, kind, count * columns, count_at + 4)
        return numbers.astype(np.int64).reshape(count, columns)


def mp4_packets(descriptor: int) -> Packets | None:
    """The first video track's packets, with timestamps that FFmpeg may shift by a constant.

    None for another format, or a file that is fragmented, cut off, or edited beyond a late start.
    """
    try:
        movie = _Box(descriptor, 0, os.fstat(descriptor).st_size).find(b"moov")
        _require(b"mvex" not in dict(movie.children()))
        tracks = (box for name, box in movie.children() if name == b"trak")
        track = next(it for it in tracks if it.find(b"mdia", b"hdlr").content()[8:12] == b"vide")
        packets = _packets(dict(track.find(b"mdia", b"minf", b"stbl").children()))
        if b"edts" in dict(track.children()):
            ticks = _time_scale(track.find(b"mdia", b"mdhd")) / _time_scale(movie.find(b"mvhd"))
            start, length = _edit(track.find(b"edts", b"elst").content())
            _require(packets["pts"].max() + 1 <= start + length * ticks)
            packets["shown"] = packets["pts"] >= start
    except (ValueError, LookupError, StopIteration, ZeroDivisionError, struct.error):
        return None
    return packets


def _packets(tables: dict[bytes, _Box]) -> Packets:
    _require(b"stps" not in tables and tables[b"stsd"].content()[4:8] == (1).to_bytes(4))
    common_size, count = struct.unpack_from(">II", tables[b"stsz"].content(), 4)
    _require(0 < count <= _MOST_SAMPLES)
    steps = _unrolled(tables[b"stts"].rows(2, ">i4"), count)
    _require(steps.min() >= 0)
    packets = np.ones(count, PACKET)
    packets["size"] = common_size or tables[b"stsz"].rows(1, count_at=8)[:, 0]
    packets["pts"] = packets["dts"] = steps.cumsum() - steps
    if b"ctts" in tables:
        packets["pts"] += _unrolled(tables[b"ctts"].rows(2, ">i4"), count)
    if b"stss" in tables:
        packets["key"] = 0
        packets["key"][tables[b"stss"].rows(1)[:, 0] - 1] = 1
    chunks = tables[b"co64"].rows(1, ">i8") if b"co64" in tables else tables[b"stco"].rows(1)
    runs = tables[b"stsc"].rows(3)  # a first chunk, and the samples in each from it on
    run_lengths = np.diff(runs[:, 0], append=len(chunks) + 1)
    in_chunk = _unrolled(np.stack([run_lengths, runs[:, 1]], axis=1), len(chunks))
    before = packets["size"].cumsum() - packets["size"]
    shifts = chunks[:, 0] - before[in_chunk.cumsum() - in_chunk]
    packets["position"] = before + _unrolled(np.stack([in_chunk, shifts], axis=1), count)
    return packets


def _unrolled(runs: Numbers, count: int) -> Numbers:
    """From rows of a run's length and its value."""
    _require(runs[:, 0].sum() == count)
    return np.repeat(runs[:, 1], runs[:, 0])


def _edit(edit_list: bytes) -> tuple[int, int]:
    """The start and length of the one part that is played. A pause before it changes nothing."""
    edits = list(struct.iter_unpack(">Qqi" if edit_list[0] else ">Iii", edit_list[8:]))
    ((length, start, rate),) = edits[1:] if edits[0][1] == -1 else edits
    _require(start >= 0 and rate == 1 << 16)
    return start, length


def _time_scale(header: _Box) -> int:
    content = header.content()
    return int(struct.unpack_from(">I", content, 20 if content[0] else 12)[0])


def _require(is_plain: bool | np.bool_) -> None:
    if not is_plain:
        raise ValueError
