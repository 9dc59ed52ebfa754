"""The `explain` command: what each knob does, and with `--measure` an ablation of one."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.base.errors import BadInputError
from sweeper.base.units import parse_duration
from sweeper.cli import STARTED_AT, options

if TYPE_CHECKING:
    from sweeper.cli.terminal import Terminal
    from sweeper.state.events import RunEnded


def explain(
    context: typer.Context,
    sweep: options.SweepArgument = None,
    knob: Annotated[
        str | None, typer.Option(metavar="NAME", help="Without it: a sentence for every knob.")
    ] = None,
    values: Annotated[
        str | None,
        typer.Option(metavar="FROM,TO", help="The values to compare or to measure, such as 32,8."),
    ] = None,
    measure: Annotated[
        bool, typer.Option("--measure", help="Settle it: train the pick with each value.")
    ] = False,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="The most that --measure may take (1h).")
    ] = None,
    data: options.MovedData = None,
    gpus: options.Gpus = None,
    address: options.Address = None,
    tracking_uri: options.TrackingUri = None,
    with_all: options.All = False,
    as_json: options.AsJson = False,
) -> None:
    """Say what a knob costs in score and buys in time."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import summary_terminal
    from sweeper.cli.views.explain import print_explanations
    from sweeper.results.explain import explain_knobs
    from sweeper.results.sweep import open_sweep
    from sweeper.workload.request import AblationRequest, ResumeRequest

    if knob is None and (measure or values):
        raise BadInputError(f"{'--measure' if measure else '--values'} needs --knob NAME.")
    if not measure and any(it is not None for it in (budget, data, gpus, address, tracking_uri)):
        raise BadInputError(
            "--budget, --data, --gpus, --address and --tracking-uri need --measure."
        )
    _refuse_bare_knob(sweep, context.args)
    with summary_terminal(as_json) as out:
        if measure and knob:
            from sweeper.sweep.run import measure_ablation

            place = ResumeRequest(
                sweep, data=data, gpus=gpus, tracking_uri=tracking_uri, address=address
            )
            request = AblationRequest(
                place, knob, values, options.parsed("--budget", budget, parse_duration)
            )
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            with progress_on(out) as observer:
                found = measure_ablation(request, observer, STARTED_AT)
            out.line()
        else:
            found = open_sweep(sweep)
        effects = explain_knobs(found.state, knob, values)
        print_explanations(out, found, effects, is_one=bool(knob), with_all=with_all)
        if measure and knob:
            _end_ablation(out, found.state.ablations.endings[knob])


def _refuse_bare_knob(sweep: Path | None, extra: list[str]) -> None:
    """`explain input_size` and `explain SWEEP input_size` are both meant to have `--knob`."""
    from sweeper.report.commands import command_line
    from sweeper.results.sweep import open_sweep
    from sweeper.store.folder import find_sweep, sweeps_in

    if extra:
        meant = command_line("explain", sweep, "--knob", extra[0])
        raise BadInputError(f"unexpected argument {extra[0]}. If it is a knob, try `{meant}`.")
    try:
        find_sweep(sweep)
    except BadInputError:
        if sweeps_in(None) and str(sweep) in open_sweep(None).state.spec.space.domains:
            meant = command_line("explain", "--knob", sweep)
            raise BadInputError(f"{sweep} is a knob, not a sweep. Try `{meant}`.") from None
        raise


def _end_ablation(out: "Terminal", ended: "RunEnded") -> None:
    if ended.ending == "space":
        return
    why = {
        "budget": "It did not all fit. The same command goes on, with another --budget",
        "stopped": "Stopped. The same command goes on",
        "failing": f"No other value ran ({ended.detail}). The same command tries them again",
        "disk_full": f"The disk is full or cannot be written to ({ended.detail})",
    }
    out.prose(f"{why.get(ended.ending, 'Every node with slots was lost')}.", "yellow")
    raise typer.Exit(options.INTERRUPTED if ended.ending == "stopped" else 1)
