"""Detecting a memory leak in a series of measurements."""

import statistics
from collections.abc import Sequence
from itertools import pairwise, starmap

Point = tuple[float, int]  # a step or a time, and the bytes in use then

_PARTS, _FEWEST_POINTS = 5, 10
_LEAST_RISE_BYTES = 2 * 2**20  # from each part to the next
_LEAST_LATE_SHARE = 0.3  # of the usual rate


def growth_per_step(points: Sequence[Point]) -> float | None:
    """Memory growth in bytes a step; zero if level, None if there are too few points to tell.

    The series is cut into parts. After warm-up, only a leak lifts the minimum of every part.
    """
    if len(points) < _FEWEST_POINTS:
        return None
    lows = _minima(points)
    is_rising = all(later[1] - earlier[1] >= _LEAST_RISE_BYTES for earlier, later in pairwise(lows))
    return _slope(lows[0], lows[-1]) if is_rising else 0.0


def growth_per_second(points: Sequence[Point]) -> float | None:
    """Memory growth in bytes a second, for a program whose start-up has no known end.

    Unlike `growth_per_step`, growth that is levelling off, as when a cache fills, counts as none.
    """
    if not (climb := growth_per_step(points)):
        return climb
    rate = statistics.median(starmap(_slope, pairwise(_minima(points))))
    # The last part's minimum is its first point, which says nothing of what came after. Its
    # maximum does, even of a leak that comes in steps.
    *_, before, last = _parts_after_warm_up(points)
    late_bytes = max(size for _, size in last) - max(size for _, size in before)
    return rate if late_bytes >= _LEAST_LATE_SHARE * rate * (last[-1][0] - before[-1][0]) else 0.0


def _parts_after_warm_up(points: Sequence[Point]) -> list[Sequence[Point]]:
    edges = [len(points) * part // _PARTS for part in range(1, _PARTS + 1)]
    return [points[start:end] for start, end in pairwise(edges)]


def _minima(points: Sequence[Point]) -> list[Point]:
    return [min(part, key=lambda point: point[1]) for part in _parts_after_warm_up(points)]


def _slope(earlier: Point, later: Point) -> float:
    return (later[1] - earlier[1]) / (later[0] - earlier[0])
