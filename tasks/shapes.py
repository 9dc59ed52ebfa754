"""Generated pictures of shapes on a blotchy ground: the demo data of the image tasks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("disc", "frame", "triangle")
# Each class leans to a hue, so that small models learn it within seconds, but the hues overlap.
_TINTS = ((190, 110, 110), (110, 190, 110), (110, 110, 190))
_TINT_SPREAD = 65


@dataclass(frozen=True)
class Scene:
    picture: Image.Image
    mask: Image.Image  # 0 is the ground, and the classes follow
    boxes: list[tuple[str, tuple[int, int, int, int]]]


def scenes(
    counts: dict[str, int], size: tuple[int, int], shapes: int, sides: tuple[int, int]
) -> Iterator[tuple[str, str, Scene]]:
    """Split, stem and scene. Each has up to so many `shapes`, of `sides` from and to."""
    rng = np.random.default_rng(0)
    for split, count in counts.items():
        for number in range(count):
            yield (
                split,
                f"{split}{number:03d}",
                _scene(rng, size, int(rng.integers(shapes)) + 1, sides),
            )


def _scene(
    rng: np.random.Generator, size: tuple[int, int], shapes: int, sides: tuple[int, int]
) -> Scene:
    blotches = rng.integers(100, size=(6, 8, 3), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)
    scene = Scene(picture, Image.new("L", size), [])
    for _ in range(shapes):
        width, height = (int(it) for it in rng.integers(*sides, size=2))
        left, top = int(rng.integers(size[0] - width)), int(rng.integers(size[1] - height))
        box = left, top, left + width, top + height
        if scene.mask.crop(box).getbbox():
            continue
        kind = int(rng.integers(len(CLASSES)))
        colour = tuple((_TINTS[kind] + rng.integers(-_TINT_SPREAD, _TINT_SPREAD, size=3)).tolist())
        _draw(picture, CLASSES[kind], box, colour)
        _draw(scene.mask, CLASSES[kind], box, kind + 1)
        scene.boxes.append((CLASSES[kind], box))
    return scene


def _draw(
    image: Image.Image, shape: str, box: tuple[int, int, int, int], ink: int | tuple[int, ...]
) -> None:
    pen = ImageDraw.Draw(image)
    left, top, right, bottom = corners = box[0], box[1], box[2] - 1, box[3] - 1
    if shape == "disc":
        pen.ellipse(corners, ink)
    elif shape == "frame":
        pen.rectangle(corners, outline=ink, width=min(right - left, bottom - top) // 4)
    else:
        pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], ink)
