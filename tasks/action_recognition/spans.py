"""Parts of longer videos, and the frames that they cover."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sweeper.data.media.source import UnreadableError


@dataclass(frozen=True)
class Span:
    """Part of a longer video. The start is included and the end is not."""

    start: float
    end: float | None
    in_seconds: bool

    def __str__(self) -> str:
        end = "end" if self.end is None else f"{self.end:.10g}"
        return f"[{self.start:.10g}:{end}{'s' if self.in_seconds else ''}]"


def frame_range(
    span: Span | None, frames: int, times_s: NDArray[np.float64] | None
) -> tuple[int, int]:
    """A span's first frame and the one after its last. `times_s` is the video's clock."""
    if span is None:
        return 0, frames
    if not span.in_seconds:
        length, slack, unit = float(frames), 5.0, " frames"
        first, end = int(span.start), frames if span.end is None else int(span.end)
    elif times_s is None:
        raise UnreadableError("a folder of frames has no clock; give `start_frame` and `end_frame`")
    else:
        length, slack, unit = float(times_s[-1]), 1.0, " seconds"
        edges = [span.start, np.inf if span.end is None else span.end]
        first, end = (int(at) for at in np.searchsorted(times_s, np.array(edges) - 1e-4))
    # Rounded ends overshoot a little. Much more means a wrong unit or a cut-off file.
    if first >= frames or (span.end or 0) > length + slack:
        raise UnreadableError(f"the video has only {length:g}{unit}")
    if first >= end:
        raise UnreadableError("no frame falls in this span")
    return first, min(end, frames)
