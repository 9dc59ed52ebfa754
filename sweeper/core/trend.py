"""Whether memory is still climbing."""

import itertools
from collections.abc import Sequence

_PARTS, _FEWEST_READINGS = 5, 10
_LEAST_RISE_BYTES = 2 * 2**20  # from each part to the next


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
