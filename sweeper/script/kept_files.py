"""Guards weights and results in a command's folder from a program that saves to a fixed path."""

import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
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
# torch.save takes any name, so files with these are told by their first bytes.
_MAYBE_WEIGHTS = re.compile(
    r"(?i)[^.]*|.*\.(bin|tar|pkl|pickle|pyth|t7|torch|dat)|.*(model|weights|ch?k?pt|checkpoint).*"
)
_SAVED_BY_TORCH = re.compile(rb"(?s)PK\x03\x04.{26}[^/]*/data\.pkl|\x80.{1,10}\x8a\nl\xfc\x9cF")
_PLOTS, _MOST_PLOTS, _DEEPEST_PLOTS = (".png", ".pdf", ".svg"), 30, 2  # others may be data
_FOLDER_OF_OUTPUTS = re.compile(
    r"(?i)(.*[-_])?(checkpoint|ckpt|weight|model|out|output|run|result|log|work_dir|save)s?"
)
_RESULTS = (".json", ".jsonl", ".csv", ".tsv", ".log", ".txt", ".npy", ".npz", ".pkl")
_MOST_RESULTS, _LARGEST_RESULT_BYTES = 1000, 16 * 2**20
_NOT_THE_USERS = {"journal.db", "pyvenv.cfg", "conda-meta"}  # a sweep, or an environment
_PASSED_OVER = ".", "mlflow-artifacts"  # how the names of such folders begin
_DATA_ENTRIES = 500  # a folder with more holds data
_MOST_FOLDERS = 5000
_MOST_BYTES, _DISK_SHARE = 8 * 2**30, 0.25

Note = Callable[[str], None]


@contextmanager
def keeping_files(folder: Path, note: Note, puts_back: bool = True) -> Iterator[None]:
    """Keeps copies while the user's command may run in `folder`, and then restores the weights.

    Without `puts_back`, as for their real run, new weights stay and the old ones are only kept.
    """
    weights, results = _weights_and_results(folder, _files_under(folder))
    with (
        _keeping_weights(folder, weights, note, puts_back),
        _keeping_results(folder, results, note),
    ):
        yield


class Tryout:
    """What a run that is only a test has written to the user's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.before = {name: _stamp(folder / name) for name in _files_under(folder)}
        self.cut_since = math.inf  # what it wrote earlier, such as a download, is sound
        self.results: set[Path] = set()  # worthless, whenever they were written

    def written(self) -> list[Path]:
        """The weights and results that are new or changed, as relative paths."""
        names = _files_under(self._folder)
        return [name for name in names if _stamp(self._folder / name) != self.before.get(name)]

    def leftovers(self) -> list[Path]:
        new = (name for name in self.written() if name not in self.before)
        return [name for name in new if name in self.results or self._is_late(name)]

    def _is_late(self, name: Path) -> bool:
        return (_stamp(self._folder / name) or (0, 0))[1] >= self.cut_since * 1e9


@contextmanager
def trying_out(folder: Path, note: Note) -> Iterator[Tryout]:
    """As `keeping_files`, for a run of seconds whose weights and results are worthless.

    The user's results are put back too, as is what it removes, and new files are moved away.
    """
    tryout, is_shared = Tryout(folder), _is_used_by_others(folder)
    weights, results = _weights_and_results(folder, tryout.before)
    with (
        _keeping_weights(folder, weights, note, puts_back=True, recreates=True),
        _keeping_results(folder, results, note, puts_back=not is_shared),
    ):
        try:
            yield tryout
        finally:
            new = tryout.leftovers()
            shown = some_of([*map(str, new)]) if new else ""
            is_shared = is_shared or any(_is_elsewhere(name, folder) for name in new)
            if new and (is_shared or _is_used_by_others(folder)):
                note(f"New, and worthless if they are from the brief run: {shown}.")
            elif new:
                aside = _Backup(folder, []).after
                for name in new:
                    (aside / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(folder / name, aside / name)
                note(f"The brief run's {shown} went to {aside}.")


class _Backup:
    """Copies of as many of the user's files as there is room for, in a new folder of our cache."""

    def __init__(self, folder: Path, names: list[Path]) -> None:
        (parent := cache_folder() / "kept").mkdir(parents=True, exist_ok=True)
        self._folder, prefix = folder, time.strftime("%Y%m%d-%H%M%S-")
        self._root = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        self.before, self.after = self._root / "before", self._root / "after"
        self.stamps: dict[Path, tuple[int, int] | None] = {}
        self.room = room = min(_MOST_BYTES, int(_DISK_SHARE * shutil.disk_usage(self._root).free))
        for name in names:
            if (size := (folder / name).stat().st_size) <= room:
                room -= size
                self.stamps[name] = _stamp(folder / name)
                _copy(folder / name, self.before / name)

    def changed(self) -> list[Path]:
        return [name for name, stamp in self.stamps.items() if _stamp(self._folder / name) != stamp]

    def only_grew(self, name: Path) -> bool:
        with suppress(OSError), (self._folder / name).open("rb") as file:
            return file.read(len(old := (self.before / name).read_bytes())) == old
        return False

    def finish(self, left: list[Path], restored: list[Path], note: Note) -> None:
        """Puts back `restored`, keeps the copies of `left`, and deletes the others."""
        left = [*left, *(name for name in restored if _is_elsewhere(name, self._folder))]
        restored = [name for name in restored if name not in left]
        for name in restored:  # the newer file is kept too, as the user may have put it there
            if (self._folder / name).exists():
                _copy(self._folder / name, self.after / name)
            _copy(self.before / name, self._folder / name)
        for name in self.stamps.keys() - left:
            (self.before / name).unlink(missing_ok=True)
        rewritten = [str(name) for name in restored if (self.after / name).exists()]
        if not (left or rewritten):
            shutil.rmtree(self._root, ignore_errors=True)
        if removed := [str(name) for name in restored if str(name) not in rewritten]:
            note(f"Removed, and put back: {some_of(removed)}.")
        if rewritten:
            note(
                f"Written over, and put back: {some_of(rewritten)}. The newer "
                f"files are in {self.after}. Let the command save into {{trial_dir}}."
            )
        if left:
            note(
                "Changed or removed, perhaps by the command, and not put back: "
                f"{some_of([*map(str, left)])}. To have yours again, copy them from {self.before}."
            )


@contextmanager
def _keeping_results(
    folder: Path, names: list[Path], note: Note, puts_back: bool = False
) -> Iterator[None]:
    """Over a long run none is put back, as the user may well edit such a file meanwhile."""
    small = [name for name in names if (_stamp(folder / name) or (0,))[0] <= _LARGEST_RESULT_BYTES]
    backup = None
    try:
        backup = _Backup(folder, small[:_MOST_RESULTS]) if small else None
    except OSError as error:
        note(f"No copies are kept of the logs and results in {folder}: {error.strerror}.")
    try:
        yield
    finally:
        if backup:
            changed = backup.changed()
            lost = [name for name in changed if not backup.only_grew(name)]
            # A log that has grown may be where our own output goes.
            spoilt = [it for it in changed if it in lost or it.suffix not in (".log", ".txt")]
            restored = spoilt if puts_back else []
            backup.finish([name for name in lost if name not in restored], restored, note)


@contextmanager
def _keeping_weights(
    folder: Path, names: list[Path], note: Note, puts_back: bool, recreates: bool = False
) -> Iterator[None]:
    if not names:
        yield
        return
    try:
        backup = _Backup(folder, names)
    except OSError as error:
        raise BadInputError(
            f"cannot keep copies of the weights in {folder} ({error.strerror}), which the command "
            "might write over. Set XDG_CACHE_HOME to a folder with room."
        ) from None
    note(
        f"Copies of {counted(len(backup.stamps), 'weights file')} of yours are in {backup.before} "
        "until the end, in case the command writes over them."
    )
    if others := [str(name) for name in names if name not in backup.stamps]:
        note(f"Too large to copy (over {format_bytes(backup.room)} in all): {some_of(others)}.")
    must_stay = not puts_back or _is_used_by_others(folder)
    try:
        yield
    finally:
        changed = backup.changed()
        # Another training may have written them, or the user removed them.
        must_stay = must_stay or (bool(changed) and _is_used_by_others(folder))
        gone = [] if recreates else [name for name in changed if not (folder / name).exists()]
        left = changed if must_stay else gone
        backup.finish(left, [name for name in changed if name not in left], note)


def _is_used_by_others(folder: Path) -> bool:
    """Whether a Python program that is none of ours runs in `folder`."""
    own = psutil.Process()
    ours = {own, *own.parents(), *own.children(recursive=True)}
    for process in psutil.process_iter(["cwd", "cmdline"]):
        cwd, words = process.info["cwd"], process.info["cmdline"] or [""]
        is_ours = process in ours or any(word.startswith("sweeper.") for word in words)
        is_here = cwd and Path(cwd).is_relative_to(folder.resolve())
        if is_here and "python" in words[0] and not is_ours:
            return True
    return False


def _files_under(folder: Path) -> list[Path]:
    """The relative paths of weights and results, the nearest first."""
    found, waiting = [], [folder]
    for place in islice(waiting, _MOST_FOLDERS):
        with suppress(OSError), os.scandir(place) as listing:
            entries = list(islice(listing, _DATA_ENTRIES + 1))
            is_foreign = any(entry.name in _NOT_THE_USERS for entry in entries)
            if place != folder and (is_foreign or len(entries) > _DATA_ENTRIES):
                continue
            plots = []
            for entry in (*entries, *listing):
                if entry.is_dir():
                    is_followed = not entry.is_symlink() or _links_to_outputs(Path(entry), folder)
                    if is_followed and not entry.name.startswith(_PASSED_OVER):
                        waiting.append(Path(entry))
                elif entry.name.endswith(_PLOTS):
                    plots.append(Path(entry))
                elif entry.name.endswith(_RESULTS) or _holds_weights(entry):
                    found.append(Path(entry))
            if len(plots) <= _MOST_PLOTS and len(place.parts) - len(folder.parts) <= _DEEPEST_PLOTS:
                found += plots
    usable = (path for path in found if os.access(path, os.R_OK | os.W_OK) and path.is_file())
    return [path.relative_to(folder) for path in usable]


def _links_to_outputs(link: Path, folder: Path) -> bool:
    """Whether it is like `checkpoints -> /scratch/me`, as a cluster's small home calls for."""
    if link.parent != folder or not _FOLDER_OF_OUTPUTS.fullmatch(link.name):
        return False
    target, own = link.resolve(), folder.resolve()
    return not (target.is_relative_to(own) or own.is_relative_to(target))


def _is_elsewhere(name: Path, folder: Path) -> bool:
    """Whether it lies behind such a link, where jobs that we cannot see may write too."""
    return len(name.parts) > 1 and (folder / name.parts[0]).is_symlink()


def _holds_weights(file: Path | os.DirEntry[str]) -> bool:
    if file.name.endswith(_WEIGHTS):
        return True
    with suppress(OSError):
        if _MAYBE_WEIGHTS.fullmatch(file.name) and file.is_file():
            with Path(file).open("rb") as opened:
                return bool(_SAVED_BY_TORCH.match(opened.read(300)))
    return False


def _weights_and_results(folder: Path, names: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    weights, results = list[Path](), list[Path]()
    for name in names:
        (weights if _holds_weights(folder / name) else results).append(name)
    return weights, results


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns
