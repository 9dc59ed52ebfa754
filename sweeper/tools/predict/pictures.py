"""Drawing predictions, and saving pictures without replacing any file."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from sweeper.base.text import printable
from sweeper.data.cache.reader import PixelReader
from sweeper.data.layouts.tree import DRAWN_SUFFIX, MASK_SUFFIX
from sweeper.data.media.drawing import class_colour, draw_tag
from sweeper.data.media.source import MediaSpec, Source
from sweeper.training.inference.predictor import Detections, Mask, Prediction

_LONGER_SIDE = 480, 1920  # of a drawing: at least what fits its text, at most a screen's
_MASK_OPACITY = 0.5
_LONGEST_STEM_BYTES = 200


def drawn(
    source: Source, prediction: Prediction, classes: Sequence[str], least_score: float
) -> Image.Image:
    """The picture, or a video's middle frame, with its prediction on it."""
    scale = float(np.clip(max(source.size), *_LONGER_SIDE)) / max(source.size)
    size = max(1, round(source.size[0] * scale)), max(1, round(source.size[1] * scale))
    picture = Image.fromarray(PixelReader().read(MediaSpec(source, size), [source.frames // 2])[0])
    pen, text_size = ImageDraw.Draw(picture), max(12, max(size) // 60)

    def tag(left: float, top: float, number: int, score: float | None = None) -> None:
        text = printable(classes[number]) + ("" if score is None else f" {score:.2f}")
        draw_tag(pen, (left, max(0, top)), " ".join(text.split()), class_colour(number), text_size)

    if isinstance(prediction, Detections):
        for *corners, kind, score in prediction.rows[::-1].tolist():  # the surest on top
            if score >= least_score:
                box = [corner * scale for corner in corners]
                pen.rectangle(box, outline=class_colour(int(kind)), width=text_size // 6)
                tag(box[0], box[1] - text_size - 2, int(kind), score)
    elif isinstance(prediction, Mask):
        colours = mask_image(prediction).resize(size).convert("RGB")
        picture.paste(Image.blend(picture, colours, _MASK_OPACITY))
        for line, number in enumerate(np.unique(prediction.numbers).tolist()):
            tag(0, line * (text_size + 3), number)
    else:
        tag(0, 0, int(prediction.by_class.argmax()), float(prediction.by_class.max()))
    return picture


def mask_image(mask: Mask) -> Image.Image:
    """A palette image: its values are the class numbers, and a viewer shows them in colour."""
    image = Image.fromarray(mask.numbers)
    image.putpalette([level for number in range(256) for level in class_colour(number)])
    return image


class PictureFolder:
    """Where pictures go: a given folder, or a new `predictions`. It is made when first needed."""

    def __init__(self, given: Path | None) -> None:
        self._given = given
        self.path: Path | None = None

    def save(self, name: Path, picture: Image.Image, mask: Image.Image | None) -> list[Path]:
        """Write an input's picture, and its mask if it has one, under one free stem."""
        images = {DRAWN_SUFFIX: picture} | ({MASK_SUFFIX: mask} if mask else {})
        parent = self._made() / name.parent
        parent.mkdir(parents=True, exist_ok=True)
        stem = os.fsdecode(os.fsencode(name.stem)[:_LONGEST_STEM_BYTES])
        choices = ([parent / f"{it}{suffix}" for suffix in images] for it in _numbered(stem))
        paths = next(paths for paths in choices if not any(map(os.path.lexists, paths)))
        for path, image in zip(paths, images.values(), strict=True):
            with path.open("xb") as file:
                image.save(file, "PNG" if image is mask else "JPEG", quality=90)
        return paths

    def _made(self) -> Path:
        if self.path is None:
            unused = (Path(it) for it in _numbered("predictions") if not os.path.lexists(it))
            path = self._given or next(unused)
            path.mkdir(parents=True, exist_ok=True)
            self.path = path
        return self.path


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
