"""Guarding weights and results in a command's folder from a program that saves to a fixed path."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sweeper.base.errors import BadInputError
from sweeper.base.files import cache_folder
from sweeper.base.text import counted, some_of
from sweeper.base.units import format_bytes

_WEIGHTS = (
    *(".pt", ".pth", ".pth.tar", ".ckpt", ".safetensors", ".h5", ".hdf5", ".keras", ".onnx"),
    *(".tlt", ".pdparams", "pytorch_model.bin"),
)
_RESULTS = (".json", ".jsonl", ".csv", ".tsv", ".log", ".txt", ".npy", ".npz", ".pkl")
_MOST_RESULTS, _LARGEST_RESULT_BYTES = 1000, 16 * 2**20
_NOT_THE_USERS = {"journal.db", "pyvenv.cfg", "conda-meta"}  # a sweep, or an environment
_PASSED_OVER = ".", "mlflow-artifacts"  # how the names of such folders begin
_DATA_ENTRIES = 500  # a folder with more holds data
_MOST_FOLDERS = 5000
_MOST_BYTES, _DISK_SHARE = 8 * 2**30, 0.25


@contextmanager
def keeping_files(
    folder: Path, note: Callable[[str], None], puts_back: bool = True
) -> Iterator[None]:
    """For as long as the user's command may run in `folder`.

    Without `puts_back`, as for their real run, new weights stay and the old ones are only kept.
    """
    names = _files_under(folder)
    weights = [name for name in names if name.name.endswith(_WEIGHTS)]
    results = [name for name in names if name.name.endswith(_RESULTS)]
    with (
        _keeping_weights(folder, weights, note, puts_back),
        _keeping_results(folder, results, note),
    ):
        yield


@contextmanager
def _keeping_results(
    folder: Path, names: list[Path], note: Callable[[str], None]
) -> Iterator[None]:
    """Keeps the earlier version of those that change. None is put back, as the user may well edit
    such a file meanwhile."""
    keep, stamps = None, {}
    small = [name for name in names if (_stamp(folder / name) or (0,))[0] <= _LARGEST_RESULT_BYTES]
    try:
        if small:
            keep = _new_keep()
            stamps = _copy(small[:_MOST_RESULTS], folder, keep / "before")
    except OSError as error:
        note(f"No copies are kept of the logs and results in {folder}: {error.strerror}.")
    try:
        yield
    finally:
        if keep:
            lost = [
                name
                for name, stamp in stamps.items()
                if _stamp(folder / name) != stamp
                and not _has_only_grown(folder / name, keep / "before" / name)
            ]
            _clear(keep, stamps.keys() - lost, is_needed=bool(lost))
            if lost:
                note(_left_notice(lost, keep))


@contextmanager
def _keeping_weights(
    folder: Path, files: list[Path], note: Callable[[str], None], puts_back: bool
) -> Iterator[None]:
    """Afterwards puts back any that changed."""
    if not files:
        yield
        return
    try:
        keep = _new_keep()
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
    must_stay = not puts_back or _is_used_by_others(folder)
    try:
        yield
    finally:
        changed = [name for name, stamp in stamps.items() if _stamp(folder / name) != stamp]
        # Another training may have written them, or the user removed them.
        must_stay = must_stay or (bool(changed) and _is_used_by_others(folder))
        left = [name for name in changed if must_stay or not (folder / name).exists()]
        restored = [name for name in changed if name not in left]
        for name in restored:
            _put_back(name, folder, keep)
        _clear(keep, stamps.keys() - left, is_needed=bool(changed))
        if restored:
            note(
                f"Written over, and put back: {some_of([*map(str, restored)])}. The newer "
                f"files are in {keep / 'after'}. Let the command save into {{trial_dir}}."
            )
        if left:
            note(_left_notice(left, keep))


def _new_keep() -> Path:
    (parent := cache_folder() / "kept").mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def _clear(keep: Path, spare: set[Path], is_needed: bool) -> None:
    for name in spare:
        (keep / "before" / name).unlink(missing_ok=True)
    if not is_needed:
        shutil.rmtree(keep, ignore_errors=True)


def _left_notice(names: list[Path], keep: Path) -> str:
    return (
        f"Changed or removed, perhaps by the command, and not put back: "
        f"{some_of([*map(str, names)])}. To have yours again, copy them from {keep / 'before'}."
    )


def _has_only_grown(file: Path, copy: Path) -> bool:
    try:
        with file.open("rb") as now:
            return now.read(copy.stat().st_size) == copy.read_bytes()
    except OSError:
        return False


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


def _files_under(folder: Path) -> list[Path]:
    """The relative paths of weights and results, the nearest first."""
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
                if entry.is_dir(follow_symlinks=False) and not entry.name.startswith(_PASSED_OVER):
                    waiting.append(Path(entry))
                elif entry.name.endswith(_WEIGHTS + _RESULTS) and os.access(
                    entry, os.R_OK | os.W_OK
                ):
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
