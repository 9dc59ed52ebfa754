"""Which frames of a video make a clip, with the meanings that NVIDIA TAO gives these names."""

from collections.abc import Sequence

import numpy as np

from sweeper.core.knobs import KnobValues
from sweeper.data.index import DataIndex, Split
from sweeper.data.video import Pixels

from .reading import Clip

_CROP_HEADROOM = 256 / 224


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


class ClipSamples:
    """Clips as uint8 [T, H, W, 3] with their class numbers; one crop and flip a clip."""

    def __init__(self, data: DataIndex[Clip], knobs: KnobValues, split: Split) -> None:
        self._clips: Sequence[Clip] = data.items(split)
        self._class_numbers = {label: number for number, label in enumerate(data.classes)}
        self._knobs = knobs
        self._is_training = split == "train"

    def __len__(self) -> int:
        return len(self._clips) * (int(self._knobs["clips_per_video"]) if self._is_training else 1)

    def load(self, index: int, rng: np.random.Generator) -> tuple[Pixels, int]:
        clip, knobs = self._clips[index % len(self._clips)], self._knobs
        indices = frame_indices(
            clip.frames,
            int(knobs["rgb_seq_length"]),
            str(knobs["sample_strategy"]),
            int(knobs["sample_rate"]),
            rng if self._is_training else None,
        )
        size = int(knobs["input_size"])
        margin = round(size * _CROP_HEADROOM) - size
        pixels = clip.source.decode([clip.first_frame + at for at in indices], size + margin)
        top, left = rng.integers(margin + 1, size=2) if self._is_training else (margin // 2,) * 2
        pixels = pixels[:, top : top + size, left : left + size]
        if self._is_training and rng.random() < float(knobs["horizontal_flip_prob"]):
            pixels = pixels[:, :, ::-1]
        return np.ascontiguousarray(pixels), self._class_numbers[clip.label]
