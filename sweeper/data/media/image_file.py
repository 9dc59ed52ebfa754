"""One image on disk: checked cheaply when it is indexed, and decoded when it is needed."""

import hashlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

import numpy as np
from PIL import Image, UnidentifiedImageError

from sweeper.data.kept_index import NOTHING_KEPT, KeptIndex
from sweeper.data.media import images
from sweeper.data.media.source import Pixels, Size, Source, Stopwatch, UnreadableError, stamp_of

_SAMPLED_BYTES = 2048
_TOO_LARGE = f"it is over the limit of {images.MAX_PIXELS // 10**6} million pixels"

T = TypeVar("T")

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # we refuse those
# Damaged EXIF is passed over, and Pillow's warnings of it name no file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


@dataclass(frozen=True)
class ImageFile(Source):
    """A source of one frame. Its size and pixels are those after EXIF rotation."""

    mode: str
    orientation: int  # EXIF's
    white: float = 2**16 - 1
    ignores_exif: bool = field(default=False, kw_only=True)  # it has a rotation that is not applied

    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        with reading:
            content = self.path.read_bytes()
        try:
            yield np.asarray(self._decoded(content, size))
        except images.DECODING_ERRORS as error:
            raise UnreadableError(f"{self.path} is damaged: {error}") from None

    @property
    def decodes_once(self) -> bool:
        return self.channels == 3  # a mask has a decoder of its own

    def streams(
        self, indices: Sequence[int], sizes: Sequence[Size], reading: Stopwatch
    ) -> Iterator[list[Pixels]]:
        if not self.decodes_once:
            yield from super().streams(indices, sizes, reading)
            return
        with reading:
            content = self.path.read_bytes()
        try:
            decoded = images.decode_images(content, sizes, self.orientation, self.white)
        except images.DECODING_ERRORS as error:
            raise UnreadableError(f"{self.path} is damaged: {error}") from None
        yield [np.asarray(image) for image in decoded]

    def files(self, indices: Sequence[int]) -> list[Path]:
        return [self.path]

    def as_stored(self) -> Self:
        """The image without EXIF rotation, for labels that were made without it."""
        size = images.turned_size(self.size, self.orientation)
        stamp, is_turned = f"{self.stamp} as stored", self.orientation > 1
        return replace(self, size=size, orientation=1, stamp=stamp, ignores_exif=is_turned)

    def with_white(self, white: float) -> Self:
        return replace(self, white=white, stamp=f"{self.stamp} {white}")

    def content_digest(self, kept: KeptIndex) -> str:
        """Hash every byte, where `checksum` covers only a sample."""

        def read() -> str:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        return kept.recall("image digest", self.path, [self.path.stat()], read)

    def _decoded(self, content: bytes, size: Size) -> "Image.Image | Pixels":
        return images.decode_image(content, size, self.orientation, self.white)


def open_image(path: Path, kept: KeptIndex = NOTHING_KEPT) -> ImageFile:
    """Index an image. Only a file that does not end as its format should is decoded."""

    def check(image: Image.Image, is_whole: bool) -> None:
        if not is_whole:
            image.draft(None, (1, 1))
            image.load()

    return examine_image(path, kept, "image", check)[0]


def examine_image(
    path: Path, kept: KeptIndex, kind: str, examine: Callable[[Image.Image, bool], T]
) -> tuple[ImageFile, T]:
    """Index an image, or raise UnreadableError. `examine` gets it undecoded, and whether it ends
    as its format should. Its findings are kept with the index under `kind`, as JSON."""

    def read() -> tuple[int, int, str, str, int, T]:
        with path.open("rb") as file:
            sample = _sample(file, stat.st_size)
            checksum = hashlib.sha256(stat.st_size.to_bytes(8) + sample).hexdigest()[:16]
            with Image.open(file) as image:
                if image.width * image.height > images.MAX_PIXELS:
                    raise UnreadableError(_TOO_LARGE)
                orientation, mode = images.orientation_of(image), image.mode
                size = images.turned_size(image.size, orientation)
                found = examine(image, sample.endswith(images.WHOLE_FILE_ENDINGS))
        return *size, checksum, mode, orientation, found

    try:
        if not (stat := path.stat()).st_size:
            raise UnreadableError("the file is empty")
        width, height, checksum, mode, orientation, found = kept.recall(kind, path, [stat], read)
    except Image.DecompressionBombError:
        raise UnreadableError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnreadableError("it is not an image that Pillow can read") from None
    except images.DECODING_ERRORS as error:
        cause = getattr(error, "strerror", None)
        raise UnreadableError(cause.lower() if cause else f"it is damaged ({error})") from None
    stamp, mode = stamp_of(path, [stat]), sys.intern(mode)
    return ImageFile(
        path, 1, (width, height), stat.st_size, checksum, stamp, mode, orientation
    ), found


def _sample(file: BinaryIO, size_bytes: int) -> bytes:
    """Read the file's start, middle and end, for its checksum."""
    starts = (0, size_bytes // 2, max(0, size_bytes - _SAMPLED_BYTES))
    return b"".join(os.pread(file.fileno(), _SAMPLED_BYTES, start) for start in starts)
