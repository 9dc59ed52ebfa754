"""The options of `sweeper train`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from sweeper.cli import options


def train(
    config: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A recommended.yaml, or a sweep's folder.")
    ],
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=100_000, help="In place of the config's.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the weights go (a folder beside the config)."),
    ] = None,
    as_trial: Annotated[
        bool, typer.Option("--as-trial", help="Repeat the sweep's trial exactly.")
    ] = False,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=2**32 - 1, help="A fresh seed; the split stays."),
    ] = None,
    assignments: options.Values = None,
    data: options.MovedData = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pretrained weights in place of a download.")
    ] = None,
    cores: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In place of the config's.")
    ] = None,
    gpus: options.Gpus = None,
    max_ram: options.MaxRam = None,
    max_vram: options.MaxVram = None,
    stall_timeout: options.StallTimeout = None,
    cache_dir: options.CacheDir = None,
    cache_size: options.CacheSize = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a config and save its weights. Run it again to go on after an interruption."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.cli.train_view import print_training
    from sweeper.tools.train.run import train_config
    from sweeper.workload.request import TrainRequest

    limits = options.limits(max_ram, max_vram, stall_timeout)
    request = TrainRequest(
        config,
        data,
        weights,
        epochs,
        seed,
        cores,
        out,
        gpus,
        limits,
        as_trial,
        options.cache(cache_dir, cache_size),
        tuple(assignments or ()),
    )
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # training outlives a dropped SSH connection
    with terminal(as_json) as screen:
        with progress_on(screen) as observer:
            training = train_config(request, observer)
        print_training(screen, training, as_trial)
    if not training.is_finished:
        raise typer.Exit(options.INTERRUPTED)
