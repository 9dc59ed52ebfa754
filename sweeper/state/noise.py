"""How far the scores of two single runs lie apart by chance, for decisions between them."""

import math
import statistics
from collections.abc import Sequence

from sweeper.state.sweep import SweepState


def gap_error(state: SweepState, groups: Sequence[float], others: Sequence[float]) -> float:
    """The standard error of the difference between two runs, from their scores by group of items.

    Items that both runs get right or wrong add nothing. Where the task gives no groups, it comes
    from how retrained trials differ between seeds, and is zero before there are any.
    """
    if len(groups) == len(others) > 1:
        gaps = [one - other for one, other in zip(groups, others, strict=True)]
        mean = statistics.fmean(gaps)
        return math.sqrt(sum((gap - mean) ** 2 for gap in gaps) / (len(gaps) - 1) / len(gaps))
    variances = [
        statistics.variance(score.metric for score in trial.confirmed.values())
        for trial in state.trials
        if len(trial.confirmed) > 1
    ]
    return math.sqrt(2 * statistics.fmean(variances or [0]))
