"""Copying a tree of files, each made smaller where it can be: in parallel, and resumably."""

import hashlib
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sweeper.base.files import scratch_folder

Shrink = Callable[[Path, Path], bool]  # source, target; False asks for a plain copy

PARTIAL_FOLDER = ".partial"
_SAMPLES_A_KIND, _SAMPLING_S = 8, 3.0
_FILES_AT_ONCE = 4096
_LISTS = {".yaml", ".yml", ".txt", ".data"}  # that may name the data by absolute paths


def visible_files(
    folder: Path, unreadable: list[Path], above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Walk a folder, following links as readers do. What cannot be read goes in `unreadable`."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if not os.access(path, (os.R_OK | os.X_OK) if path.is_dir() else os.R_OK):
            unreadable.append(path)
        elif path.is_dir():
            yield from visible_files(path, unreadable, (*above, real))
        elif path.is_file():
            yield path


class TreeCopy:
    """A resumable copy of `files`. Each gets its source's mtime, which marks it as done."""

    def __init__(self, root: Path, files: Sequence[Path], out: Path, shrink: Shrink) -> None:
        self._root, self._out, self._shrink = root, out, shrink
        self.due = [file for file in files if not self._is_done(file)]

    def estimate_bytes(self) -> int:
        """Estimate the size of what is left to copy, from a few files of each kind."""
        by_kind: dict[str, list[Path]] = defaultdict(list)
        for file in self.due:
            by_kind[file.suffix.lower()].append(file)
        with scratch_folder() as scratch:
            return sum(self._estimate_kind(files, scratch) for files in by_kind.values())

    def run(self, workers: int, on_progress: Callable[[int, int], None]) -> int:
        """Copy what is left, and return how many files were made smaller."""
        partial, shrunk = self._out / PARTIAL_FOLDER, 0
        partial.mkdir(exist_ok=True)
        pool = ThreadPoolExecutor(workers)
        try:
            for start in range(0, len(self.due), _FILES_AT_ONCE):
                results = pool.map(self._copy, self.due[start : start + _FILES_AT_ONCE])
                for done, is_shrunk in enumerate(results, start + 1):
                    shrunk += is_shrunk
                    on_progress(done, len(self.due))
        finally:
            pool.shutdown(cancel_futures=True)
            shutil.rmtree(partial, ignore_errors=True)
        return shrunk

    def target_of(self, file: Path) -> Path:
        return self._out / file.relative_to(self._root)

    def _is_done(self, file: Path) -> bool:
        try:
            target, source = self.target_of(file).stat(), file.stat()
        except OSError:
            return False
        # In whole pairs of seconds, which is all that some disks keep.
        is_same_time = target.st_mtime // 2 == source.st_mtime // 2
        return is_same_time and bool(target.st_size) == bool(source.st_size)

    def _copy(self, file: Path) -> bool:
        name, changed_ns = hashlib.sha256(bytes(file)).hexdigest(), file.stat().st_mtime_ns
        partial = self._out / PARTIAL_FOLDER / f"{name}{file.suffix[:16]}"
        target = self.target_of(file)
        if not (is_shrunk := self._shrink(file, partial)):
            shutil.copyfile(file, partial)
            if file.suffix.lower() in _LISTS:
                self._point_at_copy(partial)
        os.utime(partial, ns=(changed_ns, changed_ns))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(target)
        return is_shrunk

    def _point_at_copy(self, file: Path) -> None:
        """Rewrite absolute paths, or another trainer would go on reading the original."""
        root = re.escape(bytes(self._root.absolute()))
        pattern = rb"(?<![\w./-])" + root + rb"(?=[/\"'\r\n]|\s+#|\Z)"
        text, count = re.subn(pattern, lambda _: bytes(self._out), file.read_bytes())
        if count:
            file.write_bytes(text)

    def _estimate_kind(self, files: list[Path], scratch: Path) -> int:
        started, before, after = time.monotonic(), 0, 0
        for file in files[len(files) // (2 * _SAMPLES_A_KIND) :: -(-len(files) // _SAMPLES_A_KIND)]:
            target = scratch / f"sample{file.suffix[:16]}"
            before += file.stat().st_size
            after += (target if self._shrink(file, target) else file).stat().st_size
            if time.monotonic() - started > _SAMPLING_S:
                break
        return sum(file.stat().st_size for file in files) * after // max(1, before)
