"""`run`, `stop` and `resume`."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.base.units import parse_duration
from sweeper.cli import STARTED_AT, completion, options

if TYPE_CHECKING:
    from sweeper.results.sweep import Sweep
    from sweeper.workload.observer import Observer
    from sweeper.workload.request import SweepRequest


def run(
    task: options.TaskArgument,
    data: options.Data = None,
    data_options: options.DataOptions = None,
    tao_spec: options.TaoSpec = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Wall-clock time for the whole command, such as 4h (1h)."
        ),
    ] = None,
    space: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A search space in place of the task's own.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KNOB=VALUE", help="Fix a knob, or give it a list: lr=[1e-3,1e-2]."
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="KNOB=VALUE", help="Your present configuration, to compare with."),
    ] = None,
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="[BACKBONE=]FILE", help="Pretrained weights in place of a download."),
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=100_000, help="Epochs for each trial (by task and budget)."
        ),
    ] = None,
    target_epochs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=100_000, help="Epochs of your real run, which the pick is for."
        ),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="At most N trials, baseline included.")
    ] = None,
    seed: options.Seed = None,
    within: options.Within = None,
    sampler: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="gain (ours, the default), tpe, gp, random or grid.",
            autocompletion=completion.samplers,
        ),
    ] = None,
    data_fraction: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Of the training set, such as 0.2 (by the budget)."),
    ] = None,
    fresh_seeds: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=100, help="Runs that confirm the best scores (3)."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Time the baseline, print the plan, and stop.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The sweep's folder (a new one in results/).")
    ] = None,
    max_ram: options.MaxRam = None,
    max_vram: options.MaxVram = None,
    stall_timeout: options.StallTimeout = None,
    cache_dir: options.CacheDir = None,
    cache_size: options.CacheSize = None,
    gpus: options.Gpus = None,
    cpu_slots: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Without a GPU: trials to run at once.")
    ] = None,
    price: options.Price = None,
    address: options.Address = None,
    storage: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For checkpoints, if every node of the cluster sees it."),
    ] = None,
    tracking_uri: options.TrackingUri = None,
    as_json: options.AsJson = False,
) -> None:
    """Search accuracy against epoch time, and recommend a config."""
    from sweeper.config.sweep_file import parse_data_fraction, parse_sampler
    from sweeper.sweep.run import run_sweep
    from sweeper.workload.request import SweepRequest

    request = SweepRequest(
        task=task,
        data=data,
        data_options=tuple(data_options or ()),
        budget_s=options.parsed("--budget", budget, parse_duration),
        space=space,
        assignments=tuple(assignments or ()),
        baseline=tuple(baseline or ()),
        weights=tuple(weights or ()),
        epochs=epochs,
        target_epochs=target_epochs,
        trials=trials,
        seed=seed,
        within=within,
        sampler=options.parsed("--sampler", sampler, parse_sampler),
        data_fraction=options.parsed("--data-fraction", data_fraction, parse_data_fraction),
        fresh_seeds=fresh_seeds,
        out=out,
        limits=options.limits(max_ram, max_vram, stall_timeout),
        gpus=gpus,
        cpu_slots=cpu_slots,
        tracking_uri=tracking_uri,
        cache=options.cache(cache_dir, cache_size),
        prices=options.prices(price),
        address=address,
        storage=storage,
        tao_spec=tao_spec,
    )
    if dry_run:
        _plan(request, as_json)
    else:
        _drive(lambda observer: run_sweep(request, observer, STARTED_AT), as_json)


def resume(
    sweep: options.SweepArgument = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Time to add to what is left.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Trials to add to the sweep's limit.")
    ] = None,
    data: options.MovedData = None,
    gpus: options.Gpus = None,
    address: options.Address = None,
    tracking_uri: options.TrackingUri = None,
    as_json: options.AsJson = False,
) -> None:
    """Go on with a stopped or killed sweep, or extend a finished one."""
    from sweeper.sweep.run import resume_sweep
    from sweeper.workload.request import ResumeRequest

    added_s = options.parsed("--budget", budget, parse_duration) or 0.0
    request = ResumeRequest(sweep, added_s, trials or 0, data, gpus, tracking_uri, address)
    _drive(lambda observer: resume_sweep(request, observer, STARTED_AT), as_json)


def stop(sweep: options.SweepArgument = None, as_json: options.AsJson = False) -> None:
    """Stop a running sweep cleanly, so that it can be resumed."""
    from sweeper.cli.terminal import terminal
    from sweeper.cli.views import print_outcome
    from sweeper.results.sweep import stop_sweep

    with terminal(as_json) as out:
        print_outcome(out, stop_sweep(sweep))


def _plan(request: "SweepRequest", as_json: bool) -> None:
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.cli.views import print_dry_run
    from sweeper.sweep.run import plan_sweep

    with terminal(as_json) as out:
        with progress_on(out) as observer:
            state = plan_sweep(request, observer, STARTED_AT)
        print_dry_run(out, state)
    if state.plan is None:
        raise typer.Exit(options.INTERRUPTED if state.phase == "stopped" else 1)


def _drive(carry_out: Callable[["Observer"], "Sweep"], as_json: bool) -> None:
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.cli.views import print_outcome
    from sweeper.report.recommendation import default_pick

    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with terminal(as_json) as out:
        with progress_on(out) as observer:
            sweep = carry_out(observer)
        print_outcome(out, sweep)
        if sweep.state.phase == "stopped":
            out.patience_s = 1.0
    ended = sweep.state.ended
    if ended and ended.ending == "stopped":
        raise typer.Exit(options.INTERRUPTED)
    if sweep.state.phase != "finished" or default_pick(sweep.state) is None:
        raise typer.Exit(1)
