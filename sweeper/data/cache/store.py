"""The cache's folder: a partition for each data set and size, within one bound on disk.

A job holds a shared lock on the partitions that it uses. The lock ends when its holder does.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sweeper.base.files import cache_folder
from sweeper.base.units import format_size
from sweeper.config.loading import DEFAULT_CACHE_BYTES
from sweeper.config.options import CacheSettings
from sweeper.data.media.source import Size

RAW_SUFFIX, JPEG_SUFFIX, PARTIAL_SUFFIX = ".rgb", ".jpegs", ".partial"
_ENTRY_SUFFIXES = RAW_SUFFIX, JPEG_SUFFIX
_FORMAT_FOLDER = "pixels-1"
_LABEL = "shelf.json"  # describes a partition, and is its lock
_SPARE_SHARE, _MOST_SPARE_BYTES = 0.1, 5 * 2**30  # of the disk, left for checkpoints and others


class Form(NamedTuple):
    """What the entries of one partition have in common."""

    size: Size
    is_jpeg: bool = False
    variant: str = ""

    def describe(self) -> str:
        parts = format_size(self.size), "JPEG" if self.is_jpeg else "", self.variant
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Partition:
    """The folder of one data set's entries in one form, as `sweeper cache` lists it."""

    path: Path
    data: str
    size: str
    entries: int
    used_bytes: int
    used_at: float  # Unix time


class CacheStore:
    """Accounts for the cache's disk space in a locked ledger, which all processes share."""

    def __init__(self, settings: CacheSettings) -> None:
        self.folder = (settings.folder or cache_folder()) / _FORMAT_FOLDER
        self.max_bytes = settings.max_bytes or DEFAULT_CACHE_BYTES
        self._held: dict[Path, int] = {}

    def partition_path(self, data: str, form: Form) -> Path:
        words = ["{}x{}".format(*form.size), *(["jpeg"] if form.is_jpeg else [])]
        return self.folder / "-".join([_digest(data), *words, *form.variant.split()])

    def has_data(self, data: str) -> bool:
        return any(self.folder.glob(f"{_digest(data)}-*"))

    def hold(self, data: str, form: Form) -> None:
        """Create a partition and keep it from removal until `release`, or this process's end."""
        path = self.partition_path(data, form)
        if path in self._held:
            return
        with self._ledger():
            if path in self._held:  # by another thread
                return
            path.mkdir(exist_ok=True)
            (path / _LABEL).write_text(json.dumps({"data": data, "size": form.describe()}))
            self._held[path] = os.open(path / _LABEL, os.O_RDONLY)
            fcntl.flock(self._held[path], fcntl.LOCK_SH)

    def release(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])

    def partitions(self) -> list[Partition]:
        """List the partitions, least recently used first."""
        found = (_read_partition(path) for path in self.folder.glob("*-*x*"))
        return sorted(filter(None, found), key=lambda partition: partition.used_at)

    def free_disk_bytes(self) -> int:
        return self._disk_bytes()[1]

    def room_bytes(self) -> int:
        """The space that one data set could have, once all others were evicted."""
        return self._bound(self.used_bytes())

    def used_bytes(self) -> int:
        try:
            return int.from_bytes((self.folder / "ledger").read_bytes())
        except OSError:
            return 0

    def make_room(self, wanted_bytes: int, spare_since: float) -> int:
        """Evict idle partitions unused since `spare_since`, as a sweep would refill newer ones.

        Return the bytes that are still lacking.
        """
        with self._ledger() as ledger:
            partitions = self.partitions()
            used = sum(partition.used_bytes for partition in partitions)
            bound = self._bound(used)
            for partition in partitions:
                is_full = used + wanted_bytes > bound
                if is_full and partition.used_at < spare_since and _remove(partition):
                    used -= partition.used_bytes
            _write_number(ledger, used)
        return max(0, used + wanted_bytes - bound)

    def thin_held(self, wanted_bytes: int, kept: set[str], spare_since: float) -> None:
        """Evict the oldest entries of the held partitions, but for `kept` and for newer ones."""
        with self._ledger() as ledger:
            paths = (path for folder in self._held for path in folder.iterdir())
            others = (it for it in paths if it.name not in kept and it.suffix in _ENTRY_SUFFIXES)
            freed = 0
            for path, stat in sorted(((it, it.stat()) for it in others), key=_written_at):
                if freed >= wanted_bytes or stat.st_mtime >= spare_since:
                    break
                path.unlink()
                freed += stat.st_size
            _write_number(ledger, self.used_bytes() - freed)

    def allocate(self, descriptor: int, size_bytes: int) -> bool:
        """Give a partial file this size, if there is room. A killed writer's already has some."""
        with self._ledger() as ledger:
            present_bytes = os.fstat(descriptor).st_size
            used = self.used_bytes() - present_bytes
            if size_bytes > present_bytes and used + size_bytes > self._bound(used):
                return False
            _write_number(ledger, used + size_bytes)  # first, so that a kill errs on the safe side
            os.ftruncate(descriptor, size_bytes)
        return True

    def publish(self, partial: Path, entry: Path) -> None:
        """Give a finished entry its name, under the lock, or a recount could miss the file."""
        with self._ledger():
            partial.rename(entry)

    def discard(self, file: Path) -> None:
        """Remove an unfinished or damaged entry, and give its room back."""
        with self._ledger() as ledger:
            size_bytes = file.stat().st_size
            file.unlink()
            _write_number(ledger, self.used_bytes() - size_bytes)

    def remove(self, partitions: list[Partition]) -> list[Partition]:
        """Remove those of the partitions that are not in use, and return them."""
        if not partitions:
            return []
        with self._ledger() as ledger:
            removed = [partition for partition in partitions if _remove(partition)]
            _write_number(ledger, sum(partition.used_bytes for partition in self.partitions()))
        return removed

    def remove_entries(self, data: str, is_stale: Callable[[str], bool]) -> None:
        """Remove files by name from a data set's idle partitions."""
        paths = list(self.folder.glob(f"{_digest(data)}-*"))
        with suppress(OSError), self._ledger() as ledger:
            freed = sum(_remove_files(path, is_stale) or 0 for path in paths)
            _write_number(ledger, self.used_bytes() - freed)

    def check_writable(self) -> None:
        """Raise OSError if the cache's folder cannot be made or written."""
        with self._ledger():
            pass

    def is_usable(self) -> bool:
        try:
            self.check_writable()
        except OSError:
            return False
        return True

    def _bound(self, used_bytes: int) -> int:
        total, free = self._disk_bytes()
        spare = min(int(_SPARE_SHARE * total), _MOST_SPARE_BYTES)
        return max(0, min(self.max_bytes, used_bytes + free - spare))

    def _disk_bytes(self) -> tuple[int, int]:
        folder = self.folder.absolute()
        existing = next(it for it in (folder, *folder.parents) if os.access(it, os.F_OK))
        usage = shutil.disk_usage(existing)
        return usage.total, usage.free

    @contextmanager
    def _ledger(self) -> Iterator[int]:
        """Lock the file that counts the bytes in use, and yield its descriptor."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(OSError):  # one that another user owns stays as they made it
            self.folder.chmod(0o700)  # it holds pixels of data that others may not read
        descriptor = os.open(self.folder / "ledger", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield descriptor
        finally:
            os.close(descriptor)


def _read_partition(path: Path) -> Partition | None:
    entries = used_bytes = 0
    try:
        used_at = (path / _LABEL).stat().st_mtime
        with os.scandir(path) as files:
            for file in files:
                if file.name.endswith((*_ENTRY_SUFFIXES, PARTIAL_SUFFIX)):
                    with suppress(FileNotFoundError):
                        used_bytes += file.stat().st_size
                        entries += file.name.endswith(_ENTRY_SUFFIXES)
    except OSError:
        return None
    try:
        label = json.loads((path / _LABEL).read_text())
    except (OSError, ValueError):  # its writer was killed
        label = {"data": "unknown", "size": ""}
    return Partition(path, label["data"], label["size"], entries, used_bytes, used_at)


def _remove(partition: Partition) -> bool:
    if _remove_files(partition.path, lambda _name: True) is None:
        return False
    shutil.rmtree(partition.path)  # the label last, so that a kill hides nothing
    return True


def _remove_files(partition: Path, is_chosen: Callable[[str], bool]) -> int | None:
    """Remove entries by name and return the bytes freed; None if the partition is in use."""
    freed = 0
    try:
        with (partition / _LABEL).open("r+") as label:  # NFS locks only what is open for writing
            fcntl.flock(label, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for file in partition.iterdir():
                if file.name != _LABEL and is_chosen(file.name):
                    freed += file.stat().st_size
                    file.unlink()
    except (BlockingIOError, FileNotFoundError):
        return None
    return freed


def _written_at(entry: tuple[Path, os.stat_result]) -> float:
    return entry[1].st_mtime


def _digest(data: str) -> str:
    return hashlib.sha256(ascii(data).encode()).hexdigest()[:16]


def _write_number(descriptor: int, number: int) -> None:
    os.pwrite(descriptor, max(0, number).to_bytes(8), 0)
