"""The options and output of `sweeper inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.cli import options
from sweeper.cli.model_options import command_with_options, request_for

if TYPE_CHECKING:
    from sweeper.cli.terminal import Terminal
    from sweeper.tools.inspect.run import Inspection

FLAGS = command_with_options("data", "data_option", "seed")


def inspect(
    context: typer.Context,
    task: options.TaskArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="The contact sheet, a .png or .jpg (in results/).",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Check what is read from a data set, and draw a contact sheet."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.tools.inspect.document import inspection_document
    from sweeper.tools.inspect.run import inspect_data

    request = request_for(task, context)
    with terminal(as_json) as out:
        with progress_on(out) as observer:
            found = inspect_data(request, output, observer)
        if as_json:
            out.json(inspection_document(found))
        else:
            _print(out, found)


def _print(out: "Terminal", found: "Inspection") -> None:
    data = found.data
    train, val = data.class_counts("train"), data.class_counts("val")
    out.line(f"{found.path or 'Demo data (generated)'}: {data.layout}", "bold")
    for line in data.reading:
        out.prose(line)
    out.line()
    rows = [(it, train[it], val[it]) for it in data.classes]
    rows.append((f"All {len(data.classes)}", train.total(), val.total()))
    heading = "Class"
    if data.counted != "items":
        heading = f"Class ({data.counted})"
        rows.append(("Images", len(data.train), len(data.val)))
    out.table((heading, "Train", "Val"), [(it, f"{one:,}", f"{two:,}") for it, one, two in rows])
    out.line()
    out.line("Problems:" if data.problems else "No problems found.")
    for problem in data.problems:
        out.prose(f"- {problem}")
    out.line()
    if found.options and found.path:
        names = ", ".join(it.name for it in found.options)
        out.prose(
            f"To change the reading, pass --data-option NAME=VALUE: {names}. "
            "Without --data, `sweeper inspect` explains each.",
            "dim",
        )
    elif found.options:
        out.line("For your own --data, pass --data-option NAME=VALUE to change the reading:")
        out.table(("Name", "Value"), [(it.name, it.description) for it in found.options])
        out.line()
    if found.sheet:
        out.line(f"Look at the contact sheet:  {found.sheet}")
