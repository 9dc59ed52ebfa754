"""A table of recorded runs: what a method may see of it, and how a replay is scored."""

import csv
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from sweeper.config.space import Choice, Range, Space, fixed

EPOCHS = 9
BUDGET_TRIALS = 20
REFERENCE_TIME = 1.1
WITHIN = 0.01  # the pick is the fastest finished run this close to the best
LATE_EPOCHS = range(46, 51)  # stand for the user's real run
_NOT_KNOBS = ("config_id", "n_epochs", "uid")
_LOG_SPAN = 10  # a column this wide is on a log scale, if that centres its median better


@dataclass(frozen=True)
class Table:
    name: str
    space: Space
    rows: list[dict]
    metrics: np.ndarray  # [row, epoch]
    seconds: np.ndarray  # [row, epoch], each epoch's own
    late_scores: np.ndarray  # [row], the mean over LATE_EPOCHS; NaN for a shorter run
    budget_trials: float = BUDGET_TRIALS

    @property
    def budget_s(self):
        return self.budget_trials * self.seconds.sum(axis=1).mean()

    def only(self, rows):
        """The table of these rows alone."""
        configurations = [self.rows[row] for row in rows]
        return replace(
            self,
            space=_space(configurations),
            rows=configurations,
            metrics=self.metrics[rows],
            seconds=self.seconds[rows],
            late_scores=self.late_scores[rows],
        )

    def hypervolume(self, rows):
        """Over the final metric and log time, each scaled to the table's range."""
        heights = _unit(self.metrics[:, -1])
        times = _unit(np.log(self.seconds.sum(axis=1)))
        volume = level = 0.0
        for row in sorted(rows, key=times.__getitem__):
            volume += max(0.0, heights[row] - level) * (REFERENCE_TIME - times[row])
            level = max(level, heights[row])
        return volume

    def shares(self, finished, moments_s):
        """The share of the whole table's hypervolume at each moment, from (time, row) pairs."""
        whole, rows = self.hypervolume(range(len(self.rows))), [row for _, row in finished]
        steps = [self.hypervolume(rows[:count]) / whole for count in range(len(rows) + 1)]
        return np.array(steps)[np.searchsorted([at for at, _ in finished], moments_s, "right")]


def read_table(folder):
    curves = defaultdict(dict)
    for line in _read(folder / "curves.csv"):
        curves[line["config_id"]][int(line["epoch"])] = (line["metric"], line["cum_seconds"])
    wanted = range(1, EPOCHS + 1)
    listed = _read(folder / "configs.csv")
    configs = [config for config in listed if curves[config["config_id"]].keys() >= {*wanted}]
    if len(configs) < 2:
        raise SystemExit(f"{folder} has fewer than two runs of {EPOCHS} epochs.")
    cells = np.array([[curves[it["config_id"]][at] for at in wanted] for it in configs], float)
    columns = {
        name: _filled([config[name] for config in configs])
        for name in configs[0]
        if name not in _NOT_KNOBS
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Table(
        name=folder.name,
        space=_space(rows),
        rows=rows,
        metrics=cells[:, :, 0],
        seconds=np.maximum(np.diff(cells[:, :, 1], prepend=0), 1e-6),
        late_scores=np.array([_late_score(curves[config["config_id"]]) for config in configs]),
    )


def _late_score(curve):
    if not curve.keys() >= {*LATE_EPOCHS}:
        return math.nan
    return statistics.fmean(float(curve[epoch][0]) for epoch in LATE_EPOCHS)


def _space(rows):
    return Space(domains={name: _domain([row[name] for row in rows]) for name in rows[0]})


def _read(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _filled(cells):
    """A knob that a row's model lacks gets one fixed value, as an idle knob does in a sweep."""
    try:
        usual = statistics.median_low([float(cell) for cell in cells if cell])
    except ValueError:
        return cells
    return [float(cell) if cell else usual for cell in cells]


def _domain(values):
    if len(set(values)) == 1:
        return fixed(values[0])
    if isinstance(values[0], str):
        return Choice(values=tuple(sorted(set(values))))
    low, high = min(values), max(values)
    is_log = low > 0 and (
        high >= _LOG_SPAN * low
        and abs(math.log(statistics.median(values) / low) / math.log(high / low) - 0.5)
        < abs((statistics.median(values) - low) / (high - low) - 0.5)
    )
    return Range(low=low, high=high, log=is_log)


def _unit(values):
    return (values - values.min()) / (np.ptp(values) or 1)
