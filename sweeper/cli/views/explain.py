"""What `explain` found, as text or as JSON."""

from sweeper.base.text import counted
from sweeper.cli.terminal import Terminal
from sweeper.report.commands import command_line
from sweeper.report.effects.frames import frames_table
from sweeper.report.effects.knob import KnobEffects, explain_document
from sweeper.report.effects.words import LEGEND, TOO_FEW, Explanation
from sweeper.report.notices import notices
from sweeper.results.sweep import Sweep
from sweeper.state.sweep import SweepState


def print_explanations(out: Terminal, sweep: Sweep, found: list[KnobEffects], is_one: bool) -> None:
    """Print a sentence for each knob or, if `is_one`, a row for each value of the one asked for."""
    spec = sweep.state.spec
    if out.as_json:
        out.json(explain_document(sweep.folder, sweep.state, found))
        return
    if is_one:
        _print_one(out, sweep, found[0])
    elif found:
        if rows := _overview_rows(found):
            out.table(("Knob", "Around", "What it does"), rows)
            out.line()
        if unknown := [one.knob for one in found if not one.is_known]:
            out.prose(f"{TOO_FEW}: {', '.join(unknown)}.")
        command = command_line("explain", sweep.folder.path, "--knob", found[0].knob)
        out.line(f"Each value:  {command}")
    else:
        out.line("This sweep varied no knob.")
    if spec.has_metric:
        share, length = sweep.state.train_share, counted(sweep.state.epochs, "epoch")
        part = f"{share:.0%} of the training data; times are for all of it"
        out.prose(f"Scores are from {length} on {part if share < 1 else 'all the training data'}.")
    for notice in notices(sweep.state):
        out.prose(notice, "yellow")


def print_frames(out: Terminal, state: SweepState) -> None:
    """A score and a time for each listed `rgb_seq_length`; nothing if that was not swept."""
    if (table := frames_table(state)) is None:
        return
    out.line()
    out.prose(table.title)
    out.table(table.headings, table.rows)
    for note in table.notes:
        out.prose(note, "dim")


def _overview_rows(found: list[KnobEffects]) -> list[tuple[str, str, str]]:
    rows = []
    for effects in found:
        known = [side for side in effects.sides if side.is_known]
        is_for_both = effects.around_baseline is not None and effects.other is None
        for side in known:
            knob = effects.knob if side is known[0] else ""
            rows.append((knob, "both" if is_for_both else side.name, side.headline))
    return rows


def _print_one(out: Terminal, sweep: Sweep, effects: KnobEffects) -> None:
    for side in effects.sides:
        out.prose(f"Around the {side.name}: {side.headline}", "bold")
        out.line()
        if side is effects.lead or side.is_known:
            _print_values(out, side)
    if effects.is_known:
        out.prose(LEGEND, "dim")
    if effects.is_worth_measuring:
        command = command_line("explain", sweep.folder.path, "--knob", effects.knob, "--measure")
        out.line(f"Settle it for the pick:  {command}")


def _print_values(out: Terminal, side: Explanation) -> None:
    spec, effect = side.effect.state.spec, side.effect
    out.prose(f"Trial {effect.anchor.number} with each value of {side.knob}:")
    columns = {"value": side.knob}
    if spec.has_metric and not effect.is_speed_only:
        columns |= {"metric": spec.metric_name, "gain": "Change"}
    columns |= {"epoch_time": "Epoch", "speedup": "Pace", "trials": "Trials"}
    rows = [[getattr(cells, name) for name in columns] for cells in map(side.cells, side.rows)]
    out.table(list(columns.values()), rows)
    for note in side.notes():
        out.prose(note)
    out.line()
