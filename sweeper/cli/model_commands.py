"""The options of `sweeper predict` and `sweeper export`, which use a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from sweeper.cli import options

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]
TrainingData = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Where the training data is now, if sweeper asks for it."),
]


def predict(
    model: Model,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Videos, folders of frames, images, or folders of them.",
            readable=False,
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="DIR",
            help="For pictures and masks (a new predictions/). Labels are drawn only if given.",
        ),
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(
            metavar="SCORE", min=0, max=1, help="Leave out boxes below this (0.25; none in JSON)."
        ),
    ] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="Leave the GPU alone.")] = False,
    data: TrainingData = None,
    as_json: options.AsJson = False,
) -> None:
    """Use a trained model on new files, prepared just as in its validation."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.cli.views.predict import describe_prediction, print_predictions
    from sweeper.tools.predict import run
    from sweeper.tools.predict.document import PredictionDocument

    request = run.PredictRequest(model, files, out, min_score, cpu, data)
    with terminal(as_json) as screen:

        def show(prediction: PredictionDocument) -> None:
            screen.line(describe_prediction(prediction, request.shown_score))

        with progress_on(screen) as observer:
            result = run.predict(request, observer, None if as_json else show)
        print_predictions(screen, result)
    if result["failed"]:
        raise typer.Exit(1 if result["predictions"] else 2)


def export(
    model: Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")
    ] = Path("model.onnx"),
    data: TrainingData = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a trained model as an ONNX file, with a script that runs it without sweeper."""
    from sweeper.cli.progress import progress_on
    from sweeper.cli.terminal import terminal
    from sweeper.cli.views.predict import print_export
    from sweeper.tools.export import run

    with terminal(as_json) as screen:
        with progress_on(screen) as observer:
            result = run.export(model, output, data, observer)
        print_export(screen, result)
