"""Generated clips whose class shows only in motion.

Each is a random texture that wraps around, starting at a random place, so one frame says
nothing. Drifts can be told from a few frames; the two shakes only from many.
"""

from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeper.data.media.source import Pixels

_SIZE = 64
_FRAMES = 32
_VIDEOS = {"train": 40, "val": 20}  # of each class
_CLASSES = ("drift_down", "drift_sideways", "drift_up", "shake_quickly", "shake_slowly")


def write_demo_clips(folder: Path) -> None:
    """Writes the demo data: videos in class folders, for training and for validation."""
    rng = np.random.default_rng(0)
    for split, count in _VIDEOS.items():
        for label in _CLASSES:
            (folder / split / label).mkdir(parents=True)
            for number in range(count):
                path = folder / split / label / f"{number:03d}.mp4"
                write_video(path, _moving_texture(_motion_of(label, rng), rng))


def write_video(path: Path, frames: Pixels) -> None:
    """Encodes uint8 [frames, height, width, 3] as MPEG-4."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=25, options={"qmax": "3", "threads": "1"})
        stream.height, stream.width = frames.shape[1:3]
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def _motion_of(label: str, rng: np.random.Generator) -> NDArray[np.int64]:
    """How far the texture has moved down and right at each frame. A flip keeps the class."""
    time = np.arange(_FRAMES, dtype=np.float64)
    if label.startswith("shake"):
        period = rng.uniform(7, 9) if label == "shake_quickly" else rng.uniform(18, 24)
        along = rng.uniform(3, 5) * np.sin(2 * np.pi * (time / period + rng.random()))
    else:
        direction = {"drift_down": 1, "drift_up": -1}.get(label) or int(rng.choice([-1, 1]))
        along = direction * rng.uniform(0.6, 1.2) * time
    axes = [0 * along, along] if label.endswith("sideways") else [along, 0 * along]
    return np.asarray(np.rint(np.stack(axes, axis=1)), dtype=np.int64)


def _moving_texture(offsets: NDArray[np.int64], rng: np.random.Generator) -> Pixels:
    blobs = np.tile(rng.integers(256, size=(5, 5, 3), dtype=np.uint8), (3, 3, 1))
    tiled = Image.fromarray(blobs).resize((3 * _SIZE, 3 * _SIZE), Image.Resampling.BICUBIC)
    texture = np.asarray(tiled)[_SIZE : 2 * _SIZE, _SIZE : 2 * _SIZE]
    start = rng.integers(_SIZE, size=2)
    return np.stack([np.roll(texture, tuple(start + offset), axis=(0, 1)) for offset in offsets])
