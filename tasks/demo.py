"""What the tasks run without `--data`: a small sweep, and generated pictures of shapes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import numpy as np
from PIL import Image, ImageDraw

from sweeper.config.knobs import KnobValues

_CLASSES = ("disc", "frame", "triangle")
# Each class leans to a hue, so that small models learn it within seconds, but the hues overlap.
_TINTS = ((190, 110, 110), (110, 190, 110), (110, 110, 190))
_TINT_SPREAD = 65


def small_sweep(baseline: KnobValues, **choices: list[int] | list[str]) -> Mapping[str, object]:
    """A task's `demo_sweep`: a few epochs, over these choices and a range of learning rates."""
    knobs = {**choices, "lr": {"low": 3e-3, "high": 2e-2, "log": True}}
    return MappingProxyType({"epochs": 6, "baseline": baseline | {"workers": 0}, "knobs": knobs})


def write_demo_images(folder: Path) -> None:
    """Writes pictures of one shape each, in class folders."""
    for split, stem, scene in _scenes({"train": 300, "val": 120}, (128, 128), 1, (40, 90)):
        scene.picture.save(_made(folder / split / scene.boxes[0][0]) / f"{stem}.jpg")


def write_demo_boxes(folder: Path) -> None:
    """Writes pictures of several shapes, labelled in YOLO's format."""
    (folder / "classes.txt").write_text("\n".join(_CLASSES))
    for split, stem, scene in _scenes({"train": 200, "val": 60}, (256, 192), 6, (28, 84)):
        lines = []
        for name, (left, top, right, bottom) in scene.boxes:
            box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            shares = np.divide(box, scene.picture.size * 2)
            lines.append(f"{_CLASSES.index(name)} {' '.join(f'{it:.5f}' for it in shares)}\n")
        scene.picture.save(_made(folder / "images" / split) / f"{stem}.jpg")
        (_made(folder / "labels" / split) / f"{stem}.txt").write_text("".join(lines))


def write_demo_masks(folder: Path) -> None:
    """Writes pictures of several shapes, with masks of class numbers."""
    (folder / "classes.txt").write_text("\n".join(("ground", *_CLASSES)))
    for split, stem, scene in _scenes({"train": 200, "val": 40}, (192, 192), 5, (36, 96)):
        scene.picture.save(_made(folder / split / "images") / f"{stem}.jpg")
        scene.mask.save(_made(folder / split / "masks") / f"{stem}.png")


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@dataclass(frozen=True)
class _Scene:
    """Shapes on a blotchy ground, with their labels."""

    picture: Image.Image
    mask: Image.Image  # 0 is the ground, and the classes follow
    boxes: list[tuple[str, tuple[int, int, int, int]]]


def _scenes(
    counts: dict[str, int], size: tuple[int, int], most_shapes: int, sides: tuple[int, int]
) -> Iterator[tuple[str, str, _Scene]]:
    """Each scene with its split and file stem. `sides` is the range of a shape's size."""
    rng = np.random.default_rng(0)
    for split, count in counts.items():
        for number in range(count):
            shapes = int(rng.integers(most_shapes)) + 1
            yield split, f"{split}{number:03d}", _scene(rng, size, shapes, sides)


def _scene(
    rng: np.random.Generator, size: tuple[int, int], shapes: int, sides: tuple[int, int]
) -> _Scene:
    blotches = rng.integers(100, size=(6, 8, 3), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)
    scene = _Scene(picture, Image.new("L", size), [])
    for _ in range(shapes):
        width, height = (int(it) for it in rng.integers(*sides, size=2))
        left, top = int(rng.integers(size[0] - width)), int(rng.integers(size[1] - height))
        box = left, top, left + width, top + height
        if scene.mask.crop(box).getbbox():
            continue
        kind = int(rng.integers(len(_CLASSES)))
        colour = tuple((_TINTS[kind] + rng.integers(-_TINT_SPREAD, _TINT_SPREAD, size=3)).tolist())
        _draw(picture, _CLASSES[kind], box, colour)
        _draw(scene.mask, _CLASSES[kind], box, kind + 1)
        scene.boxes.append((_CLASSES[kind], box))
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
