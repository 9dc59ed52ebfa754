"""Puts the values that a program reports, in whatever order, together into epochs."""

import math
from dataclasses import dataclass, field

from sweeper.config.command import ResultSource
from sweeper.script.metrics import Metrics

_ECHO_S = 0.25  # within which ranks repeat each other


@dataclass
class SeenEpoch:
    """What a program has reported about one epoch so far."""

    number: int  # from 1
    ended_at: float
    values: dict[str, float] = field(default_factory=dict)
    others: dict[str, float] = field(default_factory=dict)
    is_own: bool = False  # its metric is from a `sweeper:` line
    is_from_bar: bool = False  # or from another running value, which a later one replaces
    batch: tuple[int, int] | None = None  # of the validation pass that its metric is from
    is_closed: bool = False

    @property
    def metric(self) -> float | None:
        found = self.values.get("metric", math.nan)
        return found if math.isfinite(found) else None


class EpochLog:
    """The epochs of one run. One closes once all its values are there, or a later one is named.

    Until then the latest value stands, since a progress bar begins with those of the epoch before.
    """

    def __init__(
        self, results: ResultSource, has_metric: bool, done: int = 0, first_epoch: int | None = None
    ) -> None:
        """`done` epochs were trained by an earlier process, which numbered from `first_epoch`."""
        self._done, self._has_metric = done, has_metric
        self.first_epoch = first_epoch if results.first_epoch is None else results.first_epoch
        groups = results.groups
        self._named = {name for names in (*groups, results.keys) for name in names}
        # Whether a line that only names an epoch may be a heading, printed as it begins.
        self._has_headings = any("epoch" in it and "metric" not in it for it in groups)
        self.is_numbered = "epoch" in self._named
        self._may_recount = self.first_epoch is None
        self.has_rival_metrics = False
        self.epochs: list[SeenEpoch] = []

    def add(self, metrics: Metrics, now: float) -> None:
        """Puts one line's or row's values into the epoch that they belong to."""
        values = dict(metrics.values)
        if values.get("epoch_time_s", 1) <= 0:
            del values["epoch_time_s"]
        if (epoch := self._epoch_of(metrics, now)) is None:
            return
        # Without numbers each metric is an epoch, and a counter beside it counts those.
        is_partial = metrics.is_partial and self.is_numbered
        if "metric" in values and epoch.batch and "epoch" not in values:
            (before, total), (done, of) = epoch.batch, metrics.batch or (0, 0)
            is_partial = done < total
            if of != total or done <= before:  # another pass, such as a test
                self.has_rival_metrics |= values.pop("metric") != epoch.metric
                epoch.batch, epoch.is_from_bar, epoch.is_closed = None, False, True
        if "metric" in values and epoch.metric is not None and not epoch.is_from_bar:
            is_late = epoch.is_closed and metrics.source == "pattern" and "epoch" not in values
            self.has_rival_metrics |= is_late and values["metric"] != epoch.metric
            if is_late or not math.isfinite(values["metric"]):  # such as that of a test pass
                del values["metric"]
        if "metric" in values:
            epoch.batch = metrics.batch if is_partial and not metrics.is_redrawn else None
            epoch.is_from_bar = metrics.is_redrawn or is_partial
        if not epoch.is_closed:
            epoch.ended_at = now
        epoch.values |= values
        epoch.others |= metrics.others
        epoch.is_own |= metrics.source == "line" and "metric" in values
        epoch.is_closed |= self._is_whole(epoch, metrics) and not is_partial

    @property
    def closed(self) -> list[SeenEpoch]:
        return [epoch for epoch in self.epochs if epoch.is_closed]

    @property
    def awaits_first_epoch(self) -> bool:
        """Whether bars are still of something else than training, such as a scan of the data."""
        return "epoch" in self._named and not self.epochs

    def close(self, now: float) -> None:
        """Closes the latest epoch, since the next has begun or the program has ended."""
        if self.epochs and not (latest := self.epochs[-1]).is_closed:
            latest.is_closed = True
            if self._has_headings and set(latest.values) == {"epoch"}:
                latest.ended_at = now

    def _epoch_of(self, metrics: Metrics, now: float) -> SeenEpoch | None:
        latest, values = self.epochs[-1] if self.epochs else None, metrics.values
        if "epoch" in values:
            self.is_numbered = True
            if self.first_epoch is None:
                self.first_epoch = int(metrics.is_fractional or values["epoch"] >= 1)
            elif self._may_recount and metrics.is_fractional and len(self.epochs) == 1:
                self.first_epoch = 1  # so its 0.0 was the start of training
            number = math.ceil(values["epoch"]) + 1 - self.first_epoch
            if latest and number <= latest.number:
                return latest if number == latest.number else None  # a slower rank
            return self._begin(number, now) if number > 0 else None
        if self.is_numbered:
            return None if "step" in values and latest and latest.is_closed else latest
        is_result = metrics.source == "line" and "step" not in values
        if not (is_result or "metric" in values or "epoch_time_s" in values):
            return None if latest is None or latest.is_closed else latest
        if latest:
            is_echo = all(latest.values.get(name) == value for name, value in values.items())
            if not latest.is_closed or (is_echo and now - latest.ended_at < _ECHO_S):
                return latest
        return self._begin((latest.number if latest else self._done) + 1, now)

    def _begin(self, number: int, now: float) -> SeenEpoch:
        self.close(now)
        self.epochs.append(SeenEpoch(number, now))
        return self.epochs[-1]

    def _is_whole(self, epoch: SeenEpoch, metrics: Metrics) -> bool:
        values = metrics.values
        if metrics.source == "line":
            return "metric" in values or not ("step" in values or self._named)
        wanted = self._named & {"metric", "epoch_time_s"}
        wanted |= {"metric"} if self._has_metric and metrics.source == "file" else set()
        has_all = wanted <= epoch.values.keys() - ({"metric"} if epoch.metric is None else set())
        is_bar = metrics.is_redrawn or (metrics.source == "pattern" and "step" in values)
        return bool(wanted) and has_all and not is_bar
