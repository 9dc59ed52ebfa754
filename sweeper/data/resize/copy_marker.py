"""The note that `sweeper prepare` leaves in a copy, so that half of one is never trained on."""

import os
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from sweeper.base.errors import BadInputError
from sweeper.base.files import write_file
from sweeper.base.record import Record

MARKER_NAME = ".sweeper-prepare.json"


class CopyMarker(Record):
    """What a resized copy was made from, and whether it is complete."""

    format: Literal[1] = 1
    source: str
    shorter_side: int
    is_finished: bool


def read_marker(folder: Path) -> CopyMarker | None:
    """Read the marker in `folder`; None if it has none."""
    path = folder / MARKER_NAME
    if not os.access(path, os.R_OK):
        return None
    try:
        return CopyMarker.model_validate_json(path.read_bytes())
    except ValidationError:
        raise BadInputError(
            f"{path} is damaged, or from a newer sweeper. Prepare the copy afresh."
        ) from None


def write_marker(folder: Path, marker: CopyMarker) -> None:
    """Write or replace the marker in `folder`."""
    write_file(folder / MARKER_NAME, marker.model_dump_json(indent=2))


def marker_above(path: Path) -> CopyMarker | None:
    """The marker of the copy that `path` lies in, if it lies in one."""
    place = path.absolute()
    return next(filter(None, map(read_marker, (place, *place.parents))), None)
