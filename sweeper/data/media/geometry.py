"""Input sizes, and the random crops and flips that apply alike to an image and its labels."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from sweeper.config.knobs import KnobValues
from sweeper.data.media.source import Pixels, Size

CROP_HEADROOM = 256 / 224
FILL_GREY = 114  # beyond an image's edge
SIZE_STEP = 32  # what a feature pyramid divides its input by


class Crop(NamedTuple):
    """A rectangle in pixels, which may reach beyond the image."""

    left: int
    top: int
    right: int
    bottom: int


def draw_crop(rng: np.random.Generator, size: Size, jitter: float) -> Crop:
    """Draw a random crop: each edge moves in or out by up to `jitter` of the image."""
    width, height = size
    moves = rng.uniform(-jitter, jitter, 4) * (width, height, width, height)
    return Crop(*(round(it) for it in (moves + np.array([0, 0, width, height])).tolist()))


def cropped(pixels: Pixels, crop: Crop, fill: int, is_mask: bool = False) -> Pixels:
    """Crop [height, width, channels] pixels and stretch the result back to their size."""
    height, width = pixels.shape[:2]
    if crop == (0, 0, width, height):
        return pixels
    image = Image.fromarray(pixels[:, :, 0] if is_mask else pixels)
    size = crop.right - crop.left, crop.bottom - crop.top
    part = Image.new(image.mode, size, (fill,) * pixels.shape[2])
    part.paste(image, (-crop.left, -crop.top))
    method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BILINEAR
    return np.asarray(part.resize((width, height), method)).reshape(pixels.shape)


def draw_flips(rng: np.random.Generator, knobs: KnobValues) -> list[bool]:
    """Draw whether to flip sideways and whether upside down, with the knobs' probabilities."""
    return [rng.random() < float(knobs[f"{it}_flip_prob"]) for it in ("horizontal", "vertical")]


def flipped(pixels: Pixels, sideways: bool, upside_down: bool) -> Pixels:
    """Apply the result of `draw_flips` to [height, width, channels] pixels."""
    pixels = pixels[::-1] if upside_down else pixels
    return np.take(pixels, range(pixels.shape[1] - 1, -1, -1), axis=1) if sideways else pixels


def nearest_step(side: float) -> int:
    """Round a side to a positive multiple of `SIZE_STEP`."""
    return max(1, round(side / SIZE_STEP)) * SIZE_STEP


def input_size(knobs: KnobValues) -> Size:
    """The model's input width and height, as the knobs give them."""
    return int(knobs["input_size"]), int(knobs["input_height"])
