"""LabelMe: a JSON file an image, with shapes of any kind."""

import json
import math
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError
from sweeper.data.media.source import Size

from .labels import (
    Labels,
    Resize,
    around,
    number,
    read_json,
    records,
    scaled,
    stated_size,
)


def read_shapes(path: Path) -> tuple[Size | None, list[dict[str, Any]]]:
    """The image size that a file states, and its shapes."""
    content = read_json(path)
    if not isinstance(content, dict) or "shapes" not in content:
        raise BadInputError(f"{path.name} is not LabelMe's: it has no `shapes`.")
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    return size, records(content, "shapes", path)


def read(path: Path) -> Labels:
    """Reads the box around each shape; a point or a level line gives an empty one."""
    size, shapes = read_shapes(path)
    labels = Labels(size)
    for count, shape in enumerate(shapes, start=1):
        points = points_of(shape, f"{path.name}, shape {count}")
        if shape.get("shape_type") == "circle" and len(points) == 4:
            x, y, radius = *points[:2], math.dist(points[:2], points[2:])
            points = [x - radius, y - radius, x + radius, y + radius]
        labels.add(str(shape["label"]).strip(), around(points))
    return labels


def resized(path: Path, resize: Resize) -> bytes:
    """The file's content for the resized image, without any embedded copy of the image."""
    content = read_json(path)
    for shape in content["shapes"] or ():
        points = scaled(points_of(shape, path.name), resize)
        shape["points"] = list(zip(points[::2], points[1::2], strict=True))
    content |= {"imageWidth": resize[1][0], "imageHeight": resize[1][1], "imageData": None}
    return json.dumps(content, indent=2).encode()


def points_of(shape: dict[str, Any], where: str) -> list[float]:
    pairs = shape.get("points")
    is_sound = isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs)
    if not pairs or not is_sound or not shape.get("label"):
        raise BadInputError(f"{where} needs a `label`, and `points` in pairs.")
    return [number(it, where) for pair in pairs for it in pair]
