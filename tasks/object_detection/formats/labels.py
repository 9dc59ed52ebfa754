"""What a label file says of one image, before classes are settled."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sweeper.base.errors import BadInputError
from sweeper.data.media.source import Size

MAX_BYTES = 64 * 2**20  # of one image's labels
Corners = tuple[float, float, float, float]
Resize = tuple[Size, Size]  # what coordinates count in, before and after


@dataclass(slots=True)
class Labels:
    size: Size | None = None  # that the file states
    is_relative: bool = False  # whether corners are shares of the image
    names: list[str] = field(default_factory=list)
    corners: list[Corners] = field(default_factory=list)
    is_ignored: list[bool] = field(default_factory=list)

    def add(self, name: str, corners: Corners, is_ignored: bool = False) -> None:
        self.names.append(sys.intern(name))
        self.corners.append(corners)
        self.is_ignored.append(is_ignored)


def number(value: object, where: str) -> float:
    try:
        found = float(value) if isinstance(value, str | int | float) else math.nan
    except (ValueError, OverflowError):
        found = math.nan
    if not abs(found) < 1e9:
        hint = " Write decimals with a point." * (isinstance(value, str) and "," in value)
        raise BadInputError(f"{where}: {str(value)[:40]!r} is not a number.{hint}")
    return found


def stated_size(width: object, height: object) -> Size | None:
    """Many tools write zeros, or nothing."""
    try:
        size = round(number(width, "")), round(number(height, ""))
    except BadInputError:
        return None
    return size if min(size) > 0 else None


def around(points: Sequence[float]) -> Corners:
    """Of x, y, x, y and so on."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def scaled(points: Sequence[float], resize: Resize) -> list[float]:
    before, after = resize
    return [round(it * after[at % 2] / before[at % 2], 4) for at, it in enumerate(points)]


def each_line(text: str, where: str, read: Callable[[list[str], str], None]) -> None:
    for line_number, line in enumerate(text.split("\n"), start=1):
        if (fields := line.split()) and not fields[0].startswith("#"):
            read(fields, f"{where}, line {line_number}")
