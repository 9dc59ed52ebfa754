"""What `explain` found, as text or as JSON."""

from sweeper.base.text import counted
from sweeper.cli.terminal import Terminal
from sweeper.report.commands import command_line
from sweeper.report.effects.frames import frames_table
from sweeper.report.effects.knob import KnobEffects, explain_document
from sweeper.report.effects.words import LEGEND, TOO_FEW, Explanation
from sweeper.report.notices import notices, pressing_notices
from sweeper.results.sweep import Sweep
from sweeper.state.sweep import SweepState


def print_explanations(
    out: Terminal, sweep: Sweep, found: list[KnobEffects], is_one: bool, with_all: bool = False
) -> None:
    """Print a sentence for each knob or, if `is_one`, a row for each value of the one asked for."""
    spec = sweep.state.spec
    if out.as_json:
        out.json(explain_document(sweep.folder, sweep.state, found))
        return
    if is_one:
        _print_one(out, sweep, found[0])
    elif found:
        _print_overview(out, sweep, found, with_all)
    else:
        out.line("This sweep varied no knob.")
    if spec.has_metric:
        share, length = sweep.state.train_share, counted(sweep.state.epochs, "epoch")
        part = f"{share:.0%} of the training data; times are for all of it"
        out.prose(f"Scores are from {length} on {part if share < 1 else 'all the training data'}.")
    for notice in (notices if with_all else pressing_notices)(sweep.state):
        out.prose(f"! {notice}", "yellow")


def print_frames(out: Terminal, state: SweepState) -> None:
    """A score and a time for each listed `rgb_seq_length`; nothing if that was not swept."""
    if (table := frames_table(state)) is None:
        return
    out.line()
    out.prose(table.title)
    out.table(table.headings, table.rows)
    for note in table.notes:
        out.prose(note, "dim")


def _print_overview(out: Terminal, sweep: Sweep, found: list[KnobEffects], with_all: bool) -> None:
    """Print the knobs with a clear effect, each where that is best measured; `with_all`, all."""
    rows, unclear = [], []
    for effects in found:
        sides = [side for side in effects.sides if side.is_known]
        if not with_all:
            sides = [side for side in sides if side.is_clear][:1]
        if effects.is_known and not sides:
            unclear.append(effects.knob)
        is_for_both = effects.around_baseline is not None and effects.other is None
        for side in sides:
            knob = effects.knob if side is sides[0] else ""
            rows.append((knob, "either" if is_for_both else side.name, side.headline))
    if rows:
        out.line("Each row changes one knob of the baseline or the pick, and keeps the others.")
        out.table(("Knob", "Changed in", "What it does"), rows)
        out.line()
    if unclear:
        out.prose(f"No clear effect was measured for: {', '.join(unclear)}.")
    if unknown := [one.knob for one in found if not one.is_known]:
        out.prose(f"{TOO_FEW}: {', '.join(unknown)}.")
    steps = {"Each value": command_line("explain", sweep.folder.path, "--knob", found[0].knob)}
    if not with_all:
        steps["Every figure"] = command_line("explain", sweep.folder.path, "--all")
    out.labelled(steps)


def _print_one(out: Terminal, sweep: Sweep, effects: KnobEffects) -> None:
    for side in effects.sides:
        out.prose(f"Changed in the {side.name}: {side.headline}", "bold")
        out.line()
        if side is effects.lead or side.is_known:
            _print_values(out, side)
    if effects.is_known:
        out.prose(LEGEND, "dim")
    if effects.is_worth_measuring:
        command = command_line("explain", sweep.folder.path, "--knob", effects.knob, "--measure")
        out.labelled({"Settle it for the pick": command})


def _print_values(out: Terminal, side: Explanation) -> None:
    spec, effect = side.effect.state.spec, side.effect
    out.prose(f"Trial {effect.anchor.number} with each value of {side.knob}:")
    columns = {"value": side.knob}
    if spec.has_metric and not effect.is_speed_only:
        columns |= {"metric": spec.metric_name, "gain": "Change"}
    columns |= {"epoch_time": "Epoch", "speedup": "Pace"}
    rows = [[getattr(cells, name) for name in columns] for cells in map(side.cells, side.rows)]
    for cells, row in zip(rows, side.rows, strict=True):
        tried = max(row.tally.finished + row.tally.failed, row.tally.timed)
        failed = f", {row.tally.failed} failed" if row.tally.failed else ""
        cells.append(f"{row.tally.finished} of {tried}{failed}")
    out.table([*columns.values(), "Finished"], rows)
    for note in side.notes():
        out.prose(note)
    out.line()
