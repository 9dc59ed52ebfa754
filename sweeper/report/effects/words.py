"""A knob's effect in sentences and table cells, the same in the terminal and in the report."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from sweeper.base.text import counted, some_of
from sweeper.base.units import format_duration
from sweeper.config.goal import format_gain, format_metric
from sweeper.config.knobs import KnobValue, format_knobs, format_value
from sweeper.config.variation import FRAMES_KNOB, STRIDE_KNOB
from sweeper.report.effects.effect import Effect, EffectSize, window_of
from sweeper.report.effects.levels import Level
from sweeper.report.effects.regression import LEAST_TRIALS
from sweeper.report.effects.table import (
    EffectRow,
    RowFacts,
    StepFacts,
    change_facts,
    level_facts,
    row_facts,
    rows_of,
)
from sweeper.report.statistics.intervals import CONFIDENCE
from sweeper.report.timing import format_speedup, format_speedup_interval
from sweeper.state.trial import SAME_TIME

LEGEND = (
    "~ marks an estimate from trials that differ in other knobs too, or a single run. The rest is "
    f"measured on trials that differ in this knob alone. Intervals are at {CONFIDENCE:.0%}."
)
TOO_FEW = "The trials are too few or too confounded to say what these do"
_UNKNOWN = {"too_few": "too few trials", "confounded": "confounded"}
_ROUGH = ("estimated", "one_run")
_SAME_WINDOW = 1.25  # closer than this, two clips span about as much of a video


@dataclass(frozen=True)
class EffectCells:
    """One value's row, as text."""

    value: str
    metric: str
    gain: str
    epoch_time: str
    speedup: str
    trials: str


class ExplanationFacts(TypedDict):
    """A knob's effect around one trial, in `explain --json`."""

    trial: int
    timed_trial: int
    summary: str
    change: StepFacts | None
    rows: list[RowFacts]
    notes: list[str]


class Explanation:
    """A knob's effect around one trial, in words."""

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
        by_role = {role: row.level for row in others for role in row.roles}
        if self.effect.around == "pick" and "baseline" in by_role:
            return by_role["baseline"], own
        if self.effect.around == "baseline" and "pick" in by_role:
            return own, by_role["pick"]
        return own, max(others, key=lambda it: (it.metric is not None, _size(it.speedup))).level

    @property
    def name(self) -> str:
        """What to call the trial whose other knobs are kept."""
        effect = self.effect
        if effect.around == "pick":
            return "pick" if effect.anchor is effect.pick else "earlier pick"
        return "baseline" if effect.anchor is effect.state.baseline else "baseline's stand-in"

    @cached_property
    def support(self) -> tuple[int, int, int]:
        """How many figures come from two trials: of a fair pair, of any, and with repeated runs.

        If the user asked about some values, only that step counts.
        """
        effect = self.effect
        steps = [(effect.reference, row.level) for row in self.rows if row.speedup]
        fair = direct = repeated = 0
        for step in [self.step] if self._asked and self.step else steps:
            bases = [effect.speedup(*step).basis]
            bases += [effect.gain(*step).basis] if self._spec.has_metric else []
            count = bases.count("measured") + bases.count("one_run")
            fair += count if all(map(self._is_fair, step)) else 0
            direct, repeated = direct + count, repeated + bases.count("measured")
        return fair, direct, repeated

    @property
    def weight(self) -> float:
        """How much the knob is known to matter, for ranking the knobs."""
        gains = [abs(it.gain.amount or 0) for it in self.rows if it.gain and _is_clear(it.gain, 0)]
        scale = abs(self.effect.anchor.metric or 0) or 1
        speedups = [_size(row.speedup) for row in self.rows if _is_clear(row.speedup, 1)]
        return max(speedups, default=0) + 5 * max(gains, default=0) / scale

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
    def is_clear(self) -> bool:
        """Whether the headline tells of a change in time or score that is more than noise."""
        if self.step is None:
            return False
        gain = self.effect.gain(*self.step) if self._spec.has_metric else None
        return _is_clear(self.effect.speedup(*self.step), 1) or _is_clear(gain, 0)

    @property
    def is_worth_measuring(self) -> bool:
        """Whether an ablation would tell more: not of a failing value, nor without fresh seeds."""
        final = ["measured", "speed_only"] + ([] if self._spec.fresh_seeds else ["one_run"])
        is_unfair = not all(self._is_fair(row.level) for row in self.rows)
        return is_unfair or any(
            change.basis not in final
            for row in self.rows
            if not self.effect.failed_variant(row.level)
            for change in filter(None, (row.gain, row.speedup))
        )

    def sentence(self, start: Level, end: Level) -> str:
        """What going from `start` to `end` does to the epoch time and the score."""
        parts = [self._time_words(start, end)]
        parts += [self._score_words(start, end)] if self._spec.has_metric else []
        if windows := self._changed_window(start, end):
            before, after = windows
            parts.append(f"The clip's window changed too, from {before} to {after} frames.")
        return f"From {start.label} to {end.label}, {' '.join(parts)}"

    def cells(self, row: EffectRow) -> EffectCells:
        tally, anchor = row.tally, self.effect.timed_anchor
        counts = [f"{tally.finished} finished", f"{tally.timed} timed"]
        counts += [f"{tally.failed} failed"] if tally.failed else []
        is_rough_time = row.speedup.basis in _ROUGH if row.speedup else anchor.epoch_time_estimated
        time_mark = "~" if is_rough_time else ""
        score_mark = "~" if row.gain and row.gain.basis in _ROUGH else ""
        whose = ", ".join(f"{role}'s" for role in row.roles)
        return EffectCells(
            value=f"{row.level.label} ({whose})" if whose else row.level.label,
            metric="" if row.metric is None else score_mark + format_metric(row.metric),
            gain=gain_cell(row.gain),
            epoch_time=time_mark + format_duration(row.epoch_time_s) if row.epoch_time_s else "",
            speedup=_speedup_cell(row.speedup),
            trials=", ".join(counts),
        )

    def notes(self) -> list[str]:
        """What a reader of the rows should also know."""
        effect, notes = self.effect, []
        if effect.around == "pick" and effect.anchor is not effect.pick:
            notes.append(f"The other knobs are trial {effect.anchor.number}'s, an earlier pick.")
        notes += self.timing_notes()
        for row in self.rows:
            setting = f"{self.knob}={row.level.label}"
            is_estimate = row.gain is not None and row.gain.basis == "estimated"
            if is_estimate and row.tally.stopped > row.tally.finished:
                notes.append(
                    f"With {setting}, {row.tally.stopped} less promising trials were left "
                    "unfinished, so its score is flattered."
                )
            if self._spec.has_metric and (within := effect.variants_within(row.level)):
                scores = [
                    f"{format_metric(trial.metric or 0)} at {format_value(trial.knobs[self.knob])}"
                    for trial in within
                ]
                notes.append(
                    f"With {setting}, trials that differ from trial {effect.anchor.number} in "
                    f"{self.knob} alone scored {some_of(scores)}."
                )
            if failed := effect.failed_variant(row.level):
                notes.append(f"With {setting} it fails ({failed.status}): {failed.cause}")
            notes += self.side_changes(row.level)
        return notes

    def timing_notes(self) -> list[str]:
        """Says so if the times are not at the anchor's own speed knobs."""
        anchor, timed = self.effect.anchor, self.effect.timed_anchor
        probed = {name: value for name, value in timed.knobs.items() if value != anchor.knobs[name]}
        if not probed:
            return []
        return [
            f"Times are compared with trial {timed.number}, which is the {self.name} with "
            f"{format_knobs(probed)}, since probes chose the other trials' speed knobs too."
        ]

    def side_changes(self, level: Level) -> list[str]:
        """What else differs between the anchor and the trial that stands for this value."""
        effect, setting, notes = self.effect, f"{self.knob}={level.label}", []
        timed, told = effect.timed_variant(level), {self.knob}
        if stride := self._stride_words(level):
            notes.append(f"With {setting}, {stride}.")
            told.add(STRIDE_KNOB)
        others = [
            name
            for name in self._spec.open_knobs
            if timed and name not in told and timed.knobs[name] != effect.timed_anchor.knobs[name]
        ]
        if others:
            notes.append(f"With {setting}, {some_of(others)} changed too.")
        return notes

    def facts(self) -> ExplanationFacts:
        """The effect as plain data."""
        effect, step = self.effect, self.step
        change: StepFacts | None = None
        if step:
            gain = effect.gain(*step) if self._spec.has_metric else None
            start, end = map(level_facts, step)
            change = {"from": start, "to": end, **change_facts(gain, effect.speedup(*step))}
        return {
            "trial": effect.anchor.number,
            "timed_trial": effect.timed_anchor.number,
            "summary": self.headline,
            "change": change,
            "rows": [row_facts(row) for row in self.rows],
            "notes": self.notes(),
        }

    def _is_fair(self, level: Level) -> bool:
        variant = self.effect.variant(level)
        return variant is None or self.effect.is_fair(variant)

    def _changed_window(self, start: Level, end: Level) -> tuple[int, int] | None:
        """The frames that a clip spans before and after, if the trials compared differ in that."""
        if self.knob != FRAMES_KNOB:
            return None
        before, after = (
            window_of(variant) if (variant := self.effect.variant(level)) else None
            for level in (start, end)
        )
        if before and after and max(before, after) > _SAME_WINDOW * min(before, after):
            return before, after
        return None

    def _stride_words(self, level: Level) -> str | None:
        effect, variant = self.effect, self.effect.variant(level)
        if self.knob != FRAMES_KNOB or variant is None or not window_of(variant):
            return None
        stride = variant.knobs[STRIDE_KNOB]
        has_moved = stride != effect.anchor.knobs[STRIDE_KNOB]
        words = f"{STRIDE_KNOB} {'is' if has_moved else 'stayed at'} {stride}"
        if windows := self._changed_window(effect.reference, level):
            nearest = ", the nearest that the space allows" if effect.is_fair(variant) else ""
            return f"{words}{nearest}, so a clip spans {windows[1]} frames, not {windows[0]}"
        return f"{words}, which keeps the clip's window" if has_moved else None

    def _time_words(self, start: Level, end: Level) -> str:
        change = self.effect.speedup(start, end)
        if change.amount is None:
            return f"the time is unknown: {self._why_unknown(change, start, end, 'timed')}."
        ends = _speedup_ends(change.amount, change.interval)
        if not _is_clear(change, 1):
            return f"an epoch shows no clear change{ends}."
        about = "about " if change.basis in _ROUGH else ""
        words = f"an epoch is {about}{format_speedup(change.amount)}"
        return f"{words}{ends or ', from too few timings to know how much of that is noise'}."

    def _score_words(self, start: Level, end: Level) -> str:
        change, name = self.effect.gain(start, end), self._spec.metric_name
        if change.basis == "speed_only":
            is_exact = self._spec.traits.controls_loader
            return "The score cannot change." if is_exact else "The score is taken to stay."
        if change.amount is None:
            return f"The score is unknown: {self._why_unknown(change, start, end, 'finished')}."
        if not _is_clear(change, 0):
            return f"There is no clear change in {name}: {gain_cell(change)}."
        way = "falls" if change.amount < 0 else "rises"
        words = f"The {name} {way} by {'about ' if change.basis == 'estimated' else ''}"
        words += format_metric(abs(change.amount))
        if change.interval:
            runs = ", on one run each" if change.basis == "one_run" else ""
            return f"{words} (a change of {' to '.join(map(format_gain, change.interval))}){runs}."
        return f"{words}, on one run each, so part of that is luck."

    def _why_unknown(self, change: EffectSize, start: Level, end: Level, what: str) -> str:
        if change.confounders:
            return f"{some_of(change.confounders)} always changed along with it"
        counts = {level.label: getattr(self.effect.tally(level), what) for level in (start, end)}
        label = min(counts, key=counts.__getitem__)
        done = "finished" if what == "finished" else "was timed"
        if counts[label] >= LEAST_TRIALS:
            return f"too few trials {done.replace('was', 'were')}"
        how_many = f"only {counted(counts[label], 'trial')}" if counts[label] else "no trial"
        return f"{how_many} {done} with {label}"


def _is_clear(change: EffectSize | None, nothing: float) -> bool:
    """Whether a change is more than noise. `nothing` is 0 for a gain, and 1 for a speed-up."""
    if change is None or change.amount is None or change.amount == nothing:
        return False
    if nothing and _size(change) <= math.log(SAME_TIME):
        return False
    return change.interval is None or not change.interval[0] <= nothing <= change.interval[1]


def _size(speedup: EffectSize | None) -> float:
    return abs(math.log(speedup.amount)) if speedup and speedup.amount else -1.0


def gain_cell(change: EffectSize | None) -> str:
    """A gain with its interval, or why it is unknown."""
    if change is None or change.amount is None:
        return _UNKNOWN[change.basis] if change else ""
    if change.basis == "speed_only":
        return "the same"
    detail = " to ".join(map(format_gain, change.interval)) if change.interval else "one run"
    return f"{format_gain(change.amount)} ({detail})"


def _speedup_cell(change: EffectSize | None) -> str:
    if change is None or change.amount is None:
        return _UNKNOWN[change.basis] if change else ""
    words = format_speedup(change.amount) if _is_clear(change, 1) else "no clear change"
    return words + _speedup_ends(change.amount, change.interval)


def _speedup_ends(speedup: float, interval: tuple[float, float] | None) -> str:
    return f" ({format_speedup_interval(speedup, interval)})" if interval else ""
