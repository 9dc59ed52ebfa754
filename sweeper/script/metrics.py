"""Reads the epoch, metric, loss and times from one line of output or one row of a file."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sweeper.base.errors import BadInputError
from sweeper.base.units import parse_duration
from sweeper.config.command import FIELDS, ResultSource
from sweeper.script.lines import OutputLine

_OWN = re.compile(r"(?<![A-Za-z])sweeper: *(?=\{)")
_CLOCK = re.compile(r"(?:(\d+) days?, *)?(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)")
_WRAPPED = re.compile(r"[\w.]+\((.*?)[,)].*")  # tensor(0.5, device=...), np.float32(0.5)
_COUNTER = re.compile(r"(\[ *)?(?<![\d./])(\d{1,9}) */ *(\d{1,9})(?![\d./])")  # `Test: [ 0/9]`
_HITS = re.compile(r"(\d+) */ *([1-9]\d*)")  # a metric such as 9850/10000
_MOST_OTHERS = 16
_TIMES = "time_s", "wait_s"
_NO_NUMBER = re.compile(r"(?i)\b(nan|inf)\b")
_AFTER_A_METRIC = re.compile(r"(\.\d+)?([eE][-+]?\d+| ?%)")
_UNIT = r" ?(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)(?![a-z/])"
_AFTER_A_TIME = re.compile(rf"(:\d\d){{1,2}}(\.\d+)?|[eE][-+]\d+|{_UNIT}( ?\d\d?(\.\d+)?{_UNIT})*")


Source = Literal["line", "pattern", "file"]  # a `sweeper:` line, a user's pattern, a result file


class UnreadableMetricError(Exception):
    """Something other than a number was found where one should be. The message says what."""


@dataclass(frozen=True)
class Metrics:
    """The values that one line or row holds."""

    values: dict[str, float]  # by the names in FIELDS
    source: Source
    is_redrawn: bool = False
    is_partial: bool = False  # its metric is of a step or a batch, so a later one replaces it
    batch: tuple[int, int] | None = None  # its line's counter: how many of how many
    is_fractional: bool = False  # the epoch counts from 0.0 at the start of training
    others: dict[str, float] = field(default_factory=dict)


class MetricsReader:
    """Finds values as a sweep file's `results` says, and in `sweeper:` lines."""

    def __init__(self, results: ResultSource, metric_name: str = "metric") -> None:
        self._results, self._metric_name = results, metric_name
        self._patterns = [re.compile(pattern) for pattern in results.patterns]
        self._reads_epochs = any("epoch" in pattern.groupindex for pattern in self._patterns)
        self._unmatched = {it: re.compile(it.pattern, re.IGNORECASE) for it in self._patterns}
        self.has_near_miss = False  # a line that a pattern misses only by its case

    def of_line(self, line: OutputLine) -> Iterator[Metrics]:
        if "sweeper:" in line.text and (own := list(self._own(line.text))):
            yield from own
            return
        found: dict[str, str] = {}
        for pattern in self._patterns:
            if match := pattern.search(line.text) or _search_for_nan(pattern, line.text):
                found |= {it: _whole_number(match, it) for it in pattern.groupindex if match[it]}
                self._unmatched.pop(pattern, None)
            elif pattern in self._unmatched and self._unmatched[pattern].search(line.text):
                self.has_near_miss = True
        if found:
            has_hits = _HITS.fullmatch(found.get("metric", ""))
            counter = _COUNTER.search(line.text.replace(has_hits[0], "") if has_hits else line.text)
            # A plain line that follows a cleared bar seems redrawn, and would never end its epoch.
            is_bar = line.is_redrawn and bool(self._reads_epochs or counter or "it [" in line.text)
            metrics = replace(self._metrics(found, "pattern"), is_redrawn=is_bar)
            if "epoch" not in found and counter:
                done, total = int(counter[2]), int(counter[3])
                # Without brackets, `9850/10000` is more likely a count of hits than of batches.
                is_running = done < total and bool(counter[1] or done <= 1)
                metrics = replace(metrics, batch=(done, total), is_partial=is_running)
            yield metrics

    def of_row(self, row: Mapping[str, Any]) -> Metrics | None:
        found = {}
        for name in FIELDS:
            usual = (name, self._metric_name) if name == "metric" else (name,)
            values = (_looked_up(row, key) for key in self._results.keys.get(name, usual))
            if given := [it for it in values if it is not None and it != ""]:
                found[name] = next((it for it in given if str(it).lower() != "nan"), given[0])
        if not found:
            return None
        return replace(self._metrics(found, "file"), is_partial=self._is_a_steps_loss(found))

    def _is_a_steps_loss(self, found: Mapping[str, Any]) -> bool:
        return self._metric_name == "loss" and "step" in found

    def _own(self, text: str) -> Iterator[Metrics]:
        """Ranks that print at once may leave several on one line."""
        for match in _OWN.finditer(text):
            try:
                found, _ = json.JSONDecoder().raw_decode(text, match.end())
            except (ValueError, RecursionError):
                raise UnreadableMetricError(
                    f"this line is not JSON: {text[match.start() :][:120]}"
                ) from None
            is_partial = self._is_a_steps_loss(found) and "metric" not in found
            # A line of progress has no score, unless it is the epoch's last.
            if not is_partial or found.get("steps") in (None, found["step"]):
                found.setdefault("metric", found.pop(self._metric_name, None))
            known = {name: it for name, it in found.items() if name in FIELDS and it is not None}
            numbers = [(name, it) for name, it in found.items() if type(it) in (int, float)]
            others = [it for it in numbers if it[0] not in FIELDS and math.isfinite(it[1])]
            metrics = self._metrics(known, "line")
            metrics.others.update((name[:60], it) for name, it in others[:_MOST_OTHERS])
            yield replace(metrics, is_partial=is_partial)

    def _metrics(self, found: Mapping[str, Any], source: Source) -> Metrics:
        values = {name: self._number(name, str(it).strip()) for name, it in found.items()}
        # Only a metric or a loss means something by being no number.
        values = {n: it for n, it in values.items() if math.isfinite(it) or n in ("metric", "loss")}
        is_fractional = not values.get("epoch", 0.0).is_integer()
        return Metrics(values, source, is_fractional=is_fractional)

    def _number(self, name: str, written: str) -> float:
        text = match[1] if (match := _WRAPPED.fullmatch(written)) else written
        if name == "metric" and (hits := _HITS.fullmatch(text)):
            return float(hits[1]) / float(hits[2])
        is_percent = name == "metric" and (text.endswith("%") or self._results.percent)
        text = text.removesuffix("%").strip().rstrip(".")  # the end of a sentence
        if name in ("samples", "samples_per_s", "step", "steps"):
            text = re.sub(r"(?<=\d),(?=\d{3})", "", text)
        try:
            if name.endswith(_TIMES):
                return seconds_of(text)
            return float(f"{float(text) / 100:.12g}") if is_percent else float(text)
        except (ValueError, BadInputError):
            raise UnreadableMetricError(f"its {name} is {written[:60]!r}, not a number") from None


def seconds_of(text: str) -> float:
    """Parses a duration as programs print it: `83.5`, `450ms`, `01:23`, `2m3s`."""
    if match := _CLOCK.fullmatch(text):
        parts = zip(match.groups(), (86400, 3600, 60, 1), strict=True)
        return sum(float(part or 0) * unit for part, unit in parts)
    if match := re.fullmatch(r"(.*?[\d.n]) *(ms|s|secs?|seconds?)?", text):
        with suppress(ValueError):
            return float(match[1]) / (1000 if match[2] == "ms" else 1)
    return parse_duration(text)


def _search_for_nan(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Lets a pattern of digits find a metric that has diverged: 400 nines parse as inf."""
    if "metric" not in pattern.groupindex or not ("nan" in (low := text.lower()) or "inf" in low):
        return None
    return pattern.search(_NO_NUMBER.sub("9" * 400 + ".9", text))


def _whole_number(match: re.Match[str], name: str) -> str:
    """A group's text, with the `%`, exponent or unit that a pattern of digits left behind."""
    rest = _AFTER_A_TIME if name.endswith(_TIMES) else _AFTER_A_METRIC if name == "metric" else None
    left = rest.match(match.string, match.end(name)) if rest and match[name][-1].isdigit() else None
    return match[name] + (left[0] if left else "")


def _looked_up(row: Mapping[str, Any], key: str) -> Any:
    """A key as it is written, or else as a dotted path."""
    if key in row:
        return row[key]
    head, dot, rest = key.partition(".")
    return _looked_up(row[head], rest) if dot and isinstance(row.get(head), dict) else None
