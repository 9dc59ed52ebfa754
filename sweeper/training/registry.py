"""Finding a task from what the user typed."""

import importlib.util
import sys
from importlib.metadata import entry_points
from pathlib import Path

from sweeper.core.errors import BadInputError, unknown_name
from sweeper.training.task import AnyTask, Task

_GROUP = "sweeper.tasks"


def task_names() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def absolute_reference(reference: str, folder: Path) -> str:
    """A name as it is, and `file.py:Class` so that it works from any folder."""
    file, _, class_name = reference.rpartition(":")
    return f"{(folder / file).resolve()}:{class_name}" if file.endswith(".py") else reference


def load_task(reference: str) -> AnyTask:
    """`reference` is a registered name or `file.py:Class`."""
    file, _, class_name = reference.rpartition(":")
    if file.endswith(".py"):
        task_class = _class_in_file(Path(file), class_name)
    elif reference.endswith(".py"):
        raise BadInputError(f"name the task's class too: {reference}:MyTask.")
    elif reference in task_names():
        task_class = entry_points(group=_GROUP)[reference].load()
    elif Path(reference).is_dir():
        raise BadInputError(
            f"{reference} is a folder, not a task. Name one ({', '.join(task_names())}), "
            "and pass the folder as --data."
        )
    else:
        raise unknown_name("task", reference, task_names())
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise BadInputError(f"{reference} is not a subclass of sweeper.training.task.Task.")
    if missing := sorted(task_class.__abstractmethods__):
        raise BadInputError(f"{reference} must also define {', '.join(missing)}.")
    return task_class()


def _class_in_file(path: Path, class_name: str) -> object:
    if not path.is_file():
        raise BadInputError(f"the task file {path} does not exist.")
    # A fixed module name, so that the task's own records can be unpickled in a trial's process.
    spec = importlib.util.spec_from_file_location(f"sweeper_user_task_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    if not hasattr(module, class_name):
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        raise unknown_name(f"class in {path.name}", class_name, classes)
    return getattr(module, class_name)
