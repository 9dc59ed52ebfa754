"""A sweep's folder. Nothing in it depends on where it lies, so it can be moved."""

import itertools
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.files import remove_partial_files, write_file
from sweeper.state.sweep import SweepState
from sweeper.store.journal import FORMAT, Journal
from sweeper.store.lock import LockHeldError, hold_lock, is_locked

DEFAULT_PARENT = Path("results")
_LONGEST_PATH_BYTES = 460  # SQLite opens no path over 512, with its own suffixes
_SPARE_BYTES = 2**20


class SweepFolder:
    """The paths in a sweep's folder, and the lock that its driver holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / "journal.db"
        self.study = path / "study.db"
        self.recommended = path / "recommended.yaml"
        self.script = path / "recommended.sh"
        self.plot = path / "pareto.png"
        self.report = path / "report.html"
        self.table = path / "trials.csv"
        self.logs = path / "logs"
        self.stop_request = path / ".stop"
        self.tracking_lock = path / ".tracking.lock"
        self._lock = path / ".driver.lock"
        self._spare = path / ".spare"
        self._manifest = path / "data.json"
        self._checkpoints = path / "checkpoints"

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def is_running(self) -> bool:
        return is_locked(self._lock)

    @property
    def storage(self) -> Path | None:
        """The shared folder that holds its checkpoints, if it was given one."""
        return self._checkpoints.readlink().parent if self._checkpoints.is_symlink() else None

    @property
    def _shared(self) -> Path:
        """The checkpoints' folder, by the path that every node knows."""
        return self._checkpoints.readlink() if self.storage else self._checkpoints

    def log(self, trial: int) -> Path:
        return self.logs / f"trial-{trial:04d}.log"

    def checkpoint(self, trial: int, fresh_seed: int | None = None) -> Path:
        return self._shared / f"{_run_name(trial, fresh_seed)}.pt"

    def trial_dir(self, trial: int, fresh_seed: int | None = None) -> Path:
        """Where a user's command writes its own files in one run of a trial."""
        root = self._shared if self.storage else self.path
        return root / "trials" / _run_name(trial, fresh_seed)

    def pick_dir(self, trial: int) -> Path:
        """Where it writes them when the user runs that trial without sweeper."""
        return self.path / "picks" / _run_name(trial, None)

    def keep_private(self) -> None:
        """Shuts others out of all that may hold a command's secrets. The rest is for sharing."""
        for path in (self.logs, self.trial_dir(0).parent, self.pick_dir(0).parent):
            path.mkdir(0o700, parents=True, exist_ok=True)
            path.chmod(0o700)
        self.journal.chmod(0o600)

    def read_state(self) -> SweepState:
        """Replay the journal. A sweep that neither ended nor has a driver reads as interrupted."""
        was_running = self.is_running  # first, lest a sweep that ends meanwhile look killed
        state = SweepState(Journal(self.journal).read_new())
        if not was_running:
            state.abandon()
        return state

    def write_manifest(self, items: dict[str, list[str]]) -> None:
        """Record each item of the data, so that a resume can say how the data has changed."""
        write_file(self._manifest, json.dumps({"format": FORMAT, "items": items}, indent=0))

    def read_manifest(self) -> dict[str, list[str]] | None:
        """What `write_manifest` recorded, if it can be read."""
        try:
            items: dict[str, list[str]] = json.loads(self._manifest.read_bytes())["items"]
        except (OSError, ValueError, KeyError):
            return None
        return items

    @contextmanager
    def driving(self, checkpoints: Path | None = None) -> Iterator[None]:
        """Be this sweep's only writer. A new one may keep its `checkpoints` elsewhere, for good."""
        with ExitStack() as stack:
            try:
                self.logs.mkdir(parents=True, exist_ok=True)
                stack.enter_context(hold_lock(self._lock))
            except LockHeldError:
                raise BadInputError(
                    f"{self.path} is being run by another process. "
                    "`sweeper show` follows it and `sweeper stop` ends it."
                ) from None
            except OSError as error:
                raise BadInputError(f"cannot write to {self.path}: {error.strerror}.") from None
            self.stop_request.unlink(missing_ok=True)
            if checkpoints and not self.journal.exists():
                self._checkpoints.unlink(missing_ok=True)
                self._checkpoints.symlink_to(checkpoints)
            if (storage := self.storage) and not storage.is_dir():
                raise BadInputError(
                    f"this sweep keeps its checkpoints in {storage}, which is gone. Mount it, or "
                    f"remove the link {self._checkpoints} and paused trials start again."
                )
            self._shared.mkdir(exist_ok=True)
            try:
                with suppress(OSError):
                    self._spare.write_bytes(os.urandom(_SPARE_BYTES))
                yield
            finally:
                self.free_spare_room()
                self.stop_request.unlink(missing_ok=True)
                remove_partial_files(self.path)
                remove_partial_files(self._checkpoints)
                with suppress(OSError):
                    self._shared.rmdir()

    def free_spare_room(self) -> None:
        """Give up the disk space that was set aside so that a full disk can still be recorded."""
        self._spare.unlink(missing_ok=True)


def _run_name(trial: int, fresh_seed: int | None) -> str:
    return f"trial-{trial:04d}" + ("" if fresh_seed is None else f"-seed-{fresh_seed}")


def unused_folder(out: Path | None, task: str) -> SweepFolder:
    """Where a new sweep goes. Nothing is made yet."""
    if out is None:
        stem = f"{task.rpartition(':')[2]}-{time.strftime('%Y%m%d-%H%M%S')}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        out = next(path for name in names if not (path := DEFAULT_PARENT / name).exists())
    if len(os.fsencode(out.resolve())) > _LONGEST_PATH_BYTES:
        raise BadInputError(
            f"the sweep's folder has a path of over {_LONGEST_PATH_BYTES} bytes, more than SQLite "
            "can open. Pass a shorter --out."
        )
    folder = SweepFolder(out)
    refuse_if_used(folder)
    return folder


def refuse_if_used(folder: SweepFolder) -> None:
    """Raise unless a new sweep may be written to this folder."""
    path = folder.path
    if folder.journal.exists():
        raise BadInputError(
            f"{path} already holds a sweep. Go on with `sweeper resume`, or pass another --out."
        )
    if path.exists() and not path.is_dir():
        raise BadInputError(f"--out {path} is a file, not a folder.")
    # A start that was killed before its journal existed leaves the lock, and nothing of worth.
    if path.exists() and any(path.iterdir()) and not (path / ".driver.lock").exists():
        raise BadInputError(f"{path} is not empty. Pass an --out that is new or empty.")


def sweeps_in(parent: Path | None) -> list[SweepFolder]:
    """The sweeps in `parent` (by default here and in results/), most recently active first."""
    parents = [DEFAULT_PARENT, Path()] if parent is None else [parent]
    paths = {path for it in parents if it.is_dir() for path in (it, *it.iterdir())}
    folders = [SweepFolder(path) for path in paths if os.access(path / "journal.db", os.R_OK)]
    return sorted(folders, key=lambda folder: folder.journal.stat().st_mtime, reverse=True)


def find_sweep(path: Path | None) -> SweepFolder:
    """The sweep at `path`; else the newest in it, or by default the newest here or in results/."""
    if path is not None:
        for candidate in (path, DEFAULT_PARENT / path):
            if (candidate / "journal.db").exists():
                return SweepFolder(candidate)
    if found := sweeps_in(path):
        return found[0]
    if path is None:
        raise BadInputError("there is no sweep here or in results/. Name its folder.")
    problem = "holds no sweep (no journal.db)" if path.exists() else "does not exist"
    raise BadInputError(f"{path} {problem}. `sweeper list` shows the sweeps in results/.")
