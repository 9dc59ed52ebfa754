"""One real step of training and one of validation, to find a fault in the user's code early."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sweeper.base.errors import SweeperError
from sweeper.training.loop import Trainer
from sweeper.training.user_errors import users_traceback


def take_first_steps(new_trainer: Callable[[], Trainer], complaint_file: Path) -> None:
    """Build the model, train a step and validate. A failure is raised, and written to the file."""
    with _written_down("building the model", complaint_file):
        trainer = new_trainer()
    with _written_down("a training step", complaint_file):
        next(trainer.steps(1))
        trainer.synchronize()
    with _written_down("a validation step", complaint_file):
        trainer.validate()


@contextmanager
def _written_down(doing: str, file: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        told = f": {error}" if isinstance(error, SweeperError) else f".\n{users_traceback(error)}"
        file.write_text(f"{doing} failed{told}", "utf-8", "backslashreplace")
        raise
