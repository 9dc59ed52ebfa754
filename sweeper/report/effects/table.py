"""A knob's effect as a row for each value, and as plain data."""

from dataclasses import dataclass
from typing import Any

from sweeper.report.effects.effect import Change, Effect, Tally
from sweeper.report.effects.levels import Level
from sweeper.report.statistics.intervals import possible_scores


@dataclass(frozen=True)
class EffectRow:
    """The anchor as it is, or would be, with this value."""

    level: Level
    roles: tuple[str, ...]
    tally: Tally
    gain: Change | None  # None for the anchor's own value
    speedup: Change | None
    metric: float | None
    epoch_time_s: float | None


def rows_of(effect: Effect) -> list[EffectRow]:
    state, anchor, rows = effect.state, effect.anchor, []
    own_time_s = effect.timed_anchor.epoch_time_s
    assert anchor.metric is not None and own_time_s is not None and state.baseline is not None
    holders = {"pick": effect.pick, "baseline": state.baseline}
    if effect.around == "baseline" and anchor is not state.baseline:
        holders["stand-in"] = anchor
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
        roles = tuple(
            role for role, it in holders.items() if effect.level_of(it.knobs[effect.knob]) == level
        )
        rows.append(EffectRow(level, roles, effect.tally(level), gain, speedup, metric, time_s))
    return rows


def level_facts(level: Level) -> dict[str, Any]:
    return {"value": level.value, "up_to": level.up_to}


def row_facts(row: EffectRow) -> dict[str, Any]:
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


def change_facts(gain: Change | None, speedup: Change | None) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for name, change in {"metric_gain": gain, "speedup": speedup}.items():
        facts[name] = change.amount if change else None
        facts[f"{name}_interval"] = list(change.interval) if change and change.interval else None
        facts[f"{name}_basis"] = change.basis if change else None
    return facts
