"""What `explain` found, as text or as JSON."""

from sweeper.cli.terminal import Terminal
from sweeper.report.answer import command_line
from sweeper.report.effects.words import LEGEND, TOO_FEW, Explanation
from sweeper.report.notices import notices
from sweeper.sweep.results import Sweep


def print_explanations(out: Terminal, sweep: Sweep, found: list[Explanation], is_one: bool) -> None:
    spec = sweep.state.spec
    if out.as_json:
        out.json(
            {
                "sweep": str(sweep.folder.path),
                "demo_data": spec.is_demo,
                "metric_name": spec.metric_name,
                "effects": [one.facts() for one in found],
            }
        )
        return
    if is_one:
        _print_one(out, sweep, found[0])
    elif found:
        if known := [(one.knob, one.headline) for one in found if one.is_known]:
            out.table(("Knob", "What it does"), known)
            out.line()
        if unknown := [one.knob for one in found if not one.is_known]:
            out.prose(f"{TOO_FEW}: {', '.join(unknown)}.")
        command = command_line("explain", sweep.folder.path, "--knob", found[0].knob)
        out.line(f"Each value:  {command}")
    else:
        out.line("This sweep varied no knob.")
    if spec.has_metric and (share := sweep.state.train_share) < 1:
        out.prose(f"Scores are from {share:.0%} of the training data; times are for all of it.")
    for notice in notices(sweep.state):
        out.prose(notice, "yellow")


def _print_one(out: Terminal, sweep: Sweep, one: Explanation) -> None:
    spec, effect = sweep.state.spec, one.effect
    out.prose(one.headline, "bold")
    out.line()
    out.prose(f"Trial {effect.anchor.number} with each value of {one.knob}:")
    columns = {one.knob: "value"}
    if spec.has_metric and not effect.is_speed_only:
        columns |= {f"{spec.metric_name} ": "metric", "Change": "gain"}
    columns |= {"Epoch": "epoch_time", "Pace": "speedup", "Trials": "trials"}
    rows = [[getattr(one.cells(row), it) for it in columns.values()] for row in one.rows]
    out.table([heading.strip() for heading in columns], rows)
    out.line()
    for note in one.notes():
        out.prose(note)
    if one.is_known:
        out.prose(LEGEND, "dim")
    if one.is_worth_measuring:
        command = command_line("explain", sweep.folder.path, "--knob", one.knob, "--measure")
        out.line(f"Settle it:  {command}")
