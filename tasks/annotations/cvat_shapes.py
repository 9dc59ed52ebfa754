"""The geometry of CVAT's shapes: their outlines, and their place in a resized image."""

import math
import re
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.data.media.source import Size

from .labels import Labels, Resize, around, number, scaled

AREAS = ("box", "polygon", "ellipse", "mask")
_ELLIPSE_POINTS = 180
_MOST_PIXELS = 2**28
_COORDINATE = re.compile(r"([xy])[tb][lr][12]?|[cr]([xy])")  # of boxes, cuboids and ellipses
_MASK_PLACE = ("left", "top", "width", "height")


def add_shape(labels: Labels, name: str, shape: Element, where: str, with_outline: bool) -> None:
    """Adds the upright box around one of the `AREAS`."""
    if shape.tag == "mask":
        left, top, width, height = _numbers(shape, _MASK_PLACE, where)
        runs = _coco_runs(shape, labels.size, where) if with_outline else None
        labels.add(name, (left, top, left + width, top + height), outline=runs)
    else:
        points = _outline(shape, where)
        labels.add(name, around(points), outline=[points] if with_outline else None)


def _numbers(shape: Element, names: tuple[str, ...], where: str) -> list[float]:
    return [number(shape.get(name, ""), f"{where}, {name}") for name in names]


def _points(shape: Element, where: str) -> list[float]:
    pairs = [pair.split(",") for pair in shape.get("points", "").strip("; ").split(";")]
    if any(len(pair) != 2 for pair in pairs):
        raise BadInputError(f"{where}: the points of a <{shape.tag}> must be as in 1,2;3,4.")
    return [number(value, where) for pair in pairs for value in pair]


def _outline(shape: Element, where: str) -> list[float]:
    """Boxes and ellipses are turned clockwise about their centre, in degrees."""
    if shape.tag == "polygon":
        return _points(shape, where)
    turn = math.radians(number(shape.get("rotation") or 0, where))
    if shape.tag == "box":
        left, top, right, bottom = _numbers(shape, ("xtl", "ytl", "xbr", "ybr"), where)
        if not turn:
            return [left, top, right, top, right, bottom, left, bottom]
        x, y = (left + right) / 2, (top + bottom) / 2
        corners = (left, top), (right, top), (right, bottom), (left, bottom)
        offsets = [(across - x, down - y) for across, down in corners]
    else:
        x, y, wide, tall = _numbers(shape, ("cx", "cy", "rx", "ry"), where)
        angles = (math.tau * at / _ELLIPSE_POINTS for at in range(_ELLIPSE_POINTS))
        offsets = [(wide * math.cos(it), tall * math.sin(it)) for it in angles]
    cos, sin = math.cos(turn), math.sin(turn)
    turned = ((x + dx * cos - dy * sin, y + dx * sin + dy * cos) for dx, dy in offsets)
    return [value for point in turned for value in point]


def _mask_pixels(shape: Element, where: str) -> NDArray[np.uint8]:
    """A mask within its own box. Its runs go row by row, and start with the background."""
    width, height = map(int, _numbers(shape, _MASK_PLACE[2:], where))
    runs = [int(number(it, where)) for it in shape.get("rle", "").split(",")]
    if min(*runs, width - 1, height - 1) < 0 or not sum(runs) == width * height <= _MOST_PIXELS:
        raise BadInputError(f"{where}: the runs of a <mask> do not fill its width and height.")
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(height, width)


def _runs(pixels: NDArray[np.uint8]) -> list[int]:
    changes = np.flatnonzero(np.diff(pixels.ravel(), prepend=np.uint8(0)))
    return [int(it) for it in np.diff([0, *changes, pixels.size])]


def _coco_runs(shape: Element, size: Size | None, where: str) -> dict[str, Any]:
    """A mask as COCO encodes it: over the whole image, column by column."""
    if size is None or math.prod(size) > _MOST_PIXELS:
        raise BadInputError(f"{where}: a <mask> needs its image's true width and height.")
    left, top = map(int, _numbers(shape, _MASK_PLACE[:2], where))
    whole = Image.new("L", size)
    whole.paste(Image.fromarray(_mask_pixels(shape, where)), (left, top))
    return {"size": [size[1], size[0]], "counts": _runs(np.asarray(whole).T)}


def resize_shape(shape: Element, resize: Resize, where: str) -> None:
    """Moves a shape of any kind to the resized image."""
    if shape.tag == "mask":
        _resize_mask(shape, resize, where)
    if shape.get("points"):
        points = scaled(_points(shape, where), resize)
        pairs = zip(points[::2], points[1::2], strict=True)
        shape.set("points", ";".join(f"{x},{y}" for x, y in pairs))
    for name, value in shape.items():
        if found := _COORDINATE.fullmatch(name):
            axis = "xy".index(found[1] or found[2])
            shape.set(name, str(scaled([number(value, where)] * 2, resize)[axis]))


def _resize_mask(shape: Element, resize: Resize, where: str) -> None:
    pixels = Image.fromarray(_mask_pixels(shape, where))
    x, y = _numbers(shape, _MASK_PLACE[:2], where)
    left, top, right, bottom = scaled([x, y, x + pixels.width, y + pixels.height], resize)
    left, top = min(round(left), resize[1][0] - 1), min(round(top), resize[1][1] - 1)
    size = max(1, round(right) - left), max(1, round(bottom) - top)
    runs = _runs(np.asarray(pixels.resize(size, Image.Resampling.NEAREST)))
    shape.attrib |= dict(zip(_MASK_PLACE, map(str, (left, top, *size)), strict=True))
    shape.set("rle", ", ".join(map(str, runs)))
