"""Data sets of frame folders in TAO's layout, quick to make at any size."""

import numpy as np
from PIL import Image

from sweeper.data.cache.reader import PixelReader
from sweeper.data.media.source import MediaSpec

CLASSES = ("left", "right")


def write_frame_set(root, size, *, train, val, frames, suffix=".png"):
    """Every video links to the same frames: a drifting texture with a camera's noise.

    Only its first is its own, or it would be left out as a copy.
    """
    rng = np.random.default_rng(0)
    (originals := root / ".frames").mkdir(parents=True)
    blobs = Image.fromarray(rng.integers(256, size=(18, 32, 3), dtype=np.uint8))
    texture = np.asarray(blobs.resize(size, Image.Resampling.BICUBIC)) // 10 * 9
    noise = rng.integers(6, size=texture.shape, dtype=np.uint8)
    for number in range(frames):
        frame = Image.fromarray(np.roll(texture, 3 * number, axis=1) + noise)
        frame.save(originals / f"{number:06d}{suffix}", compress_level=1, quality=90)
    for split, count in (("train", train), ("val", val)):
        for number in range(count):
            folder = root / split / CLASSES[number % 2] / f"{split}{number}" / "rgb"
            folder.mkdir(parents=True)
            first, *others = sorted(originals.iterdir())
            own = np.roll(texture, rng.integers(size[::-1]), axis=(0, 1)) + noise
            Image.fromarray(own).save(folder / first.name, compress_level=1, quality=90)
            for original in others:
                (folder / original.name).hardlink_to(original)
    return root


def decoded(source, frames, size):
    return PixelReader().read(MediaSpec(source, size), list(frames))
