"""The options and output of `sweeper scale`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sweeper.base.errors import BadInputError
from sweeper.base.units import parse_duration
from sweeper.cli import options
from sweeper.cli.model_options import (
    DATA,
    MACHINE,
    ONE_VALUE,
    command_with_options,
    request_for,
    typed_flags,
)

if TYPE_CHECKING:
    from sweeper.cli.terminal import Terminal
    from sweeper.tools.scale.analysis import Scaling

FLAGS = command_with_options(*DATA, *MACHINE, "price", set=ONE_VALUE)


def scale(
    context: typer.Context,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="TASK|CONFIG", help="A task, a sweep file or a config; with --logs, log files."
        ),
    ],
    logs: Annotated[
        bool, typer.Option("--logs", help="Train nothing, and compare logs: one.log eight.log.")
    ] = False,
    patterns: Annotated[
        list[str] | None,
        typer.Option("--pattern", metavar="REGEX", help="For logs in a format of your own."),
    ] = None,
    rates_of: Annotated[
        Literal["gpu", "all"] | None,
        typer.Option(
            help="Whether a log's samples/s are of one GPU or of all, if it does not say."
        ),
    ] = None,
    batch_sizes: Annotated[
        str | None,
        typer.Option(metavar="N,N", help="Each log's samples in a step, over all of its GPUs."),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In an epoch, for logs with only rates.")
    ] = None,
    ranks: Annotated[
        str | None,
        typer.Option(metavar="N,N", help="The counts to time (1, 2, 4 and so on, up to all)."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=100_000, help="Of your whole run.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="About how long to measure (1m a count).")
    ] = None,
    cores: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="For each rank (what the largest count leaves it)."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="The plot, a .png (in results/)."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Time a config on more GPUs, and say how many are worth it."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.config.ranks import parse_rank_counts
    from sweeper.tools.scale.from_logs import LogOptions, scaling_of_logs
    from sweeper.tools.scale.run import plot_path, save_plot, time_scaling
    from sweeper.workload.request import ScaleRequest

    request = ScaleRequest(
        request_for(names[0], context),
        options.parsed("--ranks", ranks, parse_rank_counts) or (),
        options.parsed("--budget", budget, parse_duration),
        epochs,
        cores,
    )
    of_logs = LogOptions(
        patterns or (),
        "rank" if rates_of == "gpu" else rates_of,
        options.parsed("--batch-sizes", batch_sizes, _parse_batch_sizes) or (),
        samples,
    )
    if logs and (typed_flags(context).keys() - {"--price"} or budget or cores):
        raise BadInputError(
            "--logs trains nothing. It takes --ranks, --price, --epochs, --pattern, --rates-of, "
            "--batch-sizes and --samples."
        )
    if not logs and (of_logs != LogOptions() or len(names) > 1):
        raise BadInputError("name one task or config, or pass --logs to compare log files.")
    plot = plot_path(output)
    with terminal(as_json) as out:
        with progress_on(out) as observer:
            if logs:
                scaling = scaling_of_logs([*map(Path, names)], of_logs, request, observer)
            else:
                scaling = time_scaling(request, observer)
            saved = save_plot(scaling, plot, observer)
        _print(out, scaling, saved, observer.notes)


def _parse_batch_sizes(text: str) -> tuple[int, ...]:
    from sweeper.config.knobs import parse_integer

    words = text.replace(",", " ").split()
    return tuple(parse_integer(word, "a batch size", 1, 10**9) for word in words)


def _print(out: "Terminal", scaling: "Scaling", plot: Path | None, said: list[str]) -> None:
    from sweeper.config.spec import DEMO_NOTICE
    from sweeper.tools.scale.document import scaling_document
    from sweeper.tools.scale.words import notes, table, verdict_lines

    if out.as_json:
        out.json(scaling_document(scaling, plot, said))
        return
    headings, *rows = table(scaling)
    out.line()
    out.table(headings, rows)
    for note in notes(scaling):
        out.prose(note, "dim")
    answer, *reasons = verdict_lines(scaling)
    out.line()
    out.prose(answer, "bold")
    for reason in reasons:
        out.prose(reason)
    if scaling.is_demo:
        out.prose(DEMO_NOTICE, "yellow")
    if plot:
        out.line()
        out.line(f"The plot:  {plot}")
