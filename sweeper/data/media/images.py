"""Decoding one image file, no larger than it is needed."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from sweeper.data.kept_index import KeptIndex
from sweeper.data.media.source import Size

IMAGE_SUFFIXES = frozenset(
    ".bmp .gif .jfif .jpe .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
MAX_PIXELS = 80_000_000  # just under what Pillow warns of
ORIENTATION_TAG = 0x0112
WHOLE_FILE_ENDINGS = (b"IEND\xaeB`\x82", b"\xff\xd9")  # PNG, JPEG
# By EXIF orientation. From 5 on they swap width and height.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DECODING_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
_DEPTH_SAMPLE = 64
_FILTERED_FACTOR = 2.0  # of a reduction; the rest is by averaging whole blocks, which is quicker


def is_image(name: str) -> bool:
    """Whether a file name is that of an image that is not hidden."""
    return not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES


def is_deep(mode: str) -> bool:
    """Whether a Pillow mode is grey of more than 8 bits, which `convert` would clip."""
    return mode.startswith(("I", "F"))


def white_level(deep_files: Sequence[Path], kept: KeptIndex) -> int:
    """Estimate white from a sample: a 12-bit camera's 16-bit files would look almost black."""
    brightest = 0.0
    for path in deep_files[:: 1 + len(deep_files) // _DEPTH_SAMPLE]:
        with suppress(*DECODING_ERRORS):
            level = kept.recall("brightest", path, [path.stat()], partial(_brightest, path))
            brightest = max(brightest, level)
    return 1 if brightest <= 1 else (1 << max(8, math.ceil(math.log2(brightest + 1)))) - 1


def _brightest(path: Path) -> float:
    with Image.open(path) as image:
        return float(np.nan_to_num(np.asarray(image), posinf=0).max())


def orientation_of(image: Image.Image) -> int:
    """Read the EXIF orientation from the header; 1 for a TIFF, which Pillow turns by itself."""
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    try:
        found = image.getexif().get(ORIENTATION_TAG)
    except Exception:  # damaged EXIF fails in many ways, and viewers then show the picture as is
        return 1
    return int(found) if isinstance(found, int) and found in _TURNS else 1


def turned_size(size: Size, orientation: int) -> Size:
    """The size after an EXIF orientation is applied or undone."""
    return (size[1], size[0]) if orientation >= 5 else size


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """Apply an EXIF orientation."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def decode_image(
    content: bytes, size: Size | None = None, orientation: int = 1, white: float = 2**16 - 1
) -> Image.Image:
    """Decode to upright RGB, stretched to `size`. A JPEG is decoded at a half to an eighth if that
    is enough. `white` is for grey of more than 8 bits."""
    return decode_images(content, [size], orientation, white)[0]


def decode_images(
    content: bytes, sizes: Sequence[Size | None], orientation: int, white: float
) -> list[Image.Image]:
    """`decode_image` at each size. Sizes that need the same reduction share one decoding."""
    decoded, images = dict[Size, Image.Image](), []
    for upright in sizes:
        size = upright and turned_size(upright, orientation)
        with Image.open(io.BytesIO(content)) as opened:
            drafted = opened.draft("RGB", size) if size else None
            if (reduced := opened.size) not in decoded:
                opened.load()
                decoded[reduced] = _as_rgb(opened, white)
        image = decoded[reduced]
        if size is not None:
            box = drafted[1] if drafted else None  # a reduced size is rounded up
            image = image.resize(size, Image.Resampling.BILINEAR, box, _FILTERED_FACTOR)
        images.append(turned(image, orientation))
    return images


def _as_rgb(image: Image.Image, white: float) -> Image.Image:
    if is_deep(image.mode):
        levels = np.nan_to_num(np.asarray(image, np.float32)) * (255.999 / white)
        image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    if image.mode != "RGB":
        image.info.pop("transparency", None)  # or Pillow warns that it is lost
        image = image.convert("RGB")
    return image
