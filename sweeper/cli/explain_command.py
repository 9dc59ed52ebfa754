"""The `explain` command: what each knob does, and with `--measure` an ablation of one."""

import signal
from typing import TYPE_CHECKING, Annotated

import typer

from sweeper.base.errors import BadInputError
from sweeper.base.units import parse_duration
from sweeper.cli import STARTED_AT, options

if TYPE_CHECKING:
    from sweeper.cli.terminal import Terminal
    from sweeper.state.events import RunEnded


def explain(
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
    as_json: options.AsJson = False,
) -> None:
    """Say what a knob costs in score and buys in time."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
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
    with terminal(as_json) as out:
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
        print_explanations(out, found, explain_knobs(found.state, knob, values), is_one=bool(knob))
        if measure and knob:
            _end_ablation(out, found.state.ablations.endings[knob])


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
