"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from sweeper.base.errors import BadInputError
from sweeper.cli import completion

if TYPE_CHECKING:
    from sweeper.config.price import Prices

INTERRUPTED = 130

TASKS = "action_recognition, object_detection, segmentation, image_classification"

T = TypeVar("T")

SweepArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[SWEEP]",
        help="A sweep's folder; by default the newest in results/.",
        autocompletion=completion.sweeps,
    ),
]
All = Annotated[bool, typer.Option("--all", help="Every detail, and not only the summary.")]
TaskArgument = Annotated[
    str,
    typer.Argument(
        metavar="TASK", help=f"{TASKS}, or a sweep file.", autocompletion=completion.tasks
    ),
]
MovedData = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Where the data is now, if it has moved.")
]
Within = Annotated[
    float | None,
    typer.Option(
        metavar="MARGIN",
        min=0,
        help="Pick the fastest trial that scores at most this far from the best (0.01).",
    ),
]
Gpus = Annotated[
    int | None, typer.Option(metavar="N", min=0, help="How many visible GPUs to use; 0 for CPU.")
]
TrackingUri = Annotated[
    str | None,
    typer.Option(metavar="URI", help="An MLflow server or database, in place of mlflow.db."),
]
Workload = Annotated[
    str,
    typer.Argument(
        metavar="TASK|CONFIG",
        help=f"{TASKS}, a sweep file, or a recommended.yaml.",
        autocompletion=completion.tasks,
    ),
]
Price = Annotated[
    str | None,
    typer.Option(
        "--price", metavar="PRICE", help="For an hour of one GPU, or by count: 1=3.06,8=24.48."
    ),
]
Address = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Join this Ray cluster; `auto` finds it, `local` none."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]


def parsed(option: str, text: str | None, parser: Callable[[str], T]) -> T | None:
    """An option's value, with the option's name in any error."""
    try:
        return None if text is None else parser(text)
    except BadInputError as error:
        raise BadInputError(f"{option}: {error}") from None


def prices(text: str | None) -> "Prices | None":
    """`--price`, parsed."""
    from sweeper.config.price import parse_prices

    return parsed("--price", text, parse_prices)
