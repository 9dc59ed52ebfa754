"""Counting frames from the pictures' headers, for streams whose timestamps do not place them.

Each function takes a stream's packets, and tells of each frame that decoding would give, in the
order of showing, whether it is a keyframe. It returns None where only decoding can tell.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_SLICE = re.compile(rb"\x00\x00\x01([\x01\x21\x41\x61\x25\x45\x65])[\x80-\xff]")  # a first one
_IDR = 5

# MPEG-4 Part 2 (ISO/IEC 14496-2), which DivX and Xvid write, calls a picture a VOP.
_HEADER = re.compile(rb"\x00\x00\x01([\x20-\x2f\xb0\xb3\xb6])")
_SEQUENCE, _GROUP, _VOP = 0xB0, 0xB3, 0xB6
_I, _P, _B = range(3)
_PACKED = re.compile(rb"\x00\x00\x01\xb2DivX\d+(?:Build|b)\d+p")
_HEADER_BYTES = 32
_PLACEHOLDER_BYTES = 7


def h264_frames(packets: Iterable[tuple[bytes, bool]]) -> list[bool] | None:
    """From packets with their keyframe flags. No frame is shown across an IDR picture, so if all
    keyframes are those, they have the same places in both orders."""
    frames = []
    for content, is_key in packets:
        slices = _SLICE.findall(content)
        if len(slices) != 1 or is_key != (slices[0][0] & 0x1F == _IDR):
            return None
        frames.append(is_key)
    return frames if frames and frames[0] else None


def mpeg4_frames(packets: Iterable[bytes], extradata: bytes) -> list[bool] | None:
    """A packed stream puts a B-frame into the packet of the picture before it. The decoder holds
    that back, and so runs one behind until a placeholder comes."""
    stream, is_packed = _Mpeg4Stream(), bool(_PACKED.search(extradata))
    held: bytes | None = None
    try:
        stream.read_headers(extradata)
        for content in packets:
            is_packed = is_packed or (not stream.frames and bool(_PACKED.search(content)))
            if held and not content.startswith(bytes([0, 0, 1, _SEQUENCE])):
                stream.add(held)
                held = _next_vop(content, 0) if len(content) > _PLACEHOLDER_BYTES else None
                if held and _HEADER.search(content[: -len(held)]):
                    return None
            elif len(content) > 1:  # one byte stands for the encoder's delay
                held = _next_vop(content, stream.add(content))
            if held and not is_packed:
                return None
            held = held if held and held[4] >> 6 in (_I, _B) else None
    except (ValueError, IndexError):
        return None
    # After a last picture that is not coded, some decoders repeat a frame.
    return stream.frames if stream.is_last_coded else None


def _next_vop(content: bytes, start: int) -> bytes | None:
    at = content.find(bytes([0, 0, 1, _VOP]), start)
    return content[at:] if at >= 0 else None


class _Bits:
    def __init__(self, content: bytes) -> None:
        self._number, self._left = int.from_bytes(content), 8 * len(content)

    def take(self, count: int) -> int:
        """Raises ValueError beyond the end."""
        self._left -= count
        return self._number >> self._left & ((1 << count) - 1)

    def marker(self) -> None:
        if not self.take(1):
            raise ValueError


@dataclass
class _Mpeg4Stream:
    """Follows the pictures as the decoder does. Raises ValueError at one that it may drop."""

    frames: list[bool] = field(default_factory=list)
    is_last_coded: bool = False
    ticks_a_second: int = 0
    # Of the last two pictures that are not B-frames: the whole seconds, and the time in ticks.
    seconds: tuple[int, int] = (0, 0)
    times: tuple[int, int] = (0, 0)

    def read_headers(self, content: bytes) -> int | None:
        """Take in the headers before the first picture, and return where its own starts."""
        for header in _HEADER.finditer(content):
            code, bits = header[1][0], _Bits(content[header.end() : header.end() + _HEADER_BYTES])
            if code == _VOP:
                return header.end()
            if code == _GROUP:
                minutes = 60 * bits.take(5) + bits.take(6)
                bits.marker()
                self.seconds = self.seconds[0], 60 * minutes + bits.take(6)
            elif code != _SEQUENCE:
                self.ticks_a_second = _ticks_a_second(bits)
        return None

    def add(self, content: bytes) -> int:
        """Take in the first picture, and return a place inside it."""
        if (start := self.read_headers(content)) is None or not self.ticks_a_second:
            raise ValueError
        bits = _Bits(content[start : start + _HEADER_BYTES])
        kind = bits.take(2)
        second = self.seconds[0 if kind == _B else 1]
        while bits.take(1):
            second += 1
        bits.marker()
        ticks = bits.take(max(1, (self.ticks_a_second - 1).bit_length()))
        time = second * self.ticks_a_second + ticks
        bits.marker()
        self.is_last_coded = bool(bits.take(1))
        if kind != _B:
            self.seconds, self.times = (self.seconds[1], second), (self.times[1], time)
        elif len(self.frames) < 2 or not self.times[0] < time < self.times[1]:
            raise ValueError
        if not self.frames and kind != _I:
            raise ValueError
        if self.is_last_coded:  # a B-frame is shown before the picture that it follows
            self.frames.insert(len(self.frames) - 1 if kind == _B else len(self.frames), kind == _I)
        return start


def _ticks_a_second(layer: _Bits) -> int:
    """Read `vop_time_increment_resolution` from a video object layer's header."""
    layer.take(9)
    if layer.take(1):  # the layer's version and priority
        layer.take(7)
    if layer.take(4) == 15:  # an aspect ratio in full
        layer.take(16)
    if layer.take(1) and layer.take(4) & 1:  # control parameters, and in them the buffer's
        layer.take(79)
    if layer.take(2):  # not rectangular
        raise ValueError
    layer.marker()
    ticks = layer.take(16)
    layer.marker()
    return ticks
