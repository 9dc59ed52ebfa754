"""Guarding the weights in a command's folder from a program that saves to a fixed path."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sweeper.core.errors import BadInputError
from sweeper.core.files import cache_folder
from sweeper.core.text import counted, some_of
from sweeper.core.units import format_bytes

_SUFFIXES = (
    *(".pt", ".pth", ".pth.tar", ".ckpt", ".safetensors", ".h5", ".hdf5", ".keras", ".onnx"),
    *(".tlt", ".pdparams", "pytorch_model.bin"),
)
_NOT_THE_USERS = {"journal.db", "pyvenv.cfg", "conda-meta"}  # a sweep, or an environment
_DATA_ENTRIES = 500  # a folder with more holds data
_MOST_FOLDERS = 5000
_MOST_BYTES, _DISK_SHARE = 8 * 2**30, 0.25


@contextmanager
def keeping_weights(folder: Path, note: Callable[[str], None]) -> Iterator[None]:
    """Copies the weights files under `folder`, and afterwards puts back any that changed."""
    if not (files := _weights_under(folder)):
        yield
        return
    try:
        (parent := cache_folder() / "kept").mkdir(parents=True, exist_ok=True)
        keep = Path(tempfile.mkdtemp(dir=parent))
        stamps = _copy(files, folder, keep / "before")
    except OSError as error:
        raise BadInputError(
            f"cannot keep copies of the weights in {folder} ({error.strerror}), which the command "
            "might write over. Set XDG_CACHE_HOME to a folder with room."
        ) from None
    note(
        f"Copies of {counted(len(stamps), 'weights file')} of yours are in {keep / 'before'} until "
        "the end, in case the command writes over them."
    )
    if others := [str(name) for name in files if name not in stamps]:
        note(f"Too large to copy (over {format_bytes(_room(keep))} in all): {some_of(others)}.")
    is_shared = _is_used_by_others(folder)
    try:
        yield
    finally:
        changed = [name for name, stamp in stamps.items() if _stamp(folder / name) != stamp]
        # Another training may have written them, or the user removed them.
        is_shared = is_shared or (bool(changed) and _is_used_by_others(folder))
        left = [name for name in changed if is_shared or not (folder / name).exists()]
        restored = [name for name in changed if name not in left]
        for name in restored:
            _put_back(name, folder, keep)
        for name in stamps.keys() - left:
            (keep / "before" / name).unlink(missing_ok=True)
        if not changed:
            shutil.rmtree(keep, ignore_errors=True)
        if restored:
            note(
                f"Written over, and put back: {some_of([*map(str, restored)])}. The newer "
                f"files are in {keep / 'after'}. Let the command save into {{trial_dir}}."
            )
        if left:
            note(
                f"Changed or removed, perhaps by the command: {some_of([*map(str, left)])}. "
                f"Yours as they were are in {keep / 'before'}."
            )


def _is_used_by_others(folder: Path) -> bool:
    """Whether a Python program that is none of ours runs in `folder`."""
    own = psutil.Process()
    ours = {own, *own.parents(), *own.children(recursive=True)}
    for process in psutil.process_iter(["cwd", "cmdline"]):
        cwd, words = process.info["cwd"], process.info["cmdline"] or [""]
        is_ours = process in ours or any(word.startswith("sweeper.") for word in words)
        if (
            cwd
            and "python" in words[0]
            and not is_ours
            and Path(cwd).is_relative_to(folder.resolve())
        ):
            return True
    return False


def _weights_under(folder: Path) -> list[Path]:
    """Relative paths, the nearest first."""
    found, waiting = [], [folder]
    for count, place in enumerate(waiting):
        if count == _MOST_FOLDERS:
            break
        with suppress(OSError), os.scandir(place) as listing:
            entries = [entry for _, entry in zip(range(_DATA_ENTRIES + 1), listing, strict=False)]
            is_passed_over = len(entries) > _DATA_ENTRIES or any(
                entry.name in _NOT_THE_USERS for entry in entries
            )
            if place != folder and is_passed_over:
                continue
            for entry in (*entries, *listing):
                if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                    waiting.append(Path(entry))
                elif entry.name.endswith(_SUFFIXES) and os.access(entry, os.R_OK | os.W_OK):
                    found.append(Path(entry).relative_to(folder))
    return [name for name in found if (folder / name).is_file()]


def _copy(names: list[Path], folder: Path, to: Path) -> dict[Path, tuple[int, int] | None]:
    """The stamps of those that there was room for."""
    stamps, room = {}, _room(to.parent)
    for name in names:
        if (size := (folder / name).stat().st_size) <= room:
            room -= size
            stamps[name] = _stamp(folder / name)
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, to / name)
    return stamps


def _put_back(name: Path, folder: Path, keep: Path) -> None:
    """The newer file is kept too, as the user may have put it there."""
    (keep / "after" / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(folder / name, keep / "after" / name)
    shutil.copy2(keep / "before" / name, folder / name)


def _room(place: Path) -> int:
    return min(_MOST_BYTES, int(_DISK_SHARE * shutil.disk_usage(place).free))


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
