"""Notes some of the images and videos that a loader reads, for their size and their folder."""

from __future__ import annotations

import builtins
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import records

_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm"),
    *(".mp4", ".avi", ".mov", ".mkv", ".webm"),
)
_MOST_FILES, _MOST_LOOKS = 24, 50


class Sources:
    """The files of one process. Only its first batch of each loader is looked at closely."""

    def __init__(self) -> None:
        self._files: dict[str, set[str]] = {}  # by key
        self._looks: dict[str, int] = {}

    @contextmanager
    def noting(self, key: str) -> Iterator[None]:
        """Notes the files that are opened meanwhile by Python or by torchvision."""
        openers: list[tuple[Any, str]] = []
        if key not in self._files:
            self._files[key] = set()
            vision = sys.modules.get("torchvision.io.image")
            openers = [(builtins, "open"), (io, "open"), (vision, "read_file")]
        originals = [(it, name, getattr(it, name)) for it, name in openers if hasattr(it, name)]
        for owner, name, original in originals:
            setattr(owner, name, _Noting(original, self, key))
        try:
            yield
        finally:
            for owner, name, original in originals:
                setattr(owner, name, original)

    def note_open_files(self, key: str) -> None:
        """Notes the files that are open now, as a decoder in C keeps its own."""
        self._looks[key] = self._looks.get(key, 0) + 1
        if self._looks[key] <= _MOST_LOOKS and len(self._files.get(key, ())) < _MOST_FILES:
            for descriptor in Path("/proc/self/fd").iterdir():
                with suppress(OSError):
                    self.note(key, os.readlink(descriptor))

    def note(self, key: str, file: Any, is_as_named: bool = False) -> None:
        if not isinstance(file, (str, os.PathLike)) or len(self._files[key]) >= _MOST_FILES:
            return
        path = os.path.normpath(Path(os.fsdecode(file)).absolute())
        if path.lower().endswith(_SUFFIXES) and path not in self._files[key]:
            self._files[key].add(path)
            if is_as_named:  # /proc would give the same files again, with their links followed
                self._looks[key] = _MOST_LOOKS
            records.write({"kind": "source", "key": key, "path": path})


class _Noting:
    """Stands in for a function that opens a file. Like `open`, it does not bind as a method."""

    def __init__(self, original: Any, sources: Sources, key: str) -> None:
        self._original, self._sources, self._key = original, sources, key

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        self._sources.note(self._key, arguments[0] if arguments else None, is_as_named=True)
        return self._original(*arguments, **named)
