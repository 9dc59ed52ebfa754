"""A knob's effect as a row for each value, and as plain data."""

from dataclasses import dataclass
from typing import TypedDict

from sweeper.config.knobs import KnobValue
from sweeper.report.effects.effect import Basis, Effect, EffectSize, TrialCounts
from sweeper.report.effects.levels import Level
from sweeper.report.statistics.intervals import possible_scores


@dataclass(frozen=True)
class EffectRow:
    """The anchor as it is, or would be, with this value."""

    level: Level
    roles: tuple[str, ...]
    tally: TrialCounts
    gain: EffectSize | None  # None for the anchor's own value
    speedup: EffectSize | None
    metric: float | None
    epoch_time_s: float | None


def rows_of(effect: Effect) -> list[EffectRow]:
    """A row for each of the knob's values, compared with the anchor's own."""
    state, anchor, rows = effect.state, effect.anchor, []
    own_time_s = effect.timed_anchor.epoch_time_s
    assert anchor.metric is not None and own_time_s is not None and state.baseline is not None
    holders = {"pick": effect.pick, "baseline": state.baseline}
    if effect.around == "baseline" and anchor is not state.baseline:
        holders["stand-in"] = anchor
    level_by_role = {role: effect.level_of(it.knobs[effect.knob]) for role, it in holders.items()}
    least, most = possible_scores(state)
    for level in effect.levels:
        is_own = level == effect.reference
        gain = None if is_own or not state.spec.has_metric else effect.gain(effect.reference, level)
        speedup = None if is_own else effect.speedup(effect.reference, level)
        metric = anchor.metric if is_own and state.spec.has_metric else None
        if gain and gain.amount is not None:
            metric = min(most, max(least, anchor.metric + gain.amount))
        time_s = own_time_s if is_own else None
        if speedup and speedup.amount:
            time_s = own_time_s / speedup.amount
        roles = tuple(role for role in level_by_role if level_by_role[role] == level)
        rows.append(EffectRow(level, roles, effect.tally(level), gain, speedup, metric, time_s))
    return rows


class LevelFacts(TypedDict):
    """A knob's value, or a part of its range, in JSON."""

    value: KnobValue
    up_to: float | None


class ChangeFacts(TypedDict):
    """The gain and the speed-up between two values, in JSON."""

    metric_gain: float | None
    metric_gain_interval: list[float] | None
    metric_gain_basis: Basis | None
    speedup: float | None
    speedup_interval: list[float] | None
    speedup_basis: Basis | None


class RowFacts(LevelFacts, ChangeFacts):
    """One of an effect's `rows`."""

    metric: float | None
    epoch_time_s: float | None
    complete_trials: int
    timed_trials: int
    part_trained_trials: int
    failed_trials: int


_Ends = TypedDict("_Ends", {"from": LevelFacts, "to": LevelFacts})


class StepFacts(_Ends, ChangeFacts):
    """An effect's `change`: the step that its summary is about."""


def level_facts(level: Level) -> LevelFacts:
    """A level as plain data."""
    return {"value": level.value, "up_to": level.up_to}


def row_facts(row: EffectRow) -> RowFacts:
    """A row as plain data."""
    return {
        **level_facts(row.level),
        "metric": row.metric,
        "epoch_time_s": row.epoch_time_s,
        **change_facts(row.gain, row.speedup),
        "complete_trials": row.tally.finished,
        "timed_trials": row.tally.timed,
        "part_trained_trials": row.tally.stopped,
        "failed_trials": row.tally.failed,
    }


def change_facts(gain: EffectSize | None, speedup: EffectSize | None) -> ChangeFacts:
    """A gain and a speed-up as plain data."""
    return {
        "metric_gain": gain.amount if gain else None,
        "metric_gain_interval": list(gain.interval) if gain and gain.interval else None,
        "metric_gain_basis": gain.basis if gain else None,
        "speedup": speedup.amount if speedup else None,
        "speedup_interval": list(speedup.interval) if speedup and speedup.interval else None,
        "speedup_basis": speedup.basis if speedup else None,
    }
