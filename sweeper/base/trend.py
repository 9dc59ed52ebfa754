"""Whether memory is still climbing."""

import itertools
import statistics
from collections.abc import Sequence

_PARTS, _FEWEST_READINGS = 5, 10
_LEAST_RISE_BYTES = 2 * 2**20  # from each part to the next
_LEAST_LATE_SHARE = 0.3  # of the usual rate


def climb_of(readings: Sequence[tuple[int, int]]) -> float | None:
    """Bytes a step, from (step, bytes) pairs; zero if level, None if they are too few to tell.

    The first part is warm-up. After that only a leak lifts the lowest reading of every part.
    """
    if len(readings) < _FEWEST_READINGS:
        return None
    edges = [len(readings) * part // _PARTS for part in range(1, _PARTS + 1)]
    lows = [
        min(readings[start:end], key=lambda it: it[1]) for start, end in itertools.pairwise(edges)
    ]
    if any(
        later - earlier < _LEAST_RISE_BYTES for (_, earlier), (_, later) in itertools.pairwise(lows)
    ):
        return 0.0
    return (lows[-1][1] - lows[0][1]) / (lows[-1][0] - lows[0][0])


def growth_of(readings: Sequence[tuple[float, int]]) -> float | None:
    """Bytes a second, from (seconds, bytes) pairs of a program whose start-up has no known end.

    As `climb_of`, but a climb that is levelling off, as when a cache fills, counts as none.
    """
    in_ms = [(round(1000 * time_s), size) for time_s, size in readings]
    if not (climb := climb_of(in_ms)):
        return climb
    edges = [len(readings) * part // _PARTS for part in range(1, _PARTS + 1)]
    parts = [readings[start:end] for start, end in itertools.pairwise(edges)]
    rate = statistics.median(itertools.starmap(_slope, itertools.pairwise(map(_lowest, parts))))
    # The last part's lowest reading is its first, which says nothing of what came after. Its
    # highest does, even of a leak that comes in steps.
    late = max(size for _, size in parts[-1]) - max(size for _, size in parts[-2])
    late_s = parts[-1][-1][0] - parts[-2][-1][0]
    return rate if late >= _LEAST_LATE_SHARE * rate * late_s else 0.0


def _lowest(readings: Sequence[tuple[float, int]]) -> tuple[float, int]:
    return min(readings, key=lambda it: it[1])


def _slope(earlier: tuple[float, int], later: tuple[float, int]) -> float:
    return (later[1] - earlier[1]) / (later[0] - earlier[0])
