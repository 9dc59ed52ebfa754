"""Epoch times from the timestamps of a log that prints no duration and no rate."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from sweeper.script.programs.record import Finding, LogLine
from sweeper.script.programs.wording import epoch_in, names_a_step, says_restart

_STAMP = re.compile(r"(?:(\d{4})[-/](\d\d)[-/](\d\d)[ T])?(\d\d):(\d\d):(\d\d)(?:[.,](\d{1,6}))?")
_WITHIN = 40  # characters of a line's start; a later clock is an ETA
_DAY_S = 86_400


def timestamp_findings(lines: Iterable[LogLine]) -> Iterator[Finding]:
    """The time from the first line that names an epoch to the first that names the next."""
    before: tuple[float, datetime] | None = None
    for line in lines:
        if says_restart(line.text):
            before = None
            yield Finding(line, is_restart=True)
        elif (epoch := epoch_in(line.text)) and (at := _moment(line.text[: epoch.start()])):
            number = float(epoch["epoch"])
            if before and number == before[0] + 1:
                seconds = (at - before[1]).total_seconds()
                is_summary = "loss" in line.text.lower() and not names_a_step(line.text, epoch)
                values = {
                    "epoch": number if is_summary else before[0],
                    "epoch_time_s": seconds if seconds >= 0 else seconds + _DAY_S,
                }
                yield Finding(line, values)
            if before is None or number > before[0]:
                before = number, at


def _moment(prefix: str) -> datetime | None:
    if (stamp := _STAMP.search(prefix)) and stamp.start() < _WITHIN:
        year, month, day, hour, minute, second = map(int, stamp.groups("1")[:6])
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, int(f"{stamp[7] or '':0<6}"))
    return None
