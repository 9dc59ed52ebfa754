"""Colour augmentation: drawn for each sample in the loader, applied by batch on the device."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sweeper.config.knobs import KnobValues

if TYPE_CHECKING:
    from torch import Tensor

# NTSC's YIQ: brightness, and a plane in which hue is the angle and saturation the radius.
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_TO_RGB = np.linalg.inv(_TO_YIQ)


def draw_colour_change(
    rng: np.random.Generator, hue: float, saturation: float, exposure: float
) -> NDArray[np.float32]:
    """Draw a 3×3 matrix on RGB. `hue` is the most in half turns; the others are largest factors."""
    angle = math.pi * rng.uniform(-hue, hue)
    radius, gain = (most ** rng.uniform(-1, 1) for most in (saturation, exposure))
    cos, sin = radius * math.cos(angle), radius * math.sin(angle)
    change = gain * np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    return np.asarray(_TO_RGB @ change @ _TO_YIQ, np.float32)


def change_colours(pixels: Tensor, changes: Tensor) -> Tensor:
    """Apply each sample's matrix to [batch, ..., 3] pixels from 0 to 255, giving floats."""
    changed = pixels.flatten(1, -2).float() @ changes.mT
    return changed.clamp_(0, 255).view(pixels.shape)


def draw_colour_jitter(rng: np.random.Generator, strength: float) -> NDArray[np.float32]:
    """Draw a sample's colour change for a value of the knob `color_jitter`."""
    return draw_colour_change(rng, strength / 4, 1 + strength, 1 + strength)


def jittered(inputs: Any, knobs: KnobValues) -> Any:
    """Return a batch's pixels. With `color_jitter`, apply the changes that `inputs` also hold."""
    return change_colours(*inputs) if knobs["color_jitter"] else inputs
