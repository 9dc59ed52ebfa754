"""Combining the ranks' metrics into one score, with the groups that its interval is drawn from."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence

from sweeper.state.events import Score
from sweeper.training.process_group import ProcessGroup
from sweeper.training.task import JackknifeMetric, MergingMetric, Metric

_SCORE_GROUPS = 200  # few enough for one message


def global_score(
    metric: Metric,
    name: str,
    process_group: ProcessGroup,
    sample_scores: Sequence[float] | None = None,
) -> Score:
    """Compute the validation's score, which every rank gets. Only a `MergingMetric` is combined.

    Pass this rank's `sample_scores`, empty if the task gives none, to get `Score.groups`.
    """
    if isinstance(metric, MergingMetric):
        metric, *others = process_group.gather(metric)
        for other in others:
            metric.merge(other)
    if process_group.size > 1 and hasattr(metric, "sync_on_compute"):
        # One of torchmetrics would wait for the other ranks, which do not compute.
        vars(metric).update(sync_on_compute=False, _to_sync=False)
    if sample_scores is not None:
        sample_scores = [*itertools.chain.from_iterable(process_group.gather(sample_scores))]
    own = _computed(metric, name, sample_scores) if process_group.is_rank_zero else None
    score = process_group.gather(own)[0]
    assert score is not None
    return score


def group_means(scores: Sequence[float]) -> list[float]:
    """The mean score of each group of samples. Sample `i` is in group `i % groups`."""
    groups = (scores[start::_SCORE_GROUPS] for start in range(min(len(scores), _SCORE_GROUPS)))
    return [sum(group) / len(group) for group in groups]


def pseudo_values(score: float, leave_out_scores: Sequence[float]) -> list[float]:
    """Jackknife pseudo-values, shifted so that their mean is `score`.

    They stand in for group means: their variance over their count estimates the score's.
    """
    count = len(leave_out_scores)
    centre = statistics.fmean(leave_out_scores) if count else 0.0
    return [score + (count - 1) * (centre - without) for without in leave_out_scores]


def _computed(metric: Metric, name: str, sample_scores: Sequence[float] | None) -> Score:
    found = metric.compute()
    others = dict(found) if isinstance(found, Mapping) else {name: found}
    score = others.pop(name)
    groups = group_means(sample_scores or ())
    if sample_scores is not None and not groups and isinstance(metric, JackknifeMetric):
        groups = pseudo_values(float(score), metric.leave_out_scores(_SCORE_GROUPS))
    if not all(map(math.isfinite, groups)):  # which JSON cannot hold
        groups = []
    rounded = tuple(float(f"{group:.4g}") for group in groups)
    return Score(metric=score, other_metrics=others, groups=rounded)
