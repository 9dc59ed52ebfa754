"""A sweep's answer in three lines, and the few cautions that could change what its user does."""

from typing import NamedTuple

from sweeper.config.goal import format_metric
from sweeper.report.comparison import describe_interval, format_change, metric_word, short_name
from sweeper.report.notices import pressing_notices
from sweeper.report.plan import describe_fidelity
from sweeper.report.recommendation import Recommendation
from sweeper.report.statistics.intervals import CONFIDENCE
from sweeper.report.timing import format_epoch_time, format_speedup, why_baseline_is_slow
from sweeper.state.front import default_pick, points_of
from sweeper.state.sweep import SweepState


class Answer(NamedTuple):
    """Three plain sentences, each of which usually fits a line of 100 columns."""

    speed: str  # which trial, and how much faster
    score: str  # what it gains or loses against the baseline
    bottleneck: str  # why the job was slow


def answer_of(state: SweepState, found: Recommendation) -> Answer:
    """What every view of a sweep leads with."""
    slow = why_baseline_is_slow(state) or "What slows the baseline down was not measured."
    return Answer(_speed(state, found), _score(state, found), slow)


def cautions_of(state: SweepState, found: Recommendation | None) -> list[str]:
    """What no summary may leave out: of the pick, if there is one, and of the sweep."""
    return [*(found.cautions if found else ()), *pressing_notices(state)]


def _speed(state: SweepState, found: Recommendation) -> str:
    trial, anchor = found.pick.trial, found.anchor
    own, rival = f"{format_epoch_time(trial)} an epoch", short_name(anchor.trial)
    role = "the pick" if state.phase == "finished" else "the pick so far"
    if found.pick != default_pick(state):
        role = "your choice"
    elif trial.number == anchor.trial.number:
        is_alone = len(points_of(state.trials)) == 1
        why = "no other trial has finished" if is_alone else "nothing is shown to beat it"
        return f"Trial {trial.number}, {rival}, is {role} at {own}: {why}."
    start = f"Trial {trial.number} is {role}"
    if trial.number == anchor.trial.number:
        return f"{start}: {rival} itself, at {own}."
    if anchor.speedup is None:
        return f"{start}, at {own}. There is no fair comparison with {rival}'s time."
    times = f"{own} against {format_epoch_time(anchor.trial)}"
    return f"{start}: {format_speedup(anchor.speedup)} as {rival} ({times})."


def _score(state: SweepState, found: Recommendation) -> str:
    if not state.spec.has_metric:
        return "Only speed was measured, so check that it still learns as well."
    trial, other, gain = found.pick.trial, found.anchor.trial, found.anchor.gain
    own = f"Its {metric_word(state)} is {format_metric(found.score.value)}"
    confidence = f"{CONFIDENCE:.0%} interval"
    if gain is None or trial.training == other.training:
        if interval := found.score.interval:
            own += f" ({confidence} {' to '.join(map(format_metric, interval.ends))})"
        if trial.number == other.number:
            return f"{own}, trained {describe_fidelity(state)}."
        if gain is None:
            return f"{own}; {short_name(other)} has none to compare."
        return f"{own}, like {short_name(other)}'s: only speed knobs differ."
    change = format_change(trial, gain.value)
    kind = "better" if trial.sign * gain.value > 0 else "worse"
    if gain.interval is None:
        verdict = "no change" if float(change) == 0 else f"a change of {change} ({kind})"
        return f"{own}, {verdict}, with too few runs for an interval."
    verdict = "not clearly better or worse" if gain.interval.holds_zero else f"clearly {kind}"
    ends = describe_interval(trial, gain.interval)
    return f"{own}, a change of {change} ({confidence} {ends}): {verdict}."
