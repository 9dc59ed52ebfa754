"""The space that `sweeper run TASK` would search on this machine's GPU, as a file's text."""

from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import format_value
from sweeper.config.options import EPOCHS, SweepRequest
from sweeper.training.custom.dataset_task import default_space
from sweeper.workload.gpu_defaults import card_here, for_card, has_gpu_defaults
from sweeper.workload.loading import open_runner
from sweeper.workload.observer import Observer
from sweeper.workload.read_settings import read_settings
from sweeper.workload.settings import Settings

_LEFT_TO_RUN = """
# With no `knobs`, the space is chosen for the GPU and the data when the sweep starts.
# To edit that space, write it out with `sweeper init TASK --data PATH`.
"""


def space_for_this_card(task: str, data: Path | None, observer: Observer) -> str | None:
    """The rest of a sweep file, for the GPU and the data; None if it is the same as on a CPU."""
    settings = read_settings(SweepRequest(task=task, data=data))
    if not has_gpu_defaults(settings) or not (card := card_here(None)):
        return None
    if not settings.data:
        return _LEFT_TO_RUN
    try:
        runner = open_runner(settings.task, settings.data, settings.seed, observer.reading_data, {})
    except BadInputError:  # it may need `data_options`, which `run` will ask for
        return _LEFT_TO_RUN
    return _space_text(for_card(settings, runner, card))


def _space_text(settings: Settings) -> str:
    """The `epochs`, `baseline` and `knobs` of a sweep file."""
    epochs = default_space(settings.task).option(EPOCHS)
    lines = [f"epochs: {epochs}"] if epochs else []
    if baseline := settings.default_baseline:
        lines += ["", "# What the pick is compared with. Put your present configuration here."]
        lines += ["baseline:", *(f"  {name}: {format_value(it)}" for name, it in baseline.items())]
    lines += ["", *(f"# {note}" for note in settings.space_notes)]
    lines += ["# A list is a choice, {low, high, log} is a range, and a single value is fixed."]
    lines += ["knobs:", *(f"  {name}: {it}" for name, it in settings.default_domains.items())]
    return "\n".join(lines) + "\n"
