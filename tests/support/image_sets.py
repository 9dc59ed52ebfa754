"""Small data sets of images, written file by file as a test needs them."""

import json
import zlib

import numpy as np
from PIL import Image

from sweeper.config.data_options import parse_given_options
from sweeper.training.registry import load_task
from sweeper.workload.data import read_data

SIZE = 40, 20
BOX = 4, 2, 20, 10
SHARES = [0.1, 0.1, 0.5, 0.5]


def read(task, path, *options):
    task = load_task(task)
    return read_data(
        task, path, 0, lambda *_: None, parse_given_options(options, task.data_options)
    )


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def picture(path, size=SIZE, orientation=None):
    """Noise that no other path has."""
    rng, exif = np.random.default_rng(zlib.crc32(bytes(path))), Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    save(path, rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8), exif=exif)


def voc(*objects, size=SIZE):
    """Each is a name and corners, and perhaps more XML."""
    parts = []
    for name, box, *more in objects:
        edges = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        corners = "".join(f"<{tag}>{it}</{tag}>" for tag, it in edges)
        parts.append(
            f"<object><name>{name}</name>{''.join(more)}<bndbox>{corners}</bndbox></object>"
        )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{stated}{''.join(parts)}</annotation>"


def kitti(name, box=BOX):
    return f"{name} 0.00 0 0.00 {' '.join(map(str, box))} 0 0 0 0 0 0 0\n"


def coco(names, **more):
    """Cats and dogs in turn."""
    return {
        "images": [
            {"id": 3 * at, "file_name": name, "width": 40, "height": 20}
            for at, name in enumerate(names)
        ],
        "categories": [{"id": 1, "name": "cat"}, {"id": 7, "name": "dog"}],
        "annotations": [
            {"id": at, "image_id": 3 * at, "category_id": (1, 7)[at % 2], "bbox": [4, 2, 16, 8]}
            | more
            for at in range(len(names))
        ],
    }


def told(data):
    return "\n".join([*data.reading, *data.problems])
