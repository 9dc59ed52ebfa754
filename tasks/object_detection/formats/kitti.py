"""KITTI: a text file an image, with a class and then at least seven numbers a line."""

import re
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text

from .labels import MAX_BYTES, Labels, Resize, each_line, number, scaled

IGNORED_NAME = "dontcare"
_NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
_BEFORE_BOX, _NUMBERS = 3, 14  # truncation, occlusion and alpha; in all, without a score


def looks_like(fields: list[str]) -> bool:
    """A YOLO polygon has as many numbers, but none of them is over one."""
    if len(fields) < 8:
        return False
    if not _NUMBER.fullmatch(fields[0]):
        return True
    return any(
        _NUMBER.fullmatch(it) and float(re.split("[.,eE]", it)[0].strip("+-") or 0) > 2
        for it in fields[4:8]
    ) and len(fields) in (15, 16)


def read(path: Path) -> Labels:
    labels = Labels()

    def add(fields: list[str], where: str) -> None:
        start = _box_start(fields, where)
        left, top, right, bottom = (number(it, where) for it in fields[start : start + 4])
        labels.add(" ".join(fields[: start - _BEFORE_BOX]), (left, top, right, bottom))

    each_line(read_text(path, MAX_BYTES), path.name, add)
    return labels


def resized(path: Path, resize: Resize) -> bytes:
    lines = []

    def add(fields: list[str], where: str) -> None:
        start = _box_start(fields, where)
        box = scaled([number(it, where) for it in fields[start : start + 4]], resize)
        lines.append(" ".join([*fields[:start], *map(str, box), *fields[start + 4 :]]) + "\n")

    each_line(read_text(path, MAX_BYTES), path.name, add)
    return "".join(lines).encode()


def _box_start(fields: list[str], where: str) -> int:
    """A class may have spaces in it."""
    words = next((at for at in range(1, len(fields)) if _NUMBER.fullmatch(fields[at])), len(fields))
    count = len(fields) - words
    if count not in (_BEFORE_BOX + 4, _NUMBERS, _NUMBERS + 1):
        raise BadInputError(
            f"{where}: a KITTI line has a class and {_NUMBERS} numbers, and this has {count}."
        )
    if count > _NUMBERS and number(fields[words], where) > 1:
        words += 1  # no truncation, so a class such as `route 66`
    return words + _BEFORE_BOX
