"""Which frames of a video make a clip, with the meanings that NVIDIA TAO gives these names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.cache.reader import PixelReader, Window
from sweeper.data.index import DataIndex, Split
from sweeper.data.media.geometry import CROP_HEADROOM
from sweeper.data.media.source import MediaSpec
from sweeper.training.vision.colour import draw_colour_jitter

from .reading import Clip


def frame_indices(
    frames: int, length: int, strategy: str, rate: int, rng: np.random.Generator | None
) -> list[int]:
    """`length` of a video's `frames`: random ones given `rng`, else those for validation."""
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
        interval = frames // length
        indices = steps * interval + rng.integers(interval, size=length)
    return [int(index) for index in indices]


def media_of(clip: Clip, knobs: KnobValues) -> MediaSpec:
    side = round(int(knobs["input_size"]) * CROP_HEADROOM)
    return MediaSpec(clip.source, (side, side))


class ClipSamples:
    """Clips as uint8 [T, H, W, 3] with their class numbers; one crop, flip and tint a clip."""

    def __init__(
        self, data: DataIndex[Clip], knobs: KnobValues, split: Split, reader: PixelReader
    ) -> None:
        self._clips: Sequence[Clip] = data.items(split)
        self._class_numbers = {label: number for number, label in enumerate(data.classes)}
        self._knobs, self._reader = knobs, reader
        self._is_training = split == "train"

    def __len__(self) -> int:
        return len(self._clips) * (int(self._knobs["clips_per_video"]) if self._is_training else 1)

    def load(self, index: int, rng: np.random.Generator) -> tuple[Any, int]:
        clip, knobs = self._clips[index % len(self._clips)], self._knobs
        indices = frame_indices(
            clip.source.frames,
            int(knobs["rgb_seq_length"]),
            str(knobs["sample_strategy"]),
            int(knobs["sample_rate"]),
            rng if self._is_training else None,
        )
        media, size = media_of(clip, knobs), int(knobs["input_size"])
        margin = media.size[0] - size
        top, left = rng.integers(margin + 1, size=2) if self._is_training else (margin // 2,) * 2
        is_mirrored = self._is_training and rng.random() < float(knobs["horizontal_flip_prob"])
        pixels = self._reader.read(media, indices, Window(top, left, size, size, is_mirrored))
        if self._is_training and (jitter := float(knobs["color_jitter"])):
            change = draw_colour_jitter(rng, jitter)
            return (pixels, change), self._class_numbers[clip.label]
        return pixels, self._class_numbers[clip.label]
