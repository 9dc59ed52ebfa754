"""A card for each knob: a sentence, and a bar for each value's score and time."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.text import counted
from sweeper.report.commands import command_line
from sweeper.report.effects.knob import KnobEffects, all_knob_effects
from sweeper.report.effects.table import EffectRow
from sweeper.report.effects.words import EffectCells, Explanation
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial

_MOST_ROWS = 12


@dataclass(frozen=True)
class CardRow:
    """One value of the knob, with its bars."""

    cells: EffectCells
    label: str
    is_anchor: bool
    # In percent of the column's width.
    score_at: float | None
    score_span: tuple[float, float] | None
    time_width: float | None


@dataclass(frozen=True)
class CardSide:
    """The knob's effect around one trial."""

    explanation: Explanation
    rows: list[CardRow]
    notes: list[str]


@dataclass(frozen=True)
class KnobCard:
    """What the page shows of one knob."""

    knob: str
    is_speed_only: bool
    lead: CardSide
    other: CardSide | None
    step: tuple[int, int] | None  # the lead's rows that its headline compares
    sentences: dict[str, str]  # by "FROM TO", which are rows of the lead
    list_command: str | None  # None if the card has every value
    measure_command: str | None  # None if nothing is left to measure
    is_known: bool


def knob_cards(state: SweepState, pick: Trial, folder: Path) -> list[KnobCard]:
    """A card for each varied knob. All share one scale of scores, so they compare by eye."""
    found = all_knob_effects(state, pick)
    rows = [row for effects in found for side in effects.sides for row in side.rows]
    scores = [row.metric for row in rows if row.metric is not None]
    scores += [end for row in rows for end in _score_ends(row) or ()]
    low, high = min(scores, default=0), max(scores, default=1)
    if state.spec.data.chance is not None:
        low, high = max(0, low), min(1, high)
    return [_card(effects, (low, high), folder) for effects in found]


def _card(effects: KnobEffects, scale: tuple[float, float], folder: Path) -> KnobCard:
    lead, step = effects.lead, effects.lead.step
    levels = [row.level for row in _shown_rows(lead)]
    explain = command_line("explain", folder, "--knob", effects.knob)
    is_cut = any(len(side.rows) > _MOST_ROWS for side in effects.sides)
    return KnobCard(
        knob=effects.knob,
        is_speed_only=lead.effect.is_speed_only,
        lead=_card_side(lead, scale),
        other=_card_side(effects.other, scale) if effects.other else None,
        step=(levels.index(step[0]), levels.index(step[1])) if step else None,
        sentences={
            f"{start} {end}": lead.sentence(levels[start], levels[end])
            for start, end in itertools.permutations(range(len(levels)), 2)
        },
        list_command=explain if is_cut else None,
        measure_command=f"{explain} --measure" if effects.is_worth_measuring else None,
        is_known=effects.is_known,
    )


def _card_side(side: Explanation, scale: tuple[float, float]) -> CardSide:
    rows = _shown_rows(side)
    slowest_s = max(row.epoch_time_s or 0 for row in rows)

    def at(metric: float) -> float:
        low, high = scale
        return 100 * min(1, max(0, (metric - low) / (high - low))) if high > low else 50

    notes = side.notes()
    if left_out := len(side.rows) - len(rows):
        notes.append(f"Left out: {counted(left_out, 'more value')}.")
    card_rows = [
        CardRow(
            cells=side.cells(row),
            label=row.level.label,
            is_anchor=row.speedup is None,
            score_at=None if row.metric is None else at(row.metric),
            score_span=(at(ends[0]), at(ends[1])) if (ends := _score_ends(row)) else None,
            time_width=100 * row.epoch_time_s / slowest_s if row.epoch_time_s else None,
        )
        for row in rows
    ]
    return CardSide(side, card_rows, notes)


def _shown_rows(side: Explanation) -> list[EffectRow]:
    """Those that the headline names, then those with the most trials, in the knob's own order."""
    step = side.step or ()
    by_interest = sorted(
        side.rows,
        key=lambda row: (
            row.level not in step and not row.roles,
            -row.tally.finished,
            -row.tally.timed,
        ),
    )
    return sorted(by_interest[:_MOST_ROWS], key=side.rows.index)


def _score_ends(row: EffectRow) -> tuple[float, float] | None:
    if row.metric is None or not row.gain or row.gain.amount is None or not row.gain.interval:
        return None
    low, high = row.gain.interval
    return row.metric + low - row.gain.amount, row.metric + high - row.gain.amount
