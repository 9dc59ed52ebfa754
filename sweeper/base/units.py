"""Durations and sizes, as people type them and as they are printed."""

import re

from sweeper.base.errors import BadInputError

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_LONGEST_S = 366 * 86400
# A bare letter is binary, as in Docker's `--memory 28g`.
_BYTES = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_NUMBER = r"(?:\d{1,15}(?:\.\d*)?|\.\d+)"
_AMOUNT = rf"({_NUMBER})\s*([a-z]+)\s*"


def parse_duration(text: str) -> float:
    """Seconds in `4h`, `1h30m`, `90 min` or `1:30:00`."""
    cleaned = text.strip().lower()
    if re.fullmatch(_NUMBER, cleaned):
        raise BadInputError(f"{text!r} has no unit. Write {cleaned}h, {cleaned}m or {cleaned}s.")
    if clock := re.fullmatch(r"(\d{1,4}):([0-5]\d):([0-5]\d)", cleaned):
        cleaned = "{}h{}m{}s".format(*clock.groups())
    parts = re.findall(_AMOUNT, cleaned) if re.fullmatch(f"(?:{_AMOUNT})+", cleaned) else []
    units = [_SECONDS.get(unit, 0) for _, unit in parts]
    if not parts or not all(units) or len(set(units)) < len(units):
        raise BadInputError(f"{text!r} is not a duration. Write it like 4h, 1h30m, 90min or 45s.")
    seconds = sum(float(number) * unit for (number, _), unit in zip(parts, units, strict=True))
    if not 0 < seconds <= _LONGEST_S:
        raise BadInputError(f"{text!r} must be more than zero and at most a year.")
    return seconds


def parse_bytes(text: str) -> int:
    """Bytes in `28GiB`, `28G` (the same) or `28 GB` (powers of 1000)."""
    cleaned = text.strip().lower()
    if re.fullmatch(_NUMBER, cleaned):
        raise BadInputError(f"{text!r} has no unit. Write {cleaned}GiB or {cleaned}MiB.")
    match = re.fullmatch(_AMOUNT, cleaned)
    if not match or match[2] not in _BYTES:
        raise BadInputError(f"{text!r} is not a size. Write it like 28GiB, 1.5G or 512MiB.")
    size = round(float(match[1]) * _BYTES[match[2]])
    if size <= 0:
        raise BadInputError(f"{text!r} must be more than zero.")
    return size


def format_duration(seconds: float) -> str:
    """Print a duration to at most three digits, in a form that `parse_duration` reads."""
    if seconds < 9.995:
        return f"{seconds:.2f}s"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02d}s" if rest else f"{minutes}m"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours}h{minutes:02d}m" if minutes else f"{hours}h"


def format_brief(seconds: float) -> str:
    """Print a short duration, such as a sample's or a step's, in milliseconds if under a second."""
    if seconds >= 0.9995:
        return format_duration(seconds)
    return f"{1000 * seconds:.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f}ms"


def format_bytes(size: float) -> str:
    """Print an amount of memory or disk space in binary units."""
    if size >= 2**30:
        return f"{size / 2**30:.1f}GiB"
    return f"{size / 2**10:.0f}KiB" if 0 < size < 2**20 else f"{size / 2**20:.0f}MiB"


def format_size(size: tuple[int, int]) -> str:
    """Print (width, height). (N, 0) stands for a shorter side of N, and (0, 0) for full size."""
    if size[1]:
        return f"{size[0]}×{size[1]}"
    return f"shorter side {size[0]}" if size[0] else "full size"
