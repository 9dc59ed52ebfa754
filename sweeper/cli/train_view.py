"""The result of `train`, as text or as JSON."""

from sweeper.cli.terminal import Terminal
from sweeper.core.goal import format_metric
from sweeper.core.spec import DEMO_NOTICE
from sweeper.core.units import format_duration
from sweeper.sweep.train import Training


def print_training(out: Terminal, training: Training, as_trial: bool) -> None:
    result = training.as_json()
    if out.as_json:
        out.json(result)
        return
    if not training.is_finished:
        done = f"{sum(map(len, training.curves))} of {training.config.epochs * len(training.seeds)}"
        out.line(f"Stopped after {done} epochs. The same command goes on from there.")
        return
    runs = f" (the mean of {len(training.curves)} seeds)" * (len(training.curves) > 1)
    pace = "~" * result["epoch_time_estimated"] + format_duration(result["epoch_time_s"])
    scores = {training.metric_name: result["metric"], **result["other_metrics"]}
    listed = ", ".join(
        f"{name} {format_metric(it)}" for name, it in scores.items() if it is not None
    )
    out.line(f"{listed}{runs}, {pace} an epoch.".removeprefix(", "), "bold")
    if as_trial and (measured := training.config.measured):
        verdict = (
            "the same"
            if measured.metric == result["metric"]
            else f"{format_metric(measured.metric)}"
        )
        pace = format_duration(measured.epoch_time_s)
        out.line(f"In the sweep, trial {measured.trial} scored {verdict} at {pace} an epoch.")
    if training.config.is_demo:
        out.prose(DEMO_NOTICE, "yellow")
    if training.config.command:
        out.line(f"The command's folder: {training.folder.outputs(0)}")
    else:
        out.line(f"Weights: {result['weights_path']}")
