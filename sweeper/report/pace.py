"""Epoch times and speed-ups in words."""

from sweeper.base.units import format_duration
from sweeper.state.trial import SAME_TIME, Trial


def format_epoch_time(trial: Trial) -> str:
    """With `~` before an estimate, and `*` after a time from other hardware."""
    if trial.epoch_time_s is None:
        return ""
    time = format_duration(trial.epoch_time_s)
    return "~" * trial.epoch_time_estimated + time + "*" * trial.is_timed_elsewhere


def format_pace(speedup: float) -> str:
    if speedup < 1 / SAME_TIME:
        return f"{_rounded(1 / speedup)} as slow"
    return f"{_rounded(speedup)} as fast" if speedup > SAME_TIME else "about as fast"


def format_pace_interval(speedup: float, interval: tuple[float, float]) -> str:
    """In the terms that `format_pace` uses for `speedup`."""
    low, high = interval
    if low < 1 < high:
        return f"{1 - 1 / high:.0%} less to {1 / low - 1:.0%} more time"
    ends = (1 / high, 1 / low) if speedup < 1 else interval
    return " to ".join(map(_factor, ends))


def _factor(number: float) -> str:
    return f"{number:.2f}×" if number < 1.15 else _rounded(number)


def _rounded(factor: float) -> str:
    return f"{factor:.1f}×" if round(factor, 1) < 100 else f"{factor:,.0f}×"
