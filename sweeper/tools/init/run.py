"""`sweeper init`: writes a sweep file for a task or a command, or a task in Python."""

import json
import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import yaml

from sweeper.base.errors import BadInputError
from sweeper.base.python_values import plain
from sweeper.tools.init.command_file import command_file
from sweeper.tools.init.task_template import TASK_FILE
from sweeper.training.custom.dataset_task import DatasetTask, own_data
from sweeper.training.registry import load_task, task_names
from sweeper.training.task import AnyTask

_BUDGET = "budget: 10m # for the whole sweep; a real one wants hours\n"


@dataclass(frozen=True)
class Starter:
    """A file that `init` wrote, the command that runs it, and what the user has yet to do."""

    path: Path
    command: str
    notes: Sequence[str] = ()


class InitDocument(TypedDict):
    """The JSON of `init`."""

    output: str
    run: str
    notes: Sequence[str]


def write_starter(words: Sequence[str], data: Path | None, output: Path | None) -> Starter:
    """Writes a new file for `words`: a task's name, a command, or none for a task in Python."""
    if data and not data.exists():
        raise BadInputError(f"the data path {data} does not exist.")
    path = output or Path("sweep.yaml" if words else "my_task.py")
    if not words:
        if path.suffix != ".py":
            raise BadInputError(
                f"-o {path}: a task is a .py file. For a sweep file, name a task "
                f"({', '.join(task_names())}), or a command after `--`."
            )
        _create(path, TASK_FILE)
        run = ["sweeper", "run", f"{path}:MyTask", "--budget", "2m"]
        return Starter(path, shlex.join(run + (["--data", str(data)] if data else [])))
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise BadInputError(f"-o {path}: a sweep file ends in .yaml.")
    settings = _BUDGET + (f"data: {_quoted(_path_from(path.parent, data))}\n" if data else "")
    if _is_command(words):
        if path.parent.resolve() != Path.cwd():
            settings += f"folder: {_quoted(_path_from(path.parent, Path()))} # where it runs\n"
        text, notes = command_file(words, data, settings)
    else:
        task = load_task(words[0])
        text = _task_sweep_file(task, words[0], path.parent, settings)
        notes = [] if data or own_data(task) else ["It runs on demo data until you add `data:`."]
    _create(path, text)
    return Starter(path, shlex.join(["sweeper", "run", str(path)]), notes)


def _is_command(words: Sequence[str]) -> bool:
    if len(words) > 1 and words[0] in task_names():
        raise BadInputError(f"{words[0]} is a task, and takes no {words[1]}. Data goes in --data.")
    return len(words) > 1 or (words[0] not in task_names() and bool(shutil.which(words[0])))


def _task_sweep_file(task: AnyTask, reference: str, folder: Path, settings: str) -> str:
    file, _, class_name = reference.rpartition(":")
    written = f"{_path_from(folder, Path(file))}:{class_name}" if file else reference
    heading = f"# Run this with: sweeper run THIS_FILE\ntask: {_quoted(written)}\n{settings}"
    if task.space_file:  # with its comments, but for those that introduce it
        lines = task.space_file.read_text("utf-8").splitlines(keepends=True)
        while lines and lines[0].startswith("#"):
            del lines[0]
        replaced = ("task:", *(line.partition(" ")[0] for line in settings.splitlines()))
        return heading + "".join(it for it in lines if not it.startswith(replaced))
    if not isinstance(task, DatasetTask):
        return f"{heading}knobs:\n  lr: {{low: 1e-4, high: 1e-2, log: true}}\n"
    body = {"epochs": task.epochs, "baseline": task.baseline, "knobs": task.space}
    given = plain({key: it for key, it in body.items() if it}, class_name or reference)
    return heading + yaml.safe_dump(given, sort_keys=False, default_flow_style=None)


def _path_from(folder: Path, path: Path) -> str:
    """A path as seen from `folder`: relative, so that the project can move, unless outside it."""
    if not Path(os.path.abspath(path)).is_relative_to(Path.cwd()):  # noqa: PTH100  (keeps links)
        return str(path.resolve())
    return os.path.relpath(path, folder.resolve())


def _quoted(text: str) -> str:
    is_bare = text.replace("_", "").isalpha() and text.lower() != "null"
    return text if is_bare else json.dumps(text, ensure_ascii=False)


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if os.path.lexists(path):
            message = f"{path} exists, and is left alone. Name another with -o."
            raise BadInputError(message) from None
        raise BadInputError(f"cannot write {path}: {error.strerror}.") from None
