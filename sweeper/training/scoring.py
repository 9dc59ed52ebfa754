"""From each rank's metric to the validation's one score."""

from collections.abc import Mapping, Sequence

from sweeper.core.events import Score
from sweeper.training.task import MergingMetric, Metric
from sweeper.training.team import Team

_SCORE_GROUPS = 200  # few enough for one message


def team_score(metric: Metric, name: str, team: Team) -> Score:
    """Every rank gets the same. A metric that cannot merge has been given all by the leader."""
    if isinstance(metric, MergingMetric):
        metric, *others = team.gather(metric)
        for other in others:
            metric.merge(other)
    if team.size > 1 and hasattr(metric, "sync_on_compute"):
        # One of torchmetrics would wait for the other ranks, which do not compute.
        vars(metric).update(sync_on_compute=False, _to_sync=False)
    score = team.gather(_computed(metric, name) if team.is_leader else None)[0]
    assert score is not None
    return score


def group_means(scores: Sequence[float]) -> tuple[float, ...]:
    groups = (scores[start::_SCORE_GROUPS] for start in range(min(len(scores), _SCORE_GROUPS)))
    return tuple(float(f"{sum(group) / len(group):.4g}") for group in groups)


def _computed(metric: Metric, name: str) -> Score:
    found = metric.compute()
    if not isinstance(found, Mapping):
        return Score(metric=found)
    others = dict(found)
    return Score(metric=others.pop(name), other_metrics=others)
