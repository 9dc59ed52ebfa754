"""Loading a task from its name or file, as the user typed it."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.config.knobs import Knob, KnobValue
from sweeper.training.task import AnyTask, Task
from sweeper.training.user_errors import user_code

_RENAMED = {"footage": "media", "settle": "canonicalise"}
_GROUP = "sweeper.tasks"
_being_imported: list[str] = []


def task_names() -> list[str]:
    """The names of the installed tasks."""
    return sorted(entry_points(group=_GROUP).names)


def absolute_reference(reference: str, folder: Path) -> str:
    """Make `file.py:Class` work from any folder. A task's name stays as it is."""
    file, _, class_name = reference.rpartition(":")
    return f"{(folder / file).resolve()}:{class_name}" if file.endswith(".py") else reference


def load_task(reference: str) -> AnyTask:
    """Import, check and instantiate the task with a registered name, or at `file.py:Class`."""
    file, _, class_name = reference.rpartition(":")
    if file.endswith(".py"):
        task_class = _class_in_file(Path(file), class_name)
    elif reference.endswith(".py"):
        raise BadInputError(f"name the task's class too: {reference}:MyTask.")
    elif reference in task_names():
        point = entry_points(group=_GROUP)[reference]
        with _importing(point.value):
            task_class = point.load()
    elif Path(reference).is_dir():
        raise BadInputError(
            f"{reference} is a folder, not a task. Name one ({', '.join(task_names())}), "
            "and pass the folder as --data."
        )
    else:
        raise unknown_name("task", reference, task_names())
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise BadInputError(f"{reference} is not a subclass of sweeper.DatasetTask.")
    if missing := sorted(task_class.__abstractmethods__):
        raise BadInputError(f"{reference} must also define {', '.join(missing)}.")
    with user_code(f"{task_class.__name__}()"):
        task = task_class()
        _check_attributes(task)
    return task


def import_from(folder: str) -> None:
    """Put a folder on `sys.path` before installed packages, which would hide a `datasets.py`."""
    if folder not in sys.path:
        installed = (at for at, it in enumerate(sys.path) if it.endswith("-packages"))
        sys.path.insert(next(installed, len(sys.path)), folder)


def refuse_while_importing() -> None:
    """Refuse a sweep that a task's import starts: each trial imports it, so it would recurse."""
    if _being_imported:
        raise BadInputError(
            f"{_being_imported[-1]} starts a sweep when it is imported. "
            'Put `sweeper.run(...)` under `if __name__ == "__main__":`.'
        )


@contextmanager
def _importing(what: str) -> Iterator[None]:
    _being_imported.append(what)
    try:
        with user_code(f"importing {what}"):
            yield
    finally:
        _being_imported.pop()


def _check_attributes(task: AnyTask) -> None:
    name, knobs = type(task).__name__, task.knobs
    if not isinstance(knobs, tuple | list) or not all(isinstance(it, Knob) for it in knobs):
        raise BadInputError(
            f'{name}.knobs must be a tuple such as (Knob("width", 32, "Channels"),). '
            "The values to try go in `space`."
        )
    for knob in knobs:
        if not isinstance(knob.default, KnobValue):
            raise BadInputError(
                f"{name}.knobs: the default of {knob.name} must be a number, a string or a bool."
            )
        if sum(it.name == knob.name for it in knobs) > 1:
            raise BadInputError(f"{name}.knobs has {knob.name} twice. Keep one.")
    for old, new in _RENAMED.items():  # or the method would be passed over in silence
        if any(callable(vars(it).get(old)) and new not in vars(it) for it in type(task).__mro__):
            raise BadInputError(f"{name}.{old} is now called `{new}`. Rename it.")
    if (goal := task.goal) not in ("maximize", "minimize"):
        raise BadInputError(f'{name}.goal must be "maximize" or "minimize", not {goal!r}.')


def _class_in_file(path: Path, class_name: str) -> object:
    if not path.is_file():
        raise BadInputError(f"the task file {path} does not exist.")
    # A fixed module name, so that the task's own records can be unpickled in a trial's process.
    spec = importlib.util.spec_from_file_location(f"sweeper_user_task_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    import_from(str(path.parent))
    with _importing(str(path)):
        spec.loader.exec_module(module)
    if not hasattr(module, class_name):
        classes = [name for name, value in vars(module).items() if isinstance(value, type)]
        raise unknown_name(f"class in {path.name}", class_name, classes)
    return getattr(module, class_name)
