"""Times the script's steps on copies of one batch, so that loading costs nothing.

Sweeper and the trainers agree through files in a folder:

1. Sweeper writes `asked`, with the steps that should be left of the epoch.
2. Each trainer makes itself read-only, shows that in its `trainer-PID`, and waits.
3. Sweeper stops every other process of the command, and writes `go`.
4. The trainers replay until they are killed. None ever goes back to real batches.
"""

from __future__ import annotations

import mmap
import os
import signal
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import batches, records
from .passes import Pass
from .read_only import make_read_only

# A read-only process can still write to what it has mapped.
STATUS = struct.Struct("qqqd")  # stage, ranks, steps and their seconds
READY, DONE = 1, 2

_SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "HOROVOD_SIZE")
_RANKS_LEAD = 4  # steps by which one rank may be ahead of another
_WARM_UP_STEPS = 1
_MOST_COPIES, _MOST_COPIED_BYTES = 16, 2**28
_LONGEST_S = 600.0  # in case sweeper has gone


class Replay:
    """The replay in one trainer."""

    def __init__(self, torch: Any, folder: str) -> None:
        self._torch, self._folder = torch, Path(folder)
        self._asked = self._folder / "asked"
        self.has_begun = self._has_failed = False
        self._fetches = self._given = self._steps = 0
        self._seconds = self._resumed_at = self._ends_at = 0.0
        self._copies: list[Any] = []

    def is_due(self, current: Pass) -> bool:
        """Whether to begin with the batch that has just been fetched for this pass."""
        if not current.trained_steps or not current.steps or current.has_all_batches:
            return False
        self._fetches += 1
        if self._has_failed or not self._asked.exists():
            return False
        try:
            wanted = int(self._asked.read_text())
            if _ranks() > 1 and self._fetches < self._agreed_fetch():
                return False
        except (OSError, ValueError):
            return False
        # In a later epoch, the first chance is the best that there will be.
        return current.steps - current.step >= wanted or current.trained_steps == 1

    def _agreed_fetch(self) -> int:
        """Ranks must stop at the same step, or one would wait for the other's gradients."""
        with suppress(FileExistsError):
            (self._folder / "fetch").symlink_to(str(self._fetches + _RANKS_LEAD))
        return int(os.readlink(self._folder / "fetch"))

    def begin(self, batch: Any) -> bool:
        """Returns once it is safe to replay. False if it cannot be made so."""
        try:
            self._batch = batches.copied(batch)
            with (self._folder / f"trainer-{os.getpid()}").open("w+b", buffering=0) as file:
                file.write(bytes(STATUS.size))
                self._status = mmap.mmap(file.fileno(), STATUS.size)
            make_read_only()
        except Exception as error:
            self._has_failed = True
            records.write({"kind": "no_replay", "reason": str(error)})
            return False
        self.has_begun, self._ends_at = True, time.monotonic() + _LONGEST_S
        self._report(READY)
        while not (self._folder / "go").exists():
            self._pause()
        return True

    def batch(self, is_same_loader: bool) -> Any:
        """A fresh copy, as a step may change its batch in place. Copying is not timed."""
        if not self._copies:
            is_on_gpu = self._torch.cuda.is_initialized()
            if is_on_gpu:
                self._torch.cuda.synchronize()
            if self._given > _WARM_UP_STEPS and is_same_loader:
                self._steps = self._given - _WARM_UP_STEPS
                self._seconds += time.monotonic() - self._resumed_at
                self._report(READY)
            # Steps on a GPU overlap, so there it is stopped for copying only now and then.
            room = _MOST_COPIED_BYTES // max(1, batches.size_bytes(self._batch))
            count = max(1, min(self._given // 2, room, _MOST_COPIES)) if is_on_gpu else 1
            self._copies = [batches.copied(self._batch) for _ in range(count)]
            self._resumed_at = time.monotonic()
        while not is_same_loader or time.monotonic() > self._ends_at:
            self._report(DONE)
            self._pause()
        self._given += 1
        return self._copies.pop()

    def _report(self, stage: int) -> None:
        self._status[:] = STATUS.pack(stage, _ranks(), self._steps, self._seconds)

    def _pause(self) -> None:
        if time.monotonic() > self._ends_at or not self._folder.exists():
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)


def _ranks() -> int:
    sizes = (os.environ.get(name, "") for name in _SIZE_VARIABLES)
    return max([records.rank_and_world_size()[1], *(int(it) for it in sizes if it.isdigit())])
