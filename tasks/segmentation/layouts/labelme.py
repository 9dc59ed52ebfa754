"""LabelMe: a JSON file an image, with polygons, rectangles, circles and painted masks."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.finder import pair_labels
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.images import DECODING_ERRORS, MAX_PIXELS
from sweeper.data.media.source import Size

from ...annotations import labelme
from ...annotations.labels import (
    Annotations,
    Corners,
    Labels,
    LabelSource,
    Outline,
    around,
    mentions,
)
from ..listing import Listing, matched, own_label_files, photographs, sample_of

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_CIRCLE_POINTS = 64


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = own_label_files(folder, ".json")
    return files if any(mentions(it.path, '"shapes"') for it in sample_of(files)) else None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    images = photographs(folder)
    paired = pair_labels(matched(files, images), "label file", notes)
    entries = {name: LabelSource(file) for name, file in paired.items()}
    return Listing(images, outlines=Annotations("labelme", entries, _shapes), is_stacked=True)


def _shapes(path: Path) -> Labels:
    size, shapes = labelme.read_shapes(path)
    labels = Labels(size)
    for count, shape in enumerate(shapes, start=1):
        if (kind := shape.get("shape_type")) in _WITHOUT_AREA:
            continue
        points = labelme.points_of(shape, where := f"{path.name}, shape {count}")
        left, top, right, bottom = box = around(points)
        outline: Outline = [points]
        if kind == "rectangle":
            outline = [[left, top, right, top, right, bottom, left, bottom]]
        elif kind == "circle" and len(points) == 4:
            turns = np.linspace(0, math.tau, _CIRCLE_POINTS, endpoint=False)
            rim = math.dist(points[:2], points[2:]) * np.stack([np.cos(turns), np.sin(turns)], 1)
            outline = [(rim + points[:2]).ravel().tolist()]
        elif kind == "mask":
            outline = _runs(shape, box, labels.size, where)
        labels.add(str(shape["label"]).strip(), box, outline=outline)
    return labels


def _runs(shape: dict[str, Any], box: Corners, frame: Size | None, where: str) -> Outline:
    """A painted mask is a PNG of its box, which includes its last row and column."""
    from faster_coco_eval import mask

    left, top, right, bottom = map(int, box)
    size = right - left + 1, bottom - top + 1
    if frame is None or max(math.prod(frame), math.prod(size)) > MAX_PIXELS:
        raise BadInputError(f"{where}: a mask needs the true `imageWidth` and `imageHeight`.")
    whole = Image.new("L", frame)
    try:
        with Image.open(io.BytesIO(base64.b64decode(str(shape.get("mask"))))) as part:
            whole.paste(part.convert("L").resize(size, Image.Resampling.NEAREST), (left, top))
    except DECODING_ERRORS:
        raise BadInputError(f"{where}: its `mask` is not an image.") from None
    inside = np.asfortranarray(np.asarray(whole) > 0, np.uint8)
    return {"counts": mask.encode(inside)["counts"].decode()}


LAYOUT = Layout(
    "labelme", "LabelMe polygons", "a JSON file with `shapes` for each image", _find, _read, rank=1
)
