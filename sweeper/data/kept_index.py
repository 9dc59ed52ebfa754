"""What was learnt from each file of a data set, kept so that the next command need not open it.

A data set has one log, with a line of JSON and its CRC for each file. Lines are only appended, so
a kill, a full disk or a second command can at worst spoil one, and that file is read again.
"""

import functools
import hashlib
import json
import os
import stat
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from sweeper import __version__
from sweeper.base.files import atomic_write, cache_folder

_FORMAT = 1  # raise it when a reader would find something else in the same file
_KEY_LENGTH = 16
_UNUSED_FOR_S = 90 * 86_400
# A file that is written again within one tick of its file system's clock keeps its times.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000

T = TypeVar("T")


class KeptIndex:
    """The facts of one data set's files. Without a `log` it keeps nothing."""

    def __init__(self, log: Path | None = None, data: str = "") -> None:
        self.failure: str | None = None  # why something could not be kept
        self._log, self._heading = log, json.dumps(data).encode()
        self._entries: dict[bytes, bytes] = {}
        self._lines = 0
        self._descriptor: int | None = None
        self._lock = threading.Lock()
        if log:
            self._load(log)

    def recall(
        self, kind: str, path: Path, files: Sequence[os.stat_result], read: Callable[[], T]
    ) -> T:
        """Return what `read` gave for this `kind` of reading, and call it only if `files`, which
        are those at `path`, have changed. It returns JSON's types. A failure is never kept."""
        if self._log is None:
            return read()
        times = [(file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in files]
        key, stamp = _digest(kind, os.path.realpath(path)), _digest(_readers(), times)
        if (entry := self._entries.get(key, b"")).startswith(stamp):
            facts: T = json.loads(entry[_KEY_LENGTH:])
            return facts
        is_settled = all(map(_is_settled, files))
        facts = read()
        if is_settled:
            self._append(key, stamp + json.dumps(facts, separators=(",", ":")).encode())
        return facts

    def close(self) -> None:
        """Rewrite a log that is mostly out of date. Lines that others add meanwhile are lost."""
        with self._lock:
            log, self._log = self._log, None
            if self._descriptor is not None:
                os.close(self._descriptor)
            if log and self._lines > 2 * len(self._entries):
                with suppress(OSError), atomic_write(log, 0o600) as file:
                    file.write(self._heading)
                    file.writelines(_line(*pair) for pair in self._entries.items())
            self._entries = {}

    def _load(self, log: Path) -> None:
        try:
            log.parent.mkdir(0o700, parents=True, exist_ok=True)
            _require_private(log.parent)
        except OSError as error:
            self._log, self.failure = None, _cause(error)
            return
        with suppress(OSError), log.open("rb") as file:
            file.readline()
            for line in file:
                self._lines += 1
                check, content = line[:8], line[8:].rstrip(b"\n")
                if check == b"%08x" % zlib.crc32(content):
                    self._entries[content[:_KEY_LENGTH]] = content[_KEY_LENGTH:]
            os.utime(log)

    def _append(self, key: bytes, entry: bytes) -> None:
        with self._lock:
            if self._log is None or self.failure:
                return
            self._entries[key] = entry
            self._lines += 1
            line = _line(key, entry)
            try:
                if self._descriptor is None:
                    _remove_unused(self._log.parent)
                    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                    self._descriptor = os.open(self._log, flags, 0o600)
                    if not os.fstat(self._descriptor).st_size:
                        line = self._heading + line
                os.write(self._descriptor, line)
            except OSError as error:
                self.failure = _cause(error)


NOTHING_KEPT = KeptIndex()


@dataclass(frozen=True)
class KeptFile:
    """One data set's log, as `sweeper cache` lists it."""

    path: Path
    data: str
    used_bytes: int
    used_at: float  # Unix time

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def index_folder() -> Path:
    """Where the logs are. Users who share a cache folder have one each, as it names their files."""
    return cache_folder() / f"index-{os.geteuid()}"


@contextmanager
def kept_index(data: Path) -> Iterator[KeptIndex]:
    """Open the log of the data set at `data`."""
    folder = _folder_of(data)
    kept = KeptIndex(_log_of(folder), folder)
    try:
        yield kept
    finally:
        kept.close()


def kept_indexes(data: Path | None = None) -> list[KeptFile]:
    """List one data set's log, or all, with the last used first."""
    found = []
    for log in [_log_of(_folder_of(data))] if data else index_folder().glob("*.log"):
        with suppress(OSError), log.open("rb") as file:
            status, name = os.fstat(file.fileno()), "unknown"
            with suppress(ValueError):
                name = str(json.loads(file.readline()))
            found.append(KeptFile(log, name, status.st_size, status.st_mtime))
    return sorted(found, key=lambda file: -file.used_at)


def _folder_of(data: Path) -> str:
    """A list shares the log of its folder."""
    return str((data.parent if data.is_file() else data).resolve())


def _log_of(folder: str) -> Path:
    return index_folder() / f"{_digest(folder).decode()}.log"


def _require_private(folder: Path) -> None:
    status = folder.lstat()
    if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(0, "It is not a folder of your own")
    if status.st_mode & 0o077:
        folder.chmod(0o700)


def _remove_unused(folder: Path) -> None:
    for file in folder.iterdir():
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _UNUSED_FOR_S:
                file.unlink()


def _is_settled(file: os.stat_result) -> bool:
    tick_ns = _TICK_NS if file.st_ctime_ns % 10**7 else _COARSE_TICK_NS
    return abs(time.time_ns() - file.st_ctime_ns) >= tick_ns


@functools.cache
def _readers() -> str:
    return f"{_FORMAT} {__version__} {version('av')} {version('pillow')}"


def _line(key: bytes, entry: bytes) -> bytes:
    """It starts with the line break, so that it stands apart from a line that was cut short."""
    return b"\n%08x%s%s" % (zlib.crc32(key + entry), key, entry)


def _digest(*facts: Any) -> bytes:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:_KEY_LENGTH].encode()


def _cause(error: OSError) -> str:
    return str(error.strerror).lower()
