"""The commands that read sweeps and train nothing: list, show, recommend, ui and report."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from sweeper.base.errors import BadInputError
from sweeper.base.units import parse_bytes, parse_duration
from sweeper.cli import completion, options


def list_(
    parent: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where to look; by default results/.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List sweeps, newest first."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import summary_terminal
    from sweeper.cli.views.sweep import print_sweeps
    from sweeper.results.sweep import list_sweeps

    with summary_terminal(as_json) as out, progress_on(out) as observer:
        print_sweeps(out, list_sweeps(parent, observer))


def show(
    sweep: options.SweepArgument = None,
    price: options.Price = None,
    with_all: options.All = False,
    as_json: options.AsJson = False,
) -> None:
    """Show a sweep's answer and front, also while it runs."""
    from sweeper.cli.terminal import summary_terminal
    from sweeper.cli.views.sweep import print_outcome
    from sweeper.results.sweep import open_sweep

    with summary_terminal(as_json) as out:
        print_outcome(out, open_sweep(sweep, options.prices(price)), with_all)


def recommend(
    sweep: options.SweepArgument = None,
    within: options.Within = None,
    min_metric: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="Pick the fastest trial that scores at least this."),
    ] = None,
    max_metric: Annotated[
        float | None, typer.Option(metavar="LOSS", help="The same, for a metric that is minimised.")
    ] = None,
    max_epoch_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only trials at least this fast.")
    ] = None,
    max_ram: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Host RAM for one trial, such as 28GiB.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="COST",
            help="What to have least of: time, gpu-seconds or price.",
            autocompletion=completion.costs,
        ),
    ] = None,
    price: options.Price = None,
    trial: Annotated[int | None, typer.Option(metavar="N", help="Take this trial.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the config here.")
    ] = None,
    with_all: options.All = False,
    as_json: options.AsJson = False,
) -> None:
    """Pick a config from a sweep, and say why."""
    from sweeper.cli.terminal import summary_terminal
    from sweeper.cli.views.sweep import print_recommendation
    from sweeper.results.sweep import open_sweep, recommend_from
    from sweeper.state.front import PickCriteria, default_criteria, parse_cost_measure

    limits = (within, min_metric, max_metric, max_epoch_time, max_ram, by)
    if trial is not None and any(limit is not None for limit in limits):
        raise BadInputError("--trial names the pick itself. Leave out the other limits.")
    max_epoch_time_s = options.parsed("--max-epoch-time", max_epoch_time, parse_duration)
    max_ram_bytes = options.parsed("--max-ram", max_ram, parse_bytes)
    cost = options.parsed("--by", by, parse_cost_measure) or "time"
    found = open_sweep(sweep, options.prices(price))
    margin = PickCriteria(within, min_metric=min_metric, max_metric=max_metric)
    if margin == PickCriteria(within=None):
        margin = default_criteria(found.state)
    criteria = replace(
        margin, max_epoch_time_s=max_epoch_time_s, max_ram_bytes=max_ram_bytes, by=cost
    )
    recommendation, config = recommend_from(found, criteria, trial, output)
    with summary_terminal(as_json) as out:
        print_recommendation(out, found, recommendation, config, output, with_all)


def ui(
    sweep: options.SweepArgument = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="The first free from 5000.")
    ] = None,
    tracking_uri: options.TrackingUri = None,
    as_json: options.AsJson = False,
) -> None:
    """Start MLflow's UI here, and print a link to the sweep."""
    from sweeper.cli.terminal import terminal
    from sweeper.results.sweep import open_sweep
    from sweeper.results.ui import UiLinks, show_in_mlflow

    def announce(links: UiLinks) -> None:
        pages = links.pages
        out.json(asdict(pages) | {"tunnel": links.tunnel})
        out.line(f"The report:      {pages.sweep_url}")
        out.line(f"Its scores:      {pages.scatter_url}")
        out.line(f"Compare sweeps:  {pages.sweeps_url}")
        out.line(f"All runs:        {pages.runs_url}")
        if links.tunnel:
            out.line(f"First, on your own machine:  {links.tunnel}")
        if links.is_ours:
            out.line("Ctrl-C ends the UI.")

    found = open_sweep(sweep)
    with terminal(as_json) as out:
        out.line(f"Opening {found.folder.path} in MLflow...")
        show_in_mlflow(found, tracking_uri, port, announce)


def report(
    sweep: options.SweepArgument = None,
    tracking_uri: options.TrackingUri = None,
    as_json: options.AsJson = False,
) -> None:
    """Rebuild a sweep's report, plots and MLflow copy."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.results.sweep import open_sweep, rebuild_report

    found = open_sweep(sweep)
    folder = found.folder
    with terminal(as_json) as out, progress_on(out) as observer:
        rebuild_report(found, tracking_uri, observer)
        paths = (folder.report, folder.plot, folder.table, folder.recommended, folder.study)
        files = [str(path) for path in paths if path.exists()]
        out.json({"sweep": str(folder.path), "demo_data": found.state.spec.is_demo, "files": files})
        for file in files:
            out.line(file)
