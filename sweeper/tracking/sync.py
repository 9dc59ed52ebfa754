"""The process that copies a sweep to MLflow, seen from outside. Imports no MLflow.

It is a process of its own that reads the journal, so that a tracking server which is slow or
gone can never hold up the sweep.
"""

import json
import os
import subprocess
from dataclasses import dataclass
from typing import Self

from sweeper.store.folder import SweepFolder
from sweeper.system.processes import module_command
from sweeper.tracking.uri import LOCAL_ENVIRONMENT

URI_VARIABLE = "SWEEPER_TRACKING_URI"  # not an argument, which `ps` would show
SWEEPS_VIEW = "sweeps"  # the key of the saved view that lists an experiment's sweeps


@dataclass(frozen=True)
class RunAddress:
    """Where a sweep's own run is in MLflow."""

    experiment_id: str
    run_id: str


class MlflowSync:
    """Starts the process that copies a sweep to MLflow, and kills it when the block is left."""

    def __init__(self, folder: SweepFolder, uri: str | None, only_find: bool = False) -> None:
        """With `only_find` nothing is written: for a sweep that is being copied already."""
        mode = "find" if only_find else "copy"
        self._process = subprocess.Popen(
            module_command("sweeper.tracking.sync_process", folder.path.resolve(), mode),
            env=os.environ | LOCAL_ENVIRONMENT | {URI_VARIABLE: uri or ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # libraries print URIs with their passwords
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.wait()

    def finish(self, timeout_s: float) -> RunAddress | str:
        """Wait for the copy to be complete. Returns the sweep's run, or what went wrong."""
        try:
            output, _ = self._process.communicate(b"finish", timeout=max(timeout_s, 0.5))
        except subprocess.TimeoutExpired:
            return "it did not answer in time"
        try:
            answer = json.loads(output.splitlines()[-1])
        except (IndexError, ValueError):
            return f"its process ended with code {self._process.returncode}"
        return str(answer["problem"]) if "problem" in answer else RunAddress(**answer)
