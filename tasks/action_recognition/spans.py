"""Parts of longer videos, and the frames that they cover."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.media.source import UnreadableError

SPAN_OPTIONS = (
    DataOption("spans", "What counts where a list gives both", choices=("frames", "seconds")),
    DataOption("list_fps", "The frame rate that a list's frame numbers count at"),
    DataOption("folder_fps", "The frame rate that folders of frames were extracted at"),
)
_SLACK_FRAMES = 2  # lists count from 0 or 1, and include their ends or not
_SAME_RATE = 0.005  # 29.97 is taken for 30
_CUT_SLACK_S = 5  # a cut without re-encoding starts at the keyframe before


class Times(NamedTuple):
    """The seconds that a list gives beside a span's frame numbers."""

    start_s: float
    end_s: float | None
    precision_s: float  # of the last digit that is written


@dataclass(frozen=True)
class Span:
    """Part of a longer video. The start is included and the end is not."""

    start: float
    end: float | None
    in_seconds: bool
    times: Times | None = None
    fps: float | None = None  # that the frame numbers count at, if not the video's own
    most_fps: float = math.inf  # they count a slower video's own frames
    may_be_cut: bool = False  # the file may hold this span alone

    def __str__(self) -> str:
        end = "end" if self.end is None else f"{self.end:.10g}"
        return f"[{self.start:.10g}:{end}{'s' if self.in_seconds else ''}]"


class Timeline:
    """One video's frames and clock, for finding the frames of its `spans`."""

    def __init__(
        self,
        spans: Iterable[Span | None],
        frames: int,
        times_s: NDArray[np.float64] | None,
        options: DataOptions,
    ) -> None:
        """`times_s` is None for a folder of frames."""
        if times_s is None and (folder_fps := _rate(options, "folder_fps")):
            times_s = np.arange(frames, dtype=np.float64) / folder_fps
        self._frames, self._times_s = frames, times_s
        self._unit, self._list_fps = options.text("spans"), _rate(options, "list_fps")
        self._fps = (frames - 1) / times_s[-1] if times_s is not None and times_s[-1] else None
        self._other_fps = self._rate_of_copy([it for it in spans if it and it.times])

    def frame_range(self, span: Span | None) -> tuple[int, int]:
        """A span's first frame and the one after its last."""
        if span is None or (span.may_be_cut and self._holds_only(span)):
            return 0, self._frames
        if span.in_seconds:
            return self._by_time(span.start, span.end)
        if span.times and self._goes_by_time(span, span.times):
            return self._by_time(span.times.start_s, span.times.end_s)
        fps = self._list_fps or span.fps or min(span.most_fps, self._fps or math.inf)
        if self._fps and not math.isclose(fps, self._fps, rel_tol=_SAME_RATE):
            return self._by_time(span.start / fps, span.end and span.end / fps)
        end = self._frames if span.end is None else int(span.end)
        # Rounded ends overshoot a little. Much more means a wrong unit or a cut-off file.
        if span.start >= self._frames or end > self._frames + 5:
            raise UnreadableError(f"the video has only {self._frames} frames")
        return int(span.start), min(end, self._frames)

    def _by_time(self, start_s: float, end_s: float | None) -> tuple[int, int]:
        if self._times_s is None:
            raise UnreadableError(
                "a folder of frames has no clock; give `start_frame` and `end_frame`, "
                "or --data-option folder_fps=RATE"
            )
        edges = np.array([start_s, np.inf if end_s is None else end_s])
        first, end = (int(at) for at in np.searchsorted(self._times_s, edges - 1e-4))
        if first >= self._frames or self._is_beyond(end_s):
            raise UnreadableError(f"the video has only {self._times_s[-1]:g} seconds")
        if first >= end:
            raise UnreadableError("no frame falls in this span")
        return first, end

    def _is_beyond(self, time_s: float | None) -> bool:
        return self._times_s is not None and (time_s or 0) > self._times_s[-1] + 1

    def _holds_only(self, span: Span) -> bool:
        if self._times_s is None or span.end is None:
            return True
        # Of an early span, a file that reaches its end is the whole video.
        longest_s = span.end - span.start + min(_CUT_SLACK_S, span.start / 2)
        return bool(self._times_s[-1] <= longest_s)

    def _goes_by_time(self, span: Span, times: Times) -> bool:
        if self._unit or self._list_fps:
            return self._unit == "seconds"
        if self._times_s is None:
            return False
        if self._other_fps and _fits_rate(span, self._other_fps):
            return True
        if not self._other_fps and (self._fits_clock(span) or self._is_beyond(times.end_s)):
            return False  # times beyond the end are of the recording that this was cut from
        raise UnreadableError(
            f"its frame numbers and its times (from {times.start_s:g} s) are of different "
            "footage; choose with --data-option spans=frames or spans=seconds"
        )

    def _rate_of_copy(self, spans: list[Span]) -> float | None:
        """The rate that frame numbers count at, if they are of a faster or slower copy."""
        ends = sorted(edge for span in spans for edge in _edges(span)[-1:] if all(edge))
        if self._times_s is None or not ends:
            return None
        # Rounding matters least in the latest spans, and a median outvotes a mistyped one.
        fps = statistics.median_low(frame / time_s for frame, time_s in ends[-5:])
        fitting = sum(_fits_rate(span, fps) for span in spans)
        return fps if fitting > sum(map(self._fits_clock, spans)) else None

    def _fits_clock(self, span: Span) -> bool:
        assert self._times_s is not None and span.times
        frame_s = 1 / (self._fps or 1)
        for frame, time_s in _edges(span):
            at = min(int(frame), self._frames - 1)
            shown_s = self._times_s[at] + (frame - at) * frame_s
            if abs(shown_s - time_s) > span.times.precision_s + _SLACK_FRAMES * frame_s:
                return False
        return True


def _edges(span: Span) -> list[tuple[float, float]]:
    """The frame number and the time of each end that has both."""
    assert span.times
    edges = [(span.start, span.times.start_s), (span.end, span.times.end_s)]
    return [(frame, time_s) for frame, time_s in edges if frame is not None and time_s is not None]


def _fits_rate(span: Span, fps: float) -> bool:
    assert span.times
    slack = 2 * (span.times.precision_s * fps + _SLACK_FRAMES)  # `fps` is as rough as the span
    return all(abs(frame - time_s * fps) <= slack for frame, time_s in _edges(span))


def _rate(options: DataOptions, name: str) -> float | None:
    if (text := options.text(name)) is None:
        return None
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise BadInputError(f"`{name}` must be frames a second, such as 30, not {text!r}.")
    return float(text)
