"""What sweeper asks of the hook, and the file of JSON lines in which the hook answers."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from typing import Any

SETTINGS: dict[str, Any] = json.loads(os.environ.get("SWEEPER_HOOK") or "{}")

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "HOROVOD_RANK", "LOCAL_RANK")


def write(record: dict[str, Any]) -> None:
    """Appends a record. One write keeps the lines of other processes out of it."""
    with suppress(OSError):  # sweeper has gone, or the disk is full
        file = os.open(SETTINGS["records"], os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, (json.dumps(record) + "\n").encode())
        finally:
            os.close(file)


def step_aside(reason: str) -> None:
    """Says why what the hook reports of this run is not to be used."""
    write({"kind": "aside", "reason": reason})


def rank_and_world_size() -> tuple[int, int]:
    """This process's place among those that train together."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    ranks = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(rank) for rank in ranks if rank.isdigit()), 0), 1
