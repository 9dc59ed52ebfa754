"""A knob's effect in sentences and table cells, the same in the terminal and in the report."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sweeper.core.goal import format_gain, format_metric
from sweeper.core.intervals import CONFIDENCE
from sweeper.core.knobs import KnobValue, format_value
from sweeper.core.text import counted, some_of
from sweeper.core.trial import SAME_TIME
from sweeper.core.units import format_duration
from sweeper.report.effects.effect import Change, Effect
from sweeper.report.effects.levels import Level
from sweeper.report.effects.regression import LEAST_TRIALS
from sweeper.report.effects.table import Row, change_facts, level_facts, row_facts, rows_of
from sweeper.report.pace import format_pace, format_pace_interval

LEGEND = (
    "~ marks an estimate from trials that differ in other knobs too, or a single run. The rest is "
    f"measured on trials that differ in this knob alone. Intervals are at {CONFIDENCE:.0%}."
)
TOO_FEW = "The trials are too few or too confounded to say what these do"
_UNKNOWN = {"too_few": "too few trials", "confounded": "confounded"}
_ROUGH = ("estimated", "one_run")


@dataclass(frozen=True)
class Cells:
    value: str
    metric: str
    gain: str
    epoch_time: str
    speedup: str
    trials: str


class Explanation:
    def __init__(self, effect: Effect, asked: tuple[KnobValue, ...] = ()) -> None:
        self.effect, self.knob, self._spec = effect, effect.knob, effect.state.spec
        self._asked = [level for value in asked if (level := effect.level_of(value))]
        self.rows = rows_of(effect)

    @cached_property
    def step(self) -> tuple[Level, Level] | None:
        """The change that a reader most likely asks about."""
        own = self.effect.reference
        if len(self._asked) > 1:
            return self._asked[0], self._asked[-1]
        if self._asked and self._asked[0] != own:
            return own, self._asked[0]
        if not (others := [row for row in self.rows if row.level != own]):
            return None
        if baseline := next((row for row in others if "baseline" in row.roles), None):
            return baseline.level, own
        return own, max(others, key=lambda it: (it.metric is not None, _size(it.speedup))).level

    @property
    def weight(self) -> float:
        """For putting first the knobs that are known to matter most."""
        gains = [
            abs(row.gain.amount or 0) for row in self.rows if _is_clear(row.gain, 0) and row.gain
        ]
        scale = abs(self.effect.anchor.metric or 0) or 1
        paces = [_size(row.speedup) for row in self.rows if _is_clear(row.speedup, 1)]
        return max(paces, default=0) + 5 * max(gains, default=0) / scale

    @property
    def headline(self) -> str:
        return self.sentence(*self.step) if self.step else "Every trial had the same value."

    @property
    def is_known(self) -> bool:
        """Whether anything at all can be said."""
        found = [row.speedup for row in self.rows]
        found += [row.gain for row in self.rows if not self.effect.is_speed_only]
        return any(change and change.amount is not None for change in found)

    @property
    def is_worth_measuring(self) -> bool:
        """Not for a value with which the anchor fails, nor for single runs that were asked for."""
        settled = {"measured", "speed_only", *["one_run"] * (not self._spec.fresh_seeds)}
        return any(
            change.basis not in settled
            for row in self.rows
            if not self.effect.failed_rung(row.level)
            for change in filter(None, (row.gain, row.speedup))
        )

    def sentence(self, start: Level, end: Level) -> str:
        parts = [self._time_words(start, end)]
        parts += [self._score_words(start, end)] * self._spec.has_metric
        return f"From {start.label} to {end.label}, {' '.join(parts)}"

    def cells(self, row: Row) -> Cells:
        tally, anchor = row.tally, self.effect.anchor
        counts = [f"{tally.finished} finished", f"{tally.timed} timed"]
        counts += [f"{tally.failed} failed"] * bool(tally.failed)
        is_rough_time = row.speedup.basis in _ROUGH if row.speedup else anchor.epoch_time_estimated
        is_rough_score = row.gain is not None and row.gain.basis in _ROUGH
        whose = ", ".join(f"{role}'s" for role in row.roles)
        return Cells(
            value=row.level.label + f" ({whose})" * bool(whose),
            metric="" if row.metric is None else "~" * is_rough_score + format_metric(row.metric),
            gain=_gain_cell(row.gain),
            epoch_time="~" * is_rough_time + format_duration(row.epoch_time_s)
            if row.epoch_time_s
            else "",
            speedup=_speedup_cell(row.speedup),
            trials=", ".join(counts),
        )

    def notes(self) -> list[str]:
        effect, notes = self.effect, []
        if effect.anchor is not effect.pick:
            notes.append(f"The other knobs are trial {effect.anchor.number}'s, an earlier pick.")
        for row in self.rows:
            setting = f"{self.knob}={row.level.label}"
            is_estimate = row.gain is not None and row.gain.basis == "estimated"
            if is_estimate and row.tally.stopped > row.tally.finished:
                notes.append(
                    f"With {setting}, {row.tally.stopped} less promising trials were left "
                    "unfinished, so its score is flattered."
                )
            if self._spec.has_metric and (within := effect.rungs_within(row.level)):
                scores = [
                    f"{format_metric(it.metric or 0)} at {format_value(it.knobs[self.knob])}"
                    for it in within
                ]
                notes.append(
                    f"With {setting}, trials that differ from trial {effect.anchor.number} in "
                    f"{self.knob} alone scored {some_of(scores)}."
                )
            if failed := effect.failed_rung(row.level):
                notes.append(f"With {setting} it fails ({failed.status}): {failed.cause}")
            rung = effect.timed_rung(row.level)
            settled = [
                name
                for name in self._spec.open_knobs
                if rung and name != self.knob and rung.knobs[name] != effect.anchor.knobs[name]
            ]
            if settled:
                notes.append(f"With {setting}, {some_of(settled)} changed too.")
        return notes

    def facts(self) -> dict[str, Any]:
        effect, step = self.effect, self.step
        change = None
        if step:
            gain = effect.gain(*step) if self._spec.has_metric else None
            change = {"from": level_facts(step[0]), "to": level_facts(step[1])}
            change |= change_facts(gain, effect.speedup(*step))
        return {
            "knob": self.knob,
            "speed_only": effect.is_speed_only,
            "trial": effect.anchor.number,
            "summary": self.headline,
            "change": change,
            "rows": [row_facts(row) for row in self.rows],
            "notes": self.notes(),
        }

    def _time_words(self, start: Level, end: Level) -> str:
        change = self.effect.speedup(start, end)
        if change.amount is None:
            return f"the time is unknown: {self._why_unknown(change, start, end, 'timed')}."
        ends = _pace_ends(change.amount, change.interval)
        if not _is_clear(change, 1):
            return f"an epoch shows no clear change{ends}."
        words = f"an epoch is {'about ' * (change.basis in _ROUGH)}{format_pace(change.amount)}"
        return f"{words}{ends or ', from too few timings to know how much of that is noise'}."

    def _score_words(self, start: Level, end: Level) -> str:
        change, name = self.effect.gain(start, end), self._spec.metric_name
        if change.basis == "speed_only":
            return "The score cannot change."
        if change.amount is None:
            return f"The score is unknown: {self._why_unknown(change, start, end, 'finished')}."
        if not _is_clear(change, 0):
            return f"There is no clear change in {name}: {_gain_cell(change)}."
        way = "falls" if change.amount < 0 else "rises"
        words = f"The {name} {way} by {'about ' * (change.basis == 'estimated')}"
        words += format_metric(abs(change.amount))
        if change.interval:
            return f"{words} ({_gain_ends(change.interval)})."
        return f"{words}, on one run each, so part of that is luck."

    def _why_unknown(self, change: Change, start: Level, end: Level, what: str) -> str:
        if change.confounders:
            return f"{some_of(change.confounders)} always changed along with it"
        counts = {level.label: getattr(self.effect.tally(level), what) for level in (start, end)}
        label = min(counts, key=counts.__getitem__)
        done = "finished" if what == "finished" else "was timed"
        if counts[label] >= LEAST_TRIALS:
            return f"too few trials {done.replace('was', 'were')}"
        how_many = f"only {counted(counts[label], 'trial')}" if counts[label] else "no trial"
        return f"{how_many} {done} with {label}"


def explanations(effects: list[Effect]) -> list[Explanation]:
    """Learning knobs before speed knobs, and of each the weightiest first."""
    found = [Explanation(effect) for effect in effects]
    return sorted(found, key=lambda it: (it.effect.is_speed_only, -it.weight))


def _is_clear(change: Change | None, nothing: float) -> bool:
    """`nothing` is the amount that stands for no change: 0 for a gain, 1 for a speed-up."""
    if change is None or change.amount is None or change.amount == nothing:
        return False
    if nothing and _size(change) <= math.log(SAME_TIME):
        return False
    return change.interval is None or not change.interval[0] <= nothing <= change.interval[1]


def _size(speedup: Change | None) -> float:
    return abs(math.log(speedup.amount)) if speedup and speedup.amount else -1.0


def _gain_ends(interval: tuple[float, float]) -> str:
    return " to ".join(map(format_gain, interval))


def _gain_cell(change: Change | None) -> str:
    if change is None or change.amount is None:
        return _UNKNOWN[change.basis] if change else ""
    if change.basis == "speed_only":
        return "the same"
    detail = _gain_ends(change.interval) if change.interval else "one run"
    return f"{format_gain(change.amount)} ({detail})"


def _speedup_cell(change: Change | None) -> str:
    if change is None or change.amount is None:
        return _UNKNOWN[change.basis] if change else ""
    pace = format_pace(change.amount) if _is_clear(change, 1) else "no clear change"
    return pace + _pace_ends(change.amount, change.interval)


def _pace_ends(speedup: float, interval: tuple[float, float] | None) -> str:
    return f" ({format_pace_interval(speedup, interval)})" if interval else ""
