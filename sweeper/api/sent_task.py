"""A task's class from the caller's process, as a `file.py:Class` that any process can load.

A class from a script or a notebook is pickled by value: importing the script would run it again,
and a notebook has no file. Sweeper's own classes are stored by their public names, since a stored
task must load after they have moved.
"""

import base64
import hashlib
import importlib
import io
import linecache
import marshal
import pickle
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

import cloudpickle

import sweeper
from sweeper.base.errors import BadInputError
from sweeper.base.files import write_file
from sweeper.base.units import format_bytes
from sweeper.training.custom.dataset_task import DatasetTask, _FollowingLoss
from sweeper.training.registry import import_from
from sweeper.training.task import Task

_MOST_BYTES = 64 * 2**20
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_ADVICE = "Make it inside `datasets` or `model`, or put the task in a file of its own."
_FILE = '''"""{name}, as sweeper.run() was given it. `resume` and `train` need this file."""

from sweeper.api.sent_task import received

{name} = received(__file__, {python!r}, {folders!r}, {packed!r})
'''


def reference_to(task: object, parent: Path) -> str:
    """A `file.py:Class` for a task's class. One that needs pickling is kept under `parent`."""
    if isinstance(task, Task):
        raise BadInputError(
            f"pass the class, {type(task).__name__}, since each trial makes its own."
        )
    if not (isinstance(task, type) and issubclass(task, Task)):
        raise BadInputError(f"{task!r} is not a subclass of sweeper.DatasetTask.")
    module, name = sys.modules.get(task.__module__), task.__name__
    file = getattr(module, "__file__", None) or ""
    is_plain_module = task.__module__ != "__main__" and not getattr(module, "__package__", "")
    if is_plain_module and file.endswith(".py") and getattr(module, name, None) is task:
        return f"{Path(file).resolve()}:{name}"
    packed = base64.b64encode(_pickled(task)).decode()
    text = _FILE.format(name=name, python=_PYTHON, folders=_own_folders(), packed=packed)
    # A folder of its own, as all that lies beside a task is sent to a cluster's nodes.
    folder = parent / "tasks" / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_file(folder / "task.py", text)
    except OSError as error:
        raise BadInputError(f"cannot keep the task in {folder}: {error.strerror}.") from None
    return f"{folder.resolve() / 'task.py'}:{name}"


def received(file: str, python: str, folders: list[str], packed: str) -> type:
    """Load a pickled class. Stored files call this, so its home, name and arguments must stay."""
    if python != _PYTHON:
        raise BadInputError(f"{file} holds code of Python {python}, and this is {_PYTHON}.")
    for folder in folders:
        import_from(folder)
    stream = io.BytesIO(base64.b64decode(packed))
    task: type = _Unpickler(stream).load()
    for name, lines in pickle.load(stream).items():  # so that a traceback shows a cell's lines
        linecache.cache[name] = (0, None, lines, name)
    if issubclass(task, DatasetTask):
        task._source = Path(file).resolve()
    return task


def stored_class(name: str) -> Any:
    """One of sweeper's classes that a task can hold, or None. Stored pickles call this too."""
    if name == "_FollowingLoss":  # what a loss module is wrapped in
        return _FollowingLoss
    return getattr(sweeper, name) if name in sweeper.__all__ else None


class _Unpickler(pickle.Unpickler):
    """Also reads format 1, which names our classes by the modules that held them."""

    def find_class(self, module: str, name: str) -> Any:
        found = stored_class(name) if module.startswith("sweeper.") else None
        if name == "subimport" and module.startswith("cloudpickle"):
            found = _import_if_there
        return found or super().find_class(module, name)


def _import_if_there(name: str) -> types.ModuleType:
    """cloudpickle lists each of our modules that a function's attribute names happen to spell."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        if name.startswith("sweeper."):
            return sweeper
        raise


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also collects the source lines of the code that it pickles."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            self.sources[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle's own drops the file's name
        if isinstance(value, type) and stored_class(value.__name__) is value:
            return stored_class, (value.__name__,)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor) and value.is_cuda:
            raise pickle.PicklingError("a tensor on a GPU")
        return super().reducer_override(value)


def _pickled(task: type) -> bytes:
    pickler = _Pickler(stream := io.BytesIO())
    try:
        pickler.dump(task)
    except Exception as error:
        raise BadInputError(
            f"{task.__name__} uses something that cannot be sent to its trials ({error}). {_ADVICE}"
        ) from None
    if stream.tell() > _MOST_BYTES:
        raise BadInputError(
            f"{task.__name__} uses variables of {format_bytes(stream.tell())}, and up to "
            f"{format_bytes(_MOST_BYTES)} are sent to its trials. Load the data inside `datasets`."
        )
    pickle.dump(pickler.sources, stream)
    return stream.getvalue()


def _own_folders() -> list[str]:
    """Where the caller imports from, beyond what any process of this Python does."""
    usual = tuple(sysconfig.get_path(it) for it in ("stdlib", "purelib", "platlib"))
    folders = (Path(it).resolve() for it in sys.path if not str(it).startswith(usual))
    return [str(it) for it in dict.fromkeys(folders) if it.is_dir()]
