"""The answer to "how many frames do I need?": a score and a time for each listed value."""

from dataclasses import dataclass

from sweeper.base.text import counted
from sweeper.config.goal import format_metric
from sweeper.config.variation import FRAMES_KNOB
from sweeper.report.effects.evidence import KnobEvidence
from sweeper.report.effects.knob import knob_effects
from sweeper.report.effects.table import EffectRow
from sweeper.report.effects.words import Explanation, gain_cell
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState


@dataclass(frozen=True)
class FramesTable:
    """The table of clip lengths that ends a sweep, as text."""

    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    notes: list[str]


def frames_table(state: SweepState) -> FramesTable | None:
    """A row for each `rgb_seq_length`. None if the sweep did not vary it, or has no pick.

    Scores are those that the trials really got. Confirming runs may use other validation items, so
    first runs are shown unless every one of the trials was confirmed.
    """
    if FRAMES_KNOB not in state.spec.open_knobs or (pick := default_pick(state)) is None:
        return None
    side = knob_effects(KnobEvidence(state), FRAMES_KNOB, pick.trial).lead
    scored = [trial for row in side.rows if (trial := side.effect.scored_variant(row.level))]
    are_confirmed = all(trial.confirmed for trial in scored)
    score_headings = (state.spec.metric_name, "Change") if state.spec.has_metric else ()
    rows = []
    for row in side.rows:
        cells = side.cells(row)
        scores = _score_cells(side, row, are_confirmed) if state.spec.has_metric else ()
        rows.append((cells.value, *scores, cells.epoch_time, cells.speedup))
    changes = [note for row in side.rows for note in side.side_changes(row.level)]
    return FramesTable(
        title=_title(side, are_confirmed),
        headings=(FRAMES_KNOB, *score_headings, "Epoch", "Pace"),
        rows=rows,
        notes=side.timing_notes() + changes,
    )


def _title(side: Explanation, are_confirmed: bool) -> str:
    state = side.effect.state
    title = f"The {side.name} (trial {side.effect.anchor.number}) with each {FRAMES_KNOB}"
    if not state.spec.has_metric:
        return f"{title}:"
    share = "all" if state.train_share == 1 else f"{state.train_share:.0%} of"
    runs = "confirming runs" if are_confirmed else "one run each"
    return f"{title}, on {share} the data for {counted(state.epochs, 'epoch')} ({runs}):"


def _score_cells(side: Explanation, row: EffectRow, are_confirmed: bool) -> tuple[str, str]:
    """The score, and its change from the anchor's."""
    effect, cells = side.effect, side.cells(row)
    trial = effect.scored_variant(row.level)
    if trial is None:
        if failed := effect.failed_variant(row.level):
            return "", f"fails ({failed.status})"
        return ("", f"not trained; estimated {cells.gain}" if cells.metric else "not trained")
    if are_confirmed:
        return format_metric(trial.metric or 0), cells.gain
    gain = None if trial is effect.anchor else effect.first_run_gain(effect.anchor, trial)
    return format_metric(trial.search_metric or 0), gain_cell(gain)
