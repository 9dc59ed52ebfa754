"""Keeping one trial within its host RAM."""

from collections.abc import Sequence

from sweeper.base.units import format_bytes
from sweeper.system.memory import available_bytes, held_at_most_bytes, held_bytes

MACHINE_SHORT = "and the machine had almost none left"
_EXACT_INTERVAL_S = 2.0
_NOTABLE_GROWTH = 1.005
_MACHINE_FLOOR_BYTES = 512 * 2**20


class RamWatch:
    def __init__(self, limit_bytes: int | None, share_bytes: int) -> None:
        self._limit_bytes, self._share_bytes = limit_bytes, share_bytes
        self._highest_bound = 0
        self._measured_at = float("-inf")
        self.peak_bytes: int | None = None

    def check(self, pids: Sequence[int], now: float) -> str | None:
        """Why the trial must stop, if it must."""
        bound = held_at_most_bytes(pids)
        has_grown = bound > self._highest_bound * _NOTABLE_GROWTH
        if not has_grown and now - self._measured_at < _EXACT_INTERVAL_S:
            return None  # the exact figure walks page tables, which would slow the trial
        held = held_bytes(pids)
        self._highest_bound, self._measured_at = max(bound, self._highest_bound), now
        return self.judge(held)

    def judge(self, held: int) -> str | None:
        self.peak_bytes = max(held, self.peak_bytes or 0)
        if self._limit_bytes is not None and held > self._limit_bytes:
            # It is stopped as it crosses the limit, so `held` says nothing of what it would need.
            return f"its host RAM went over --max-ram {format_bytes(self._limit_bytes)}"
        if held <= self._share_bytes:
            return None
        used = f"it used {format_bytes(held)} of host RAM"
        if self._limit_bytes is None:
            return f"{used}, over its share of {format_bytes(self._share_bytes)} (see --max-ram)"
        if available_bytes() < max(_MACHINE_FLOOR_BYTES, self._share_bytes // 10):
            return f"{used}, {MACHINE_SHORT}"
        return None
