"""A video kept as a folder of images."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sweeper.data.index import natural_key
from sweeper.data.video import Pixels, UnreadableError

IMAGE_SUFFIXES = frozenset((".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"))
_WHOLE_FILE_ENDINGS = (b"IEND\xaeB`\x82", b"\xff\xd9")  # PNG, JPEG
_TAIL_BYTES = 64


@dataclass(frozen=True)
class FrameFolder:
    path: Path
    names: tuple[str, ...]
    size: tuple[int, int]  # width, height
    checksum: str

    @property
    def frames(self) -> int:
        return len(self.names)

    def decode(self, indices: Sequence[int], size: int) -> Pixels:
        """The frames at `indices`, in that order, as [T, size, size, 3] RGB."""
        pixels = {
            index: np.asarray(
                _load(self.path / self.names[index]).resize((size, size), Image.Resampling.BILINEAR)
            )
            for index in set(indices)
        }
        return np.stack([pixels[index] for index in indices])


def is_image(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES


def open_frame_folder(path: Path) -> FrameFolder:
    """Checks every frame cheaply: one that does not end as its format should is decoded."""
    folder = path / "rgb" if (path / "rgb").is_dir() else path
    try:
        names = sorted((it.name for it in folder.iterdir() if is_image(it.name)), key=natural_key)
    except OSError as error:
        raise UnreadableError(str(error.strerror).lower()) from None
    if not names:
        raise UnreadableError("the folder holds no images")
    checksum, size = 0, None
    for name in names:
        try:
            tail = _tail(folder / name)
            if size is None or not tail.endswith(_WHOLE_FILE_ENDINGS):
                size = _load(folder / name).size
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            raise UnreadableError(f"its frame {name} cannot be decoded") from None
        checksum = zlib.crc32(tail, checksum)
    assert size is not None
    return FrameFolder(folder, tuple(names), size, f"{checksum:08x}")


def _tail(path: Path) -> bytes:
    """The file's length and last bytes."""
    with path.open("rb", buffering=0) as file:
        length = file.seek(0, os.SEEK_END)
        file.seek(max(0, length - _TAIL_BYTES))
        return length.to_bytes(8) + file.read()


def _load(path: Path) -> Image.Image:
    with Image.open(path) as image:
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB")
        return image.convert("RGB")
