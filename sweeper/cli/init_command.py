"""The arguments and output of `init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.cli import options

if TYPE_CHECKING:
    from sweeper.cli.terminal import Terminal
    from sweeper.tools.init.run import Starter

_MOST_OTHERS, _LONGEST_LINE = 6, 160


def init(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TASK | -- COMMAND...]",
            help="A task or a command to write a sweep file for. Without one: a task in Python.",
        ),
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="PATH", help="For the sweep file.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="A new file (sweep.yaml, my_task.py)."),
    ] = None,
    from_log: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Find the score in this log or results file, not by a run."
        ),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the command's scores to search by.")
    ] = None,
    no_run: Annotated[
        bool, typer.Option("--no-run", help="Do not run the command; leave `results` to you.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a sweep file, or a task of your own, to start from.

    A command is run for a few steps, to find its score.
    """
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.tools.init.run import InitRequest, write_starter

    request = InitRequest(words or [], data, output, from_log, metric, runs=not no_run)
    with terminal(as_json) as out:
        with progress_on(out) as observer:
            starter = write_starter(request, observer)
        out.json(starter.document())
        _print_starter(out, starter)
        if starter.command:
            out.line(f"Run it:  {starter.command}")
    if not (starter.path or starter.score):
        raise typer.Exit(1)


def file_for(command: list[str], data: Path | None, budget: str, as_json: bool) -> Path:
    """For `run -- COMMAND`: writes a new sweep file, as `init` would."""
    from sweeper.base.errors import SweeperError
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.tools.init.run import InitRequest, unused_path, write_starter

    request = InitRequest(command, data, unused_path(), budget=budget, needs_score=True)
    with terminal(as_json) as out:
        with progress_on(out) as observer:
            starter = write_starter(request, observer)
        _print_starter(out, starter)
    if starter.path is None:
        raise SweeperError("without a score, nothing is swept. Those options are `sweeper init`'s.")
    return starter.path


def _print_starter(out: "Terminal", starter: "Starter") -> None:
    """What was found, and what was written."""
    from sweeper.base.units import format_duration

    if score := starter.score:
        where = f"in {score['file']}" if score["file"] else "from this line"
        owner = f"{score['program']}: the" if score["program"] else "The"
        less = ", of which less is better" if score["goal"] == "minimize" else ""
        out.prose(f"{owner} score is {score['name']}{less}. It reads {score['value']:.4g} {where}:")
        out.line(f"  {_shortened(score['line'])}")
        if score["doubt"]:
            out.prose(f"Check it: {score['doubt']}.", "yellow")
    if starter.epochs:
        rows = []
        for epoch in starter.epochs:
            seconds, is_apart = (
                epoch["epoch_time_s"],
                epoch["time_line_number"] != epoch["line_number"],
            )
            time = "" if seconds is None else format_duration(seconds)
            figures = str(epoch["epoch"]), f"{epoch['score']:.4g}", "" if is_apart else time
            rows.append((*figures, str(epoch["line_number"] or ""), _shortened(epoch["line"])))
            if is_apart and (line := epoch["time_line"]):
                rows.append(("", "", time, str(epoch["time_line_number"]), _shortened(line)))
        out.table(("epoch", "score", "time", "line", ""), rows)
    if others := starter.others[:_MOST_OTHERS]:
        if score:
            out.prose(f"For another, pass --metric: {', '.join(it['name'] for it in others)}.")
        else:
            out.prose("No number is surely its score. Choose one with --metric NAME:", "yellow")
            for other in others:
                out.prose(f"  {other['name']} = {other['value']:.4g}, but {other['doubt']}")
                out.line(f"      {_shortened(other['line'])}")
    if starter.path:
        out.line(f"Wrote {starter.path}.")
    for note in starter.notes:
        out.prose(note)


def _shortened(line: str) -> str:
    text, half = " ".join(line.split()), _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} ... {text[-half:]}"
