"""A card for each knob: a sentence, and a bar for each value's score and time."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from sweeper.core.state import SweepState
from sweeper.core.trial import Trial
from sweeper.report.answer import command_line
from sweeper.report.effects.effect import effects_of
from sweeper.report.effects.table import Row
from sweeper.report.effects.words import Cells, Explanation, explanations

_MOST_ROWS = 12


@dataclass(frozen=True)
class CardRow:
    cells: Cells
    label: str
    is_anchor: bool
    # In percent of the column's width.
    score_at: float | None
    score_span: tuple[float, float] | None
    time_width: float | None


@dataclass(frozen=True)
class Card:
    knob: str
    is_speed_only: bool
    headline: str
    step: tuple[int, int] | None  # the rows that the headline compares
    sentences: dict[str, str]  # by "FROM TO", which are rows
    rows: list[CardRow]
    notes: list[str]
    settle: str | None  # the command that would
    is_known: bool


def knob_cards(state: SweepState, pick: Trial, place: Path) -> list[Card]:
    found = explanations(effects_of(state, pick))
    scores = [it for one in found for row in one.rows for it in (row.metric,) if it is not None]
    ends = [end for one in found for row in one.rows for end in _score_ends(row) or ()]
    low, high = min(scores + ends, default=0), max(scores + ends, default=1)
    if state.spec.data.chance is not None:
        low, high = max(0, low), min(1, high)
    return [_card(one, (low, high), place) for one in found]


def _card(one: Explanation, scale: tuple[float, float], place: Path) -> Card:
    """All cards share one scale of scores, so that knobs can be compared by eye."""
    step = one.step or ()
    rows = sorted(
        one.rows,
        key=lambda it: (it.level not in step and not it.roles, -it.tally.finished, -it.tally.timed),
    )
    rows = sorted(rows[:_MOST_ROWS], key=one.rows.index)
    levels, slowest_s = [it.level for it in rows], max(it.epoch_time_s or 0 for it in rows)

    def at(metric: float) -> float:
        low, high = scale
        return 100 * min(1, max(0, (metric - low) / (high - low))) if high > low else 50

    left_out = len(one.rows) - len(rows)
    return Card(
        knob=one.knob,
        is_speed_only=one.effect.is_speed_only,
        headline=one.headline,
        step=(levels.index(step[0]), levels.index(step[1])) if step else None,
        sentences={
            f"{start} {end}": one.sentence(levels[start], levels[end])
            for start, end in itertools.permutations(range(len(levels)), 2)
        },
        rows=[
            CardRow(
                cells=one.cells(row),
                label=row.level.label,
                is_anchor=row.speedup is None,
                score_at=None if row.metric is None else at(row.metric),
                score_span=(at(ends[0]), at(ends[1])) if (ends := _score_ends(row)) else None,
                time_width=100 * row.epoch_time_s / slowest_s if row.epoch_time_s else None,
            )
            for row in rows
        ],
        notes=one.notes() + [f"`sweeper explain` lists {left_out} more values."] * bool(left_out),
        settle=command_line("explain", place, "--knob", one.knob, "--measure")
        if one.is_worth_measuring
        else None,
        is_known=one.is_known,
    )


def _score_ends(row: Row) -> tuple[float, float] | None:
    if row.metric is None or not row.gain or row.gain.amount is None or not row.gain.interval:
        return None
    low, high = row.gain.interval
    return row.metric + low - row.gain.amount, row.metric + high - row.gain.amount
