"""Files taken out of a container such as parquet, so that loader workers can read them at random.

Each container has a folder in the user's cache. A command that reads one holds a shared lock on
it until it ends, which keeps it from removal.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.files import cache_folder, write_file
from sweeper.base.units import format_bytes
from sweeper.data.cache.store import Partition

_LOCK, _WRITING, _LABEL = "lock", "writing", "label.json"  # the label is written last
_SPARE_BYTES = 2**30

_held: dict[Path, int] = {}


def unpacked_folder() -> Path:
    """Users who share a cache folder have one each, as it holds their data."""
    return cache_folder().absolute() / f"unpacked-{os.geteuid()}"


def require_room(sizes: Mapping[Path, int]) -> None:
    """Refuse containers that would fill the disk, given the bytes that each unpacks to."""
    root = unpacked_folder()
    due = sum(size for it, size in sizes.items() if not any(root.glob(f"{_state(it)}-*/{_LABEL}")))
    free = shutil.disk_usage(next(it for it in (root, *root.parents) if it.exists())).free
    if due and due + _SPARE_BYTES > free:
        raise BadInputError(
            f"unpacking the images takes {format_bytes(due)} in {root}, where "
            f"{format_bytes(free)} is free and {format_bytes(_SPARE_BYTES)} is left spare. Set "
            "XDG_CACHE_HOME to a folder on a larger disk, or read fewer files."
        )


def unpacked(
    data: Path, container: Path, part: str, files: Callable[[], Iterable[tuple[str, bytes]]]
) -> Path:
    """The folder of a container's `part`, first written from `files`: names and contents."""
    state = _state(container)
    folder = unpacked_folder() / f"{state}-{_digest(part)}"
    try:
        _hold(folder)
        with (folder / _WRITING).open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not (folder / _LABEL).exists():
                for earlier in folder.parent.glob(f"{state.partition('-')[0]}-*"):
                    if not earlier.name.startswith(state):
                        _remove(earlier)
                sizes = [(folder / name).write_bytes(content) for name, content in files()]
                label = {"data": str(data.resolve()), "files": len(sizes), "bytes": sum(sizes)}
                write_file(folder / _LABEL, json.dumps(label).encode())
    except OSError as error:
        raise BadInputError(
            f"cannot unpack {container} in {folder.parent}: {error.strerror}. Set XDG_CACHE_HOME "
            "to a folder that you can write to, on a disk with room."
        ) from None
    return folder


def unpacked_sets() -> list[Partition]:
    """What is unpacked of each data set, as `sweeper cache` lists it."""
    return [
        Partition(
            unpacked_folder(),
            data,
            "unpacked",
            sum(it.entries for it in parts),
            sum(it.used_bytes for it in parts),
            max(it.used_at for it in parts),
        )
        for data, parts in _by_data().items()
    ]


def remove_unpacked(data: str) -> bool:
    """Remove a data set's files, and return whether none was in use."""
    removed = [_remove(part.path) for part in _by_data()[data]]
    return all(removed)


def _by_data() -> dict[str, list[Partition]]:
    found = defaultdict(list)
    for folder in unpacked_folder().glob("*-*-*"):
        with suppress(OSError):
            try:
                label = json.loads((folder / _LABEL).read_text())
            except (OSError, ValueError):  # its writer was killed, or is still at work
                sizes = [file.stat().st_size for file in folder.glob("*.*")]
                label = {"data": "unknown", "files": len(sizes), "bytes": sum(sizes)}
            facts = label["files"], label["bytes"], (folder / _LOCK).stat().st_mtime
            found[label["data"]].append(Partition(folder, label["data"], "", *facts))
    return found


def _hold(folder: Path) -> None:
    """Lock it, and start again if it was removed while this waited."""
    lock = folder / _LOCK
    while folder not in _held or not os.fstat(_held[folder]).st_nlink:
        if folder in _held:
            os.close(_held.pop(folder))
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        if folder.parent.lstat().st_uid != os.geteuid():
            raise PermissionError(0, "it is not a folder of your own")
        folder.mkdir(exist_ok=True)
        _held[folder] = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(_held[folder], fcntl.LOCK_SH)
    lock.touch()


def _remove(folder: Path) -> bool:
    try:
        with (folder / _LOCK).open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (folder / _LABEL).unlink(missing_ok=True)  # first, so that a kill leaves it unfinished
            for file in folder.glob("*.*"):
                file.unlink()
            shutil.rmtree(folder)
    except OSError:
        return False
    return True


def _state(container: Path) -> str:
    status = container.stat()
    facts = status.st_size, status.st_mtime_ns, status.st_ino
    return f"{_digest(str(container.resolve()))}-{_digest(facts)}"


def _digest(fact: object) -> str:
    return hashlib.sha256(ascii(fact).encode()).hexdigest()[:12]
