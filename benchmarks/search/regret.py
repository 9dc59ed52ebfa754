"""Regret: what a method's one pick loses against the table's best run, when trained for long.

A method searches at 9 epochs, on the runs that were recorded for 50. Its pick is the fastest that
it finished within 0.01 of the best that it finished. Both the pick and the table's best are then
scored by their mean over epochs 46 to 50.
"""

import statistics
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.search.table import WITHIN

BUDGETS = (3, 5, 10, 20)  # in mean costs of a trial


@dataclass(frozen=True)
class Outcome:
    regret: float
    epoch_time_s: float | None  # of the pick; None if nothing finished
    relative_time: float | None  # the same, over the table's mean epoch time


def long_runs(table):
    """The part of a table that regret is measured on, or None if it has under two runs."""
    rows = np.flatnonzero(~np.isnan(table.late_scores))
    return table.only(rows) if len(rows) > 1 else None


def with_budget(table, trials):
    return replace(table, budget_trials=trials)


def outcome_of(table, finished):
    """`finished` holds (time, row) pairs. Those beyond the table's budget do not count."""
    rows = [row for at_s, row in finished if at_s <= table.budget_s]
    best = table.late_scores.max()
    if not rows:
        return Outcome(float(best - table.late_scores.mean()), None, None)
    scores, times_s = table.metrics[:, -1], table.seconds.mean(axis=1)
    threshold = scores[rows].max() - WITHIN - 1e-9  # 0.8 - 0.01 must reach 0.79
    pick = min((row for row in rows if scores[row] >= threshold), key=times_s.__getitem__)
    time_s = float(times_s[pick])
    return Outcome(float(best - table.late_scores[pick]), time_s, time_s / float(times_s.mean()))


def summarise_regret(outcomes):
    """`outcomes[method][budget]` lists the outcome of every table and seed.

    Times are geometric means over the searches that made a pick.
    """

    def each(figure):
        return {
            method: {str(budget): figure(found) for budget, found in by_budget.items()}
            for method, by_budget in outcomes.items()
        }

    def mean_time(times):
        known = [time for time in times if time is not None]
        return statistics.geometric_mean(known) if known else None

    return {
        "regret": each(lambda found: statistics.fmean(one.regret for one in found)),
        "pick_epoch_time_s": each(lambda found: mean_time(one.epoch_time_s for one in found)),
        "pick_relative_time": each(lambda found: mean_time(one.relative_time for one in found)),
        "no_pick": each(lambda found: statistics.fmean(one.epoch_time_s is None for one in found)),
    }
