"""Decoding one image file, no larger than it is needed."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from sweeper.data.source import Size

IMAGE_SUFFIXES = frozenset((".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"))
DECODING_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
_FILTERED_FACTOR = 2.0  # of a reduction; the rest is by averaging whole blocks, which is quicker


def is_image(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES


def decode_image(content: bytes, size: Size | None = None) -> Image.Image:
    """As RGB, stretched to `size`. A JPEG is decoded at a half to an eighth if that will do."""
    with Image.open(io.BytesIO(content)) as opened:
        drafted = opened.draft("RGB", size) if size else None
        opened.load()
        image: Image.Image = opened
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if size is None:
        return image
    box = drafted[1] if drafted else None  # a reduced size is rounded up
    return image.resize(size, Image.Resampling.BILINEAR, box, _FILTERED_FACTOR)
