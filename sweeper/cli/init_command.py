"""The arguments and output of `init`."""

from pathlib import Path
from typing import Annotated

import typer

from sweeper.cli import options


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
    as_json: options.AsJson = False,
) -> None:
    """Write a sweep file, or a task of your own, to start from."""
    from sweeper.cli.terminal import terminal
    from sweeper.tools.init.run import InitDocument, write_starter

    with terminal(as_json) as out:
        starter = write_starter(words or [], data, output)
        out.json(InitDocument(output=str(starter.path), run=starter.command, notes=starter.notes))
        out.line(f"Wrote {starter.path}.")
        for note in starter.notes:
            out.prose(note)
        out.line(f"Run it:  {starter.command}")
