"""The knob `cache_frames`: of a long clip, only so many frames are ever sampled and cached."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sweeper.config.knobs import KnobValues
from sweeper.data.media.source import Pixels, Size, Source, Stopwatch


@dataclass(frozen=True)
class KeptFrames(Source):
    """Evenly spaced frames out of `span` of another source's, as a source of their own."""

    whole: Source
    span: range

    @property
    def decodes_once(self) -> bool:
        return self.whole.decodes_once

    def stream(self, indices: Sequence[int], size: Size, reading: Stopwatch) -> Iterator[Pixels]:
        return self.whole.stream(self._in_whole(indices), size, reading)

    def streams(
        self, indices: Sequence[int], sizes: Sequence[Size], reading: Stopwatch
    ) -> Iterator[list[Pixels]]:
        return self.whole.streams(self._in_whole(indices), sizes, reading)

    def files(self, indices: Sequence[int]) -> list[Path]:
        return self.whole.files(self._in_whole(indices))

    def consecutive(self, length: int, rng: np.random.Generator | None) -> list[int]:
        """A run of these frames, already `sample_rate` apart. It wraps only if it must."""
        spare = max(0, self.frames - length)
        start = spare // 2 if rng is None else int(rng.integers(spare + 1))
        return [(start + step) % self.frames for step in range(length)]

    def _in_whole(self, indices: Sequence[int]) -> list[int]:
        return [self.span[(2 * it + 1) * len(self.span) // (2 * self.frames)] for it in indices]


def kept_frames(source: Source, knobs: KnobValues) -> tuple[Source, str]:
    """The frames to sample from, never fewer than one sample needs, and their name in the cache.

    Consecutive frames must keep their step, so those come from the middle, `sample_rate` apart.
    """
    if not knobs["cache_frames"]:
        return source, ""
    count = max(int(knobs["cache_frames"]), int(knobs["rgb_seq_length"]))
    name, span = f"{count} frames", range(source.frames)
    if knobs["sample_strategy"] == "consecutive":
        span = span[:: int(knobs["sample_rate"])]
        name, span = (
            f"middle {name} {span.step} apart",
            span[max(0, len(span) - count) // 2 :][:count],
        )
    if source.frames <= count:
        return source, name
    facts = source.size, source.file_bytes, source.checksum, f"{source.stamp} {name}"
    return KeptFrames(source.path, min(count, len(span)), *facts, source, span), name
