"""KITTI: a text file an image, with a class and then at least seven numbers a line."""

import re
from pathlib import Path

from sweeper.base.errors import BadInputError

from ...annotations.labels import Labels, Resize, number, scaled, text_rows

IGNORED_NAME = "dontcare"
_NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
_BEFORE_BOX, _NUMBERS = 3, 14  # truncation, occlusion and alpha; in all, without a score


def looks_like(fields: list[str]) -> bool:
    """Whether a line is KITTI's. A YOLO polygon has as many numbers, but none over one."""
    if len(fields) < 8:
        return False
    if not _NUMBER.fullmatch(fields[0]):
        return True
    return any(
        _NUMBER.fullmatch(field) and float(re.split("[.,eE]", field)[0].strip("+-") or 0) > 2
        for field in fields[4:8]
    ) and len(fields) in (15, 16)


def read(path: Path) -> Labels:
    """Reads one image's boxes."""
    labels = Labels()
    for fields, where in text_rows(path):
        start = _box_start(fields, where)
        left, top, right, bottom = (number(it, where) for it in fields[start : start + 4])
        labels.add(" ".join(fields[: start - _BEFORE_BOX]), (left, top, right, bottom))
    return labels


def resized(path: Path, resize: Resize) -> bytes:
    """The file's content for the resized image."""
    lines = []
    for fields, where in text_rows(path):
        start = _box_start(fields, where)
        box = scaled([number(it, where) for it in fields[start : start + 4]], resize)
        lines.append(" ".join([*fields[:start], *map(str, box), *fields[start + 4 :]]) + "\n")
    return "".join(lines).encode()


def _box_start(fields: list[str], where: str) -> int:
    """The index of the box's first field, which varies as a class may have spaces in it."""
    words = next((at for at in range(1, len(fields)) if _NUMBER.fullmatch(fields[at])), len(fields))
    count = len(fields) - words
    if count not in (_BEFORE_BOX + 4, _NUMBERS, _NUMBERS + 1):
        raise BadInputError(
            f"{where}: a KITTI line has a class and {_NUMBERS} numbers, and this has {count}."
        )
    if count > _NUMBERS and number(fields[words], where) > 1:
        words += 1  # no truncation, so a class such as `route 66`
    return words + _BEFORE_BOX
