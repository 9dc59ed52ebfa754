"""Atomic writes, file privacy, and the folders for temporary and cached files."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_LONGEST_TEMP_ROOT = 20


@contextmanager
def atomic_write(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once on disk, so a kill or full disk leaves no half."""
    partial = path.with_name(f".{path.name[:40]}.{os.getpid()}.partial")
    try:
        partial.touch(mode)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """Write a whole file atomically."""
    with atomic_write(path, mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def is_private(files: Iterable[Path]) -> bool:
    """Whether other users cannot read one of the files, by its mode or by a folder above it."""
    seen: set[Path] = set()
    for file in files:
        if not file.stat().st_mode & stat.S_IROTH:
            return True
        if file.parent not in seen:
            seen.add(file.parent)
            if not all(it.stat().st_mode & stat.S_IXOTH for it in file.resolve().parents):
                return True
    return False


def remove_partial_files(folder: Path) -> None:
    """Remove the unfinished files that a killed `atomic_write` left."""
    for partial in folder.glob(".*.partial"):
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder whose path is short enough to hold Unix sockets (107 bytes)."""
    root = tempfile.gettempdir()
    is_usable = root.isascii() and " " not in root and len(root) <= _LONGEST_TEMP_ROOT
    folder = Path(tempfile.mkdtemp(prefix="sweeper-", dir=root if is_usable else "/tmp"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def cache_folder() -> Path:
    """Where files that can be made again are kept between sweeps."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sweeper"
