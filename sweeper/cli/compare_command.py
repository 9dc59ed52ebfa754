"""`compare`."""

from pathlib import Path
from typing import Annotated

import typer

from sweeper.cli import completion, options


def compare(
    first: Annotated[
        Path,
        typer.Argument(metavar="A", help="A sweep's folder.", autocompletion=completion.sweeps),
    ],
    second: Annotated[
        Path, typer.Argument(metavar="B", help="Another.", autocompletion=completion.sweeps)
    ],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The picture of both fronts (a new compare.png)."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show two sweeps' fronts and picks, and where they do not compare."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import summary_terminal
    from sweeper.report.versus import words
    from sweeper.results.compare import compare_sweeps

    with summary_terminal(as_json) as out:
        with progress_on(out) as observer:
            document = compare_sweeps(first, second, plot, observer)
        out.json(document)
        for line in words.pick_lines(document):
            out.prose(line)
        if verdict := words.verdict(document):
            out.prose(verdict, "bold")
        out.line()
        for line in words.difference_lines(document):
            out.prose(line)
        if rows := words.front_rows(document):
            out.line()
            out.table(words.HEADINGS, rows)
        if legend := words.legend(document):
            out.prose(legend)
        if document["plot"]:
            out.line(f"Plot: {document['plot']}")
