"""Lines of an unknown program's log that look alike, and which of them are training's."""

import re
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from sweeper.script.programs.record import Finding
from sweeper.script.programs.wording import TRAINING, is_of_validation

_RANK = re.compile(r"(?i)^ *(\d+): |\b(?:rank|default|gpu)[ :=]?(\d+)\b|^\[\d+,(\d+)\]<std")


@dataclass
class Series:
    """The lines that give one kind of time or rate, each with its place among all findings."""

    label: str  # the text before the figure, in the first of them
    is_bar: bool
    is_own: bool = False  # `sweeper:` lines
    findings: dict[int, Finding] = field(default_factory=dict)
    follows_training: bool = False  # each of its bars begins once an epoch has been trained

    @property
    def is_validation(self) -> bool:
        return is_of_validation(self.label) or self.follows_training

    @property
    def standing(self) -> tuple[bool, ...]:
        """How sure it is that these are of training; higher is surer."""
        first = next(iter(self.findings.values()))
        return (
            self.is_own,
            len(self.findings) > 1,
            bool(TRAINING.search(self.label)),
            first.rate_of == "all",
            first.rate_of == "rank",
            not self.is_bar,
            not self.is_bar and "epoch" in first.values,
        )

    @property
    def total_s(self) -> float:
        return sum(finding.values.get("epoch_time_s", 0) for finding in self.findings.values())


def series_key(series: Series, finding: Finding) -> object:
    """What the lines of a series share. Words further back may be a date or a host's name."""
    words = tuple(re.findall(r"[a-z]{3,}", series.label.lower())[-2:])
    is_training = bool(TRAINING.search(series.label))
    steps = None if is_training else finding.values.get("steps")
    is_validation = is_of_validation(series.label)
    return words, steps, series.is_bar, is_training, is_validation, finding.rate_of


def _rank(finding: Finding) -> str | None:
    match = _RANK.search(finding.line.text)
    return "".join(match.groups("")) if match else None


def of_training(all_series: Iterable[Series]) -> Series | None:
    """Where no word tells, training comes first, unless the run begins with a short validation."""
    if not (left := [series for series in all_series if not series.is_validation]):
        return None
    surest = max(series.standing for series in left)
    first, *others = (series for series in left if series.standing == surest)
    for other in others:
        lies_between = 2 < len(other.findings) == len(first.findings) - 1
        if lies_between and other.total_s > 2 * first.total_s:
            return other
    return first


def by_epoch(times: Series, others: Mapping[int, Finding]) -> dict[int, Finding]:
    """One rank's times, each given its epoch. `others` are the log's other findings, by place."""
    first_place, first = next(iter(times.findings.items()))
    found = {
        place: finding
        for place, finding in times.findings.items()
        if "epoch" in finding.values or _rank(finding) == _rank(first)
    }
    named = {place: it.values["epoch"] for place, it in others.items() if "epoch" in it.values}
    if "epoch" not in first.values and named and first_place < min(named):
        for place, finding in found.items():  # the epoch is named once it is over
            later = next((number for at, number in named.items() if at > place), None)
            finding.values["epoch"] = max(named.values()) + 1 if later is None else later
    if times.is_bar:
        return found
    repeats = groupby(found.items(), lambda item: item[1].values.get("epoch", -item[0]))
    once = dict(list(items)[-1 if first.replaces else 0] for _, items in repeats)
    times_s = [finding.values.get("epoch_time_s", 0) for finding in once.values()]
    if _is_running_total(times.label, times_s):
        for finding in once.values():
            finding.values["elapsed_s"] = finding.values.pop("epoch_time_s")
    return once


def _is_running_total(label: str, times_s: list[float]) -> bool:
    """Whether the times rise by about an epoch each. They fall only where a run is resumed."""
    rises = [later - earlier for earlier, later in pairwise(times_s) if later > earlier]
    if len(rises) < max(1 if "elapsed" in label.lower() else 2, 0.66 * (len(times_s) - 1)):
        return False
    is_likely = len(rises) > 1 and re.search(r"(?i)elapsed|total", label)
    return statistics.median(rises) > (0.1 if is_likely else 0.3) * times_s[0]
