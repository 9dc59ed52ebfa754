"""YOLO's anchors: text such as `[(30.8, 71.4), (39, 26.9)]`, in pixels of the input."""

import re

from sweeper.base.errors import BadInputError

_NUMBER = r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)"
_PAIR = re.compile(rf"([(\[]\s*){_NUMBER}(\s*,\s*){_NUMBER}(\s*[)\]])")


def rescaled(text: str, across: float, down: float) -> str:
    """Spaces stay as they are, and so does an axis that does not change."""
    if not _PAIR.search(text) or _PAIR.sub("", text).strip("[], \t"):
        raise BadInputError('write anchors as "[(width, height), (width, height)]".')

    def scaled(number: str, factor: float) -> str:
        return number if factor == 1 else f"{max(0.01, float(number) * factor):.2f}"

    return _PAIR.sub(
        lambda it: f"{it[1]}{scaled(it[2], across)}{it[3]}{scaled(it[4], down)}{it[5]}", text
    )
