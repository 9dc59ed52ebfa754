"""The result of `train`, as text or as JSON."""

import shlex

from sweeper.base.text import counted
from sweeper.base.units import format_duration
from sweeper.cli.terminal import Terminal
from sweeper.config.goal import format_metric
from sweeper.config.spec import DEMO_NOTICE
from sweeper.tools.train.run import Training


def print_training(out: Terminal, training: Training, as_trial: bool) -> None:
    """Prints the training's own result, beside what its sweep measured."""
    result = training.as_json()
    if out.as_json:
        out.json(result)
        return
    if not training.is_finished:
        done = f"{sum(map(len, training.curves))} of {training.config.epochs * len(training.seeds)}"
        out.line(f"Stopped after {done} epochs. The same command goes on from there.")
        return
    out.line(_own_result(training), "bold")
    for line in _sweep_results(training, as_trial):
        out.line(line)
    if training.config.is_demo:
        out.prose(DEMO_NOTICE, "yellow")
    if training.config.command:
        out.line(f"The command's folder: {training.folder.outputs(0)}")
    else:
        out.line(f"Weights: {result['weights_path']}")
        model = shlex.quote(str(training.folder.path))
        if training.predicts_on:
            out.line(f"Use it: sweeper predict {model} {training.predicts_on.upper()}...")
        out.line(f"Export it: sweeper export {model} -o model.onnx")


def _own_result(training: Training) -> str:
    result, seeds = training.as_json(), len(training.curves)
    assert result["epoch_time_s"] is not None  # as the training has finished
    speed = _epoch_time(result["epoch_time_s"], result["epoch_time_estimated"])
    fidelity = _fidelity(training.train_share, training.config.epochs)
    scores = {training.metric_name: result["metric"], **result["other_metrics"]}
    listed = ", ".join(
        f"{name} {format_metric(score)}" for name, score in scores.items() if score is not None
    )
    mean = f" (the mean of {seeds} seeds)" if seeds > 1 else ""
    return f"{listed or 'Trained'}{mean} {fidelity}, {speed}."


def _sweep_results(training: Training, as_trial: bool) -> list[str]:
    """What the sweep measured for the same knobs. Each score names its data share and epochs."""
    if (in_sweep := training.in_sweep) is None:
        return []
    measured, metric = in_sweep.measured, training.as_json()["metric"]
    outcome = f"scored {format_metric(measured.metric)}"
    if metric is None:
        outcome = "ran"
    elif as_trial and metric == measured.metric:
        outcome = "scored the same"
    fidelity = _fidelity(in_sweep.data_fraction, measured.epochs)
    speed = _epoch_time(measured.epoch_time_s, measured.epoch_time_estimated)
    lines = [f"In the sweep, trial {measured.trial} {outcome} {fidelity}, {speed}."]
    if (higher := measured.higher_fidelity) and metric is not None:
        fidelity = _fidelity(higher.data_fraction, higher.epochs)
        lines.append(f"As a finalist, it scored {format_metric(higher.metric)} {fidelity}.")
    if not in_sweep.is_same_data:
        lines.append("The data has changed since the sweep, so the figures may not compare.")
    return lines


def _fidelity(data_fraction: float, epochs: int) -> str:
    percent = min(100 * data_fraction, 99)  # a part is never rounded to the whole
    share = "all" if data_fraction == 1 else f"{percent:.2g}% of"
    return f"on {share} the data for {counted(epochs, 'epoch')}"


def _epoch_time(epoch_time_s: float, is_estimated: bool) -> str:
    return f"{'~' if is_estimated else ''}{format_duration(epoch_time_s)} an epoch"
