"""The folder that `sweeper train` writes to."""

import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.files import remove_partial_files, write_file
from sweeper.store.lock import LockHeldError, hold_lock

FORMAT = 1


class TrainingFolder:
    """The files of one training: its config, checkpoints, weights, log and result."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.weights = path / "weights.pt"
        self.log = path / "train.log"
        self.result = path / "result.json"
        self._identity = path / ".training"

    @property
    def is_finished(self) -> bool:
        return self.result.exists()

    def checkpoint(self, run: int) -> Path:
        return self.path / f"checkpoint{f'-{run + 1}' if run else ''}.pt"

    def outputs(self, run: int) -> Path:
        """A command's own folder."""
        return self.path / f"output{f'-{run + 1}' if run else ''}"

    @contextmanager
    def claimed(self, identity: str) -> Iterator[None]:
        """Hold the folder for one training, which may be there already, unfinished."""
        with ExitStack() as stack:
            try:
                self._refuse_other_use(identity)
                self.path.mkdir(parents=True, exist_ok=True)
                write_file(self._identity, identity)
                stack.enter_context(hold_lock(self.path / ".lock"))
            except LockHeldError:
                raise BadInputError(f"another process is training in {self.path}.") from None
            except OSError as error:
                raise BadInputError(f"cannot write to {self.path}: {error.strerror}.") from None
            stack.callback(remove_partial_files, self.path)
            yield

    def finish(self, result: Mapping[str, object]) -> None:
        write_file(self.result, json.dumps({"format": FORMAT, **result}, indent=2))
        for checkpoint in self.path.glob("checkpoint*.pt"):
            checkpoint.unlink()

    def _refuse_other_use(self, identity: str) -> None:
        if self.is_finished:
            problem = "already holds a finished training"
        elif self._identity.exists():
            is_same = self._identity.read_text() == identity
            problem = "" if is_same else "holds a training with other knobs, epochs, seed or data"
        else:
            problem = "is not empty" if self.path.exists() and any(self.path.iterdir()) else ""
        if problem:
            raise BadInputError(f"{self.path} {problem}. Pass another --out.")


def default_training_folder(config_path: Path, identity: str) -> TrainingFolder:
    """A folder beside the config: that of this training if it is unfinished, else a new one."""
    parent = config_path if config_path.is_dir() else config_path.parent
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    folders = (TrainingFolder(parent / f"train-{identity}{suffix}") for suffix in suffixes)
    return next(folder for folder in folders if not folder.is_finished)
