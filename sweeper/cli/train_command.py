"""The options of `sweeper train`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from sweeper.cli import options
from sweeper.cli.model_options import MACHINE, ONE_VALUE, command_with_options, request_for

FLAGS = command_with_options(
    *MACHINE,
    data="Where the data is now, if it has moved.",
    set=ONE_VALUE,
    epochs="In place of the config's.",
    seed="A fresh seed; the split stays.",
    out="Where the weights go (a folder beside the config).",
)


def train(
    context: typer.Context,
    config: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A recommended.yaml, or a sweep's folder.")
    ],
    as_trial: Annotated[
        bool, typer.Option("--as-trial", help="Repeat the sweep's trial exactly.")
    ] = False,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pretrained weights in place of a download.")
    ] = None,
    cores: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="In place of the config's.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a config and save its weights. Run it again to go on after an interruption."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.cli.views.train import print_training
    from sweeper.tools.train.run import train_config
    from sweeper.workload.request import TrainRequest

    request = TrainRequest(request_for(str(config), context), weights, cores, as_trial)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # training outlives a dropped SSH connection
    with terminal(as_json) as screen:
        with progress_on(screen) as observer:
            training = train_config(request, observer)
        print_training(screen, training, as_trial)
    if not training.is_finished:
        raise typer.Exit(options.INTERRUPTED)
