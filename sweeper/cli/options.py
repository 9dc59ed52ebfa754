"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from sweeper.base.errors import BadInputError
from sweeper.base.units import parse_bytes, parse_duration
from sweeper.cli import completion

if TYPE_CHECKING:
    from sweeper.config.loading import CacheSettings
    from sweeper.config.price import Prices
    from sweeper.config.spec import Limits

INTERRUPTED = 130

_TASKS = "action_recognition, object_detection, segmentation, image_classification"

T = TypeVar("T")

SweepArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[SWEEP]",
        help="A sweep's folder; by default the newest in results/.",
        autocompletion=completion.sweeps,
    ),
]
TaskArgument = Annotated[
    str,
    typer.Argument(
        metavar="TASK", help=f"{_TASKS}, or a sweep file.", autocompletion=completion.tasks
    ),
]
Data = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="A data folder or CSV list. Without it: demo data."),
]
DataOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--data-option",
        metavar="NAME=VALUE",
        help="How to read the data, such as void=11. `sweeper inspect` lists a task's.",
    ),
]
MovedData = Annotated[
    Path | None, typer.Option(metavar="PATH", help="Where the data is now, if it has moved.")
]
Seed = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, max=2**32 - 1, help="For the split, search and training."),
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
MaxRam = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Host RAM for one trial, such as 28GiB.")
]
MaxVram = Annotated[str | None, typer.Option(metavar="SIZE", help="GPU memory for one trial.")]
StallTimeout = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="How long a trial may make no progress before it is hung."),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(metavar="URI", help="An MLflow server or database, in place of mlflow.db."),
]
CacheDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where decoded frames are kept (~/.cache/sweeper)."),
]
CacheSize = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="The most that the cache may take on disk (50GiB)."),
]
Workload = Annotated[
    str,
    typer.Argument(
        metavar="TASK|CONFIG",
        help=f"{_TASKS}, a sweep file, or a recommended.yaml.",
        autocompletion=completion.tasks,
    ),
]
Values = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KNOB=VALUE", help="A knob of your configuration."),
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
TaoSpec = Annotated[
    Path | None,
    typer.Option("--spec", metavar="FILE", help="A TAO spec, for the knobs, classes and data."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]


def parsed(option: str, text: str | None, parser: Callable[[str], T]) -> T | None:
    try:
        return None if text is None else parser(text)
    except BadInputError as error:
        raise BadInputError(f"{option}: {error}") from None


def limits(max_ram: str | None, max_vram: str | None, stall_timeout: str | None) -> "Limits":
    from sweeper.config.spec import Limits

    return Limits(
        max_ram_bytes=parsed("--max-ram", max_ram, parse_bytes),
        max_vram_bytes=parsed("--max-vram", max_vram, parse_bytes),
        stall_timeout_s=parsed("--stall-timeout", stall_timeout, parse_duration),
    )


def cache(folder: Path | None, size: str | None) -> "CacheSettings":
    from sweeper.config.loading import CacheSettings

    return CacheSettings(folder=folder, max_bytes=parsed("--cache-size", size, parse_bytes))


def prices(text: str | None) -> "Prices | None":
    from sweeper.config.price import parse_prices

    return parsed("--price", text, parse_prices)
