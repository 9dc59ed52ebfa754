"""A list's split, given as a column of truths such as fastai's `is_valid`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sweeper.base.errors import BadInputError

# Each heading's splits, for false and for true.
FLAGS = {
    **dict.fromkeys(("is_valid", "is_val", "is_validation"), ("train", "val")),
    **dict.fromkeys(("is_train", "is_training"), ("val", "train")),
    "is_test": ("train", "test"),
}
_TRUE = re.compile(r"t(rue)?|y(es)?|x|1([.,]0+)?", re.IGNORECASE)
_FALSE = re.compile(r"f(alse)?|no?|0([.,]0+)?", re.IGNORECASE)


def flagged_splits(
    columns: Mapping[str, Sequence[str]], path: Path, lines: Sequence[int]
) -> tuple[str, list[str]] | None:
    """The heading of the first flag, and each row's split. None if no column is such a flag.

    `columns` has the cells under headings of `FLAGS`, and `lines` each row's line in the file.
    Of several flags in a row, one that is true decides.
    """
    flags = {
        heading: truths
        for heading, cells in columns.items()
        if (truths := _truths(heading, cells, path, lines))
    }
    if not flags:
        return None
    splits = []
    for row in zip(*flags.values(), strict=True):
        heading, truth = max(zip(flags, row, strict=True), key=lambda pair: pair[1])
        splits.append(FLAGS[heading][truth])
    return next(iter(flags)), splits


def _truths(
    heading: str, cells: Sequence[str], path: Path, lines: Sequence[int]
) -> list[bool] | None:
    """Each row's truth, if the column sets some rows aside."""
    trues = [bool(_TRUE.fullmatch(cell)) for cell in cells]
    falses = [bool(_FALSE.fullmatch(cell)) for cell in cells]
    if not any(falses):  # people mark some rows, and leave the rest empty
        falses = [not cell for cell in cells]
    # If most rows are `is_valid`, that says that they are sound.
    if not (any(trues) and any(falses)) or (heading == "is_valid" and sum(trues) > sum(falses)):
        return None
    for line, cell, is_true, is_false in zip(lines, cells, trues, falses, strict=True):
        if not (is_true or is_false):
            found = repr(cell) if cell else "empty"
            raise BadInputError(
                f"{path}, line {line}: `{heading}` is {found}. Write true or false."
            )
    return trues
