"""A video kept as a folder of images."""

import hashlib
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from sweeper.data.kept_index import NOTHING_KEPT, KeptIndex
from sweeper.data.media.frame_series import frame_files
from sweeper.data.media.images import (
    DECODING_ERRORS,
    WHOLE_FILE_ENDINGS,
    decode_image,
    decode_images,
    is_deep,
)
from sweeper.data.media.source import Pixels, Size, Source, Stopwatch, UnreadableError, stamp_of
from sweeper.data.media.stopping import stop_if_asked

_TAIL_BYTES = 64


@dataclass(frozen=True)
class FrameFolder(Source):
    """A source with one image file for each frame."""

    names: tuple[str, ...]
    is_deep: bool = False  # grey of more than 8 bits
    white: float = 2**16 - 1  # the level that such grey has for white
    other_picture: str | None = None  # one of those beside the frames, such as optical flow

    @property
    def decodes_once(self) -> bool:
        return True

    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        return (frames[0] for frames in self.streams(indices, [size], reading))

    def streams(
        self, indices: Sequence[int], sizes: Sequence[Size], reading: Stopwatch
    ) -> Iterator[list[Pixels]]:
        for index in indices:
            file = self.path / self.names[index]
            with reading:
                content = file.read_bytes()
            try:
                images = decode_images(content, sizes, orientation=1, white=self.white)
            except DECODING_ERRORS as error:
                raise UnreadableError(f"{file} is damaged: {error}") from None
            yield [np.asarray(image) for image in images]

    def files(self, indices: Sequence[int]) -> list[Path]:
        return [self.path / self.names[index] for index in set(indices)]

    def with_white(self, white: float) -> Self:
        return replace(self, white=white, stamp=f"{self.stamp} {white}")

    def content_digest(self, kept: KeptIndex) -> str:
        """Hash every byte, where `checksum` covers only the files' sizes and ends."""
        files = [self.path / name for name in self.names]

        def read() -> str:
            digest = hashlib.sha256()
            for file in files:
                digest.update(file.read_bytes())
            return digest.hexdigest()

        kind = f"frames digest {self.names}"
        return kept.recall(kind, self.path, [file.stat() for file in files], read)

    def part(self, first: int, end: int) -> Self:
        """The frames from `first` up to `end`, as a source of their own."""
        return replace(self._part(first, end), names=self.names[first:end])


def open_frame_folder(
    path: Path, kept: KeptIndex = NOTHING_KEPT, pattern: str | None = None
) -> FrameFolder:
    """Index a folder of frames. Only one that does not end as its format should is decoded."""
    folder, names, others = frame_files(path, pattern)
    stats = []
    for name in names:
        with _checking(name):
            stats.append((folder / name).stat())
    checksum, width, height, deep = kept.recall(
        "frames", folder, stats, lambda: _read_frames(folder, names)
    )
    file_bytes, stamp = sum(stat.st_size for stat in stats), stamp_of(folder, stats)
    return FrameFolder(
        folder,
        len(names),
        (width, height),
        file_bytes,
        checksum,
        stamp,
        tuple(names),
        deep,
        other_picture=min(others, default=None),
    )


def _read_frames(folder: Path, names: Sequence[str]) -> tuple[str, int, int, bool]:
    """The folder's checksum, its frames' width and height, and whether they are deep."""
    with _checking(names[0]), Image.open(folder / names[0]) as image:
        checksum, size, deep = 0, image.size, is_deep(image.mode)
    for name in names:
        with _checking(name):
            tail, size_bytes = _tail(folder / name)
            if not tail.endswith(WHOLE_FILE_ENDINGS):
                size = decode_image((folder / name).read_bytes()).size
        checksum = zlib.crc32(size_bytes.to_bytes(8) + tail, checksum)
    return f"{checksum:08x}", *size, deep


@contextmanager
def _checking(name: str) -> Iterator[None]:
    stop_if_asked()
    try:
        yield
    except DECODING_ERRORS:
        raise UnreadableError(f"its frame {name} cannot be decoded") from None


def _tail(path: Path) -> tuple[bytes, int]:
    with path.open("rb", buffering=0) as file:
        size_bytes = os.fstat(file.fileno()).st_size
        file.seek(max(0, size_bytes - _TAIL_BYTES))
        return file.read(), size_bytes
