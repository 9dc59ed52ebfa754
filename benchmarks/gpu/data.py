"""Generated files of the sizes that people train on, for each task."""

import numpy as np
from PIL import Image

from sweeper.training.registry import load_task
from tests.support.frame_sets import write_frame_set

_ENLARGEMENT = 3  # of the demo's pictures, to 768×576 and 576²


def write_data(task_name, folder, is_toy):
    folder.mkdir(parents=True, exist_ok=True)
    if task_name == "image_classification":
        return write_photos(folder, 48 if is_toy else 512, (64, 48) if is_toy else (500, 375))
    if task_name == "action_recognition":
        size, videos, frames = ((64, 48), 8, 4) if is_toy else ((320, 240), 64, 32)
        return write_frame_set(folder, size, train=videos, val=8, frames=frames, suffix=".jpg")
    load_task(task_name).write_demo_data(folder)
    if not is_toy:
        _enlarge(folder)
    return folder


def write_photos(folder, train, size):
    """JPEGs of textures in class folders. Each class leans to a colour, so it can be learnt."""
    rng = np.random.default_rng(0)
    noise = rng.integers(12, size=(*size[::-1], 3), dtype=np.uint8)
    for split, count in (("train", train), ("val", train // 4)):
        for number in range(count):
            blobs = rng.integers(200, size=(9, 12, 3), dtype=np.uint8)
            blobs[..., number % 3] += 12
            texture = np.asarray(Image.fromarray(blobs).resize(size, Image.Resampling.BILINEAR))
            (place := folder / split / ("red", "green", "blue")[number % 3]).mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(texture + noise).save(place / f"{split}{number}.jpg", quality=90)
    return folder


def _enlarge(folder):
    """Masks grow with their pictures, and YOLO's boxes are shares, which stay true."""
    for suffix, resampling in (("jpg", "BICUBIC"), ("png", "NEAREST")):
        for path in list(folder.rglob(f"*.{suffix}")):
            with Image.open(path) as image:
                size = [_ENLARGEMENT * side for side in image.size]
                larger = image.resize(size, Image.Resampling[resampling])
            larger.save(path)
