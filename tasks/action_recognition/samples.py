"""Loads clips from videos. The sampling knobs have the meanings that NVIDIA TAO gives them."""

from typing import Any

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import Window
from sweeper.data.media.geometry import CROP_HEADROOM
from sweeper.data.media.source import MediaSpec, Source

from ..samples import SplitSamples
from .kept_frames import KeptFrames, kept_frames
from .reading import Clip


def frame_indices(
    frames: int,
    length: int,
    strategy: str,
    rate: int,
    rng: np.random.Generator | None,
    skip_tail: bool = False,
) -> list[int]:
    """Chooses `length` of a video's `frames`: at random given `rng`, else as for validation.

    With `skip_tail`, training's parts are all of one length, so that the remainder is never seen.
    """
    steps = np.arange(length)
    if strategy == "consecutive":
        last_start = frames - length * rate + 1
        start = 0
        if last_start > 0:
            start = last_start // 2 if rng is None else int(rng.integers(last_start + 1))
        indices = (start + steps * rate) % frames
    elif rng is None:
        indices = (2 * steps + 1) * frames // (2 * length)
    elif frames < length:
        indices = np.sort(rng.integers(frames, size=length))
    else:
        covered = frames - frames % length if skip_tail else frames
        edges = np.arange(length + 1) * covered // length
        indices = rng.integers(edges[:-1], edges[1:])
    return [int(index) for index in indices]


def media_of(clip: Clip, knobs: KnobValues) -> MediaSpec:
    """The frames as they are decoded and cached: square, and a little larger than the crop."""
    side = round(int(knobs["input_size"]) * CROP_HEADROOM)
    source, variant = kept_frames(clip.source, knobs)
    return MediaSpec(source, (side, side), variant=variant)


class ClipSamples(SplitSamples[Clip]):
    """Clips as uint8 [T, H, W, 3] with their class numbers; one crop, flip and tint a clip."""

    def __len__(self) -> int:
        return len(self._items) * (int(self._knobs["clips_per_video"]) if self._is_training else 1)

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, int]:
        clip, knobs = self._items[index % len(self._items)], self._knobs
        media, size = media_of(clip, knobs), int(knobs["input_size"])
        indices = self._frames_of(media.source, rng if self._is_training else None)
        margin = media.size[0] - size
        top, left = rng.integers(margin + 1, size=2) if self._is_training else (margin // 2,) * 2
        is_mirrored = self._is_training and rng.random() < float(knobs["horizontal_flip_prob"])
        pixels = self._reader.read(media, indices, Window(top, left, size, size, is_mirrored))
        return self._with_colour_jitter(pixels, rng), self._class_numbers[clip.label]

    def _frames_of(self, source: Source, rng: np.random.Generator | None) -> list[int]:
        knobs = self._knobs
        length, strategy = int(knobs["rgb_seq_length"]), str(knobs["sample_strategy"])
        if strategy == "consecutive" and isinstance(source, KeptFrames):
            return source.consecutive(length, rng)
        rate, skip_tail = int(knobs["sample_rate"]), bool(knobs["skip_tail"])
        return frame_indices(source.frames, length, strategy, rate, rng, skip_tail)
