"""`run`, `stop` and `resume`."""

import signal
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.base.units import parse_duration
from sweeper.cli import STARTED_AT, completion, options
from sweeper.cli.init_command import file_for
from sweeper.cli.model_options import request_for, typed_flags
from sweeper.cli.takes_command import command_in

if TYPE_CHECKING:
    from sweeper.config.options import SweepRequest
    from sweeper.results.sweep import Sweep
    from sweeper.workload.observer import Observer


def run(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TASK | -- COMMAND...",
            help=f"{options.TASKS}, a sweep file, or a command to write one for, as `init` does.",
            autocompletion=completion.tasks,
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Time the baseline, print the plan, and stop.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Search accuracy against epoch time, and recommend a config."""
    from sweeper.sweep.run import run_sweep

    request = request_for(words[0] if words else "", context)
    if not words and request.earlier is None:
        context.fail("Missing argument 'TASK'. Name a task, a sweep file or `--from SWEEP`.")
    if words and (command := command_in(context, words)):
        budget = typed_flags(context).get("--budget", "1h")
        request = request_for(str(file_for(command, request.data, budget, as_json)), context)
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
    from sweeper.cli.terminal import summary_terminal
    from sweeper.cli.views.sweep import print_outcome
    from sweeper.results.sweep import stop_sweep

    with summary_terminal(as_json) as out:
        print_outcome(out, stop_sweep(sweep))


def _plan(request: "SweepRequest", as_json: bool) -> None:
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import summary_terminal
    from sweeper.cli.views.sweep import print_dry_run
    from sweeper.sweep.run import plan_sweep

    with summary_terminal(as_json) as out:
        with progress_on(out) as observer:
            state = plan_sweep(request, observer, STARTED_AT)
        print_dry_run(out, state)
    if not state.is_planned:
        raise typer.Exit(options.INTERRUPTED if state.phase == "stopped" else 1)


def _drive(carry_out: Callable[["Observer"], "Sweep"], as_json: bool) -> None:
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import summary_terminal
    from sweeper.cli.views.sweep import print_outcome
    from sweeper.state.front import default_pick

    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with summary_terminal(as_json) as out:
        with progress_on(out) as observer:
            sweep = carry_out(observer)
        out.line()
        print_outcome(out, sweep)
        if sweep.state.phase == "stopped":
            out.patience_s = 1.0
    ended = sweep.state.ended
    if ended and ended.ending == "stopped":
        raise typer.Exit(options.INTERRUPTED)
    if sweep.state.phase != "finished" or default_pick(sweep.state) is None:
        raise typer.Exit(1)
