"""The two layouts of a cache entry: raw frames, or JPEG frames behind a table of their offsets."""

import mmap
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Protocol

import numpy as np
import simplejpeg

from sweeper.data.media.source import MediaSpec, Pixels

JPEG_QUALITY = 90
_OFFSET = np.dtype("<u8")


@dataclass(frozen=True)
class Window:
    """A crop, taken as the frames are copied, which saves a pass over them."""

    top: int
    left: int
    height: int
    width: int
    is_mirrored: bool = False


class Layout(Protocol):
    """How frames lie in an entry's file: a header, and then each frame's bytes."""

    version: str  # of whatever decides the pixels

    def encode(self, frame: Pixels) -> bytes | memoryview: ...

    def header_bytes(self, frames: int) -> int: ...

    def header(self, frame_bytes: Sequence[int]) -> bytes: ...

    def whole_bytes(self, file: BinaryIO, media: MediaSpec) -> int:
        """The length that the file has, unless it was cut short."""

    def read(
        self, file: BinaryIO, media: MediaSpec, frames: Sequence[int], window: Window
    ) -> Pixels:
        """Raise ValueError if the file is damaged."""

    def as_stored(self, frames: Sequence[Pixels], window: Window) -> Pixels:
        """What `read` would give, had these decoded frames been stored."""


class RawLayout:
    """The bytes that decoding gives."""

    version = ""

    def encode(self, frame: Pixels) -> memoryview:
        return np.ascontiguousarray(frame).reshape(-1).data

    def header_bytes(self, frames: int) -> int:
        return 0

    def header(self, frame_bytes: Sequence[int]) -> bytes:
        return b""

    def whole_bytes(self, file: BinaryIO, media: MediaSpec) -> int:
        return media.pixel_bytes

    def read(
        self, file: BinaryIO, media: MediaSpec, frames: Sequence[int], window: Window
    ) -> Pixels:
        """Mapped for one read only, as a worker's page tables would grow with the data set."""
        mapped = mmap.mmap(file.fileno(), media.pixel_bytes, access=mmap.ACCESS_READ)
        frame_bytes = media.pixel_bytes // media.source.frames
        for index in frames:  # or the disk would be asked for page after page, or for too much
            page, offset = divmod(index * frame_bytes, mmap.PAGESIZE)
            mapped.madvise(mmap.MADV_WILLNEED, page * mmap.PAGESIZE, offset + frame_bytes)
        entry = np.ndarray(media.shape, np.uint8, mapped)
        return self.as_stored([entry[index] for index in frames], window)

    def as_stored(self, frames: Sequence[Pixels], window: Window) -> Pixels:
        pixels = np.empty((len(frames), window.height, window.width, frames[0].shape[2]), np.uint8)
        for target, frame in zip(pixels, frames, strict=True):
            part = _within(frame, window)
            if window.is_mirrored:
                for channel in range(target.shape[2]):  # several times quicker than all at once
                    target[:, :, channel] = part[:, ::-1, channel]
            else:
                target[:] = part
        return pixels


class JpegLayout:
    """Each RGB frame as a JPEG of its own, so that any can be read without the others."""

    version = f"simplejpeg {simplejpeg.__version__} quality {JPEG_QUALITY}"

    def encode(self, frame: Pixels) -> bytes:
        image: bytes = simplejpeg.encode_jpeg(
            np.ascontiguousarray(frame), JPEG_QUALITY, "RGB", "420"
        )
        return image

    def header_bytes(self, frames: int) -> int:
        return (frames + 1) * _OFFSET.itemsize

    def header(self, frame_bytes: Sequence[int]) -> bytes:
        sizes = [self.header_bytes(len(frame_bytes)), *frame_bytes]
        return np.cumsum(sizes, dtype=_OFFSET).tobytes()

    def whole_bytes(self, file: BinaryIO, media: MediaSpec) -> int:
        last = os.pread(file.fileno(), _OFFSET.itemsize, media.source.frames * _OFFSET.itemsize)
        return max(int.from_bytes(last, "little"), self.header_bytes(media.source.frames))

    def read(
        self, file: BinaryIO, media: MediaSpec, frames: Sequence[int], window: Window
    ) -> Pixels:
        descriptor, count = file.fileno(), media.source.frames
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        offsets = np.frombuffer(
            os.pread(descriptor, self.header_bytes(count), 0), _OFFSET, count + 1
        )
        if offsets[-1] != os.fstat(descriptor).st_size or (offsets[1:] <= offsets[:-1]).any():
            raise ValueError("the table of frames is damaged")
        spans = [(int(offsets[it]), int(offsets[it + 1] - offsets[it])) for it in frames]
        for start, length in spans:  # the disk fetches later frames while the first are decoded
            os.posix_fadvise(descriptor, start, length, os.POSIX_FADV_WILLNEED)
        images = (os.pread(descriptor, length, start) for start, length in spans)
        return _decoded(images, len(frames), media.shape[1:], window)

    def as_stored(self, frames: Sequence[Pixels], window: Window) -> Pixels:
        return _decoded(map(self.encode, frames), len(frames), frames[0].shape, window)


RAW, JPEG = RawLayout(), JpegLayout()


def layout_of(media: MediaSpec, is_jpeg: bool) -> Layout:
    """A mask's values are labels, so it is always raw."""
    return JPEG if is_jpeg and media.source.channels == 3 else RAW


def _decoded(images: Iterable[bytes], count: int, shape: Sequence[int], window: Window) -> Pixels:
    """Decode each image into one buffer, which stays in the processor's cache, and crop it."""
    pixels = np.empty((count, window.height, window.width, 3), np.uint8)
    buffer, row_bytes = np.empty(shape, np.uint8), 3 * window.width
    # A row of BGR pixels, read backwards, is the mirrored row in RGB. Whole words reverse fastest.
    order, word = "BGR" if window.is_mirrored else "RGB", np.gcd(row_bytes, 8)
    for target, image in zip(pixels, images, strict=True):
        frame = simplejpeg.decode_jpeg(image, order, fastupsample=True, buffer=buffer)
        part = _within(frame, window)
        if window.is_mirrored:
            rows = part.reshape(-1, row_bytes).view(f">u{word}")
            target.reshape(-1, row_bytes).view(f"<u{word}")[:] = rows[:, ::-1]
        else:
            target[:] = part
    return pixels


def _within(frame: Pixels, window: Window) -> Pixels:
    return frame[window.top :, window.left :][: window.height, : window.width]
