"""A list's split, given as columns of truths such as fastai's `is_valid`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit

_HEADING = re.compile(rf"(is_?)?({'|'.join(SPLIT_NAMES)})(_image|_set|_split)?")
_TRUE = re.compile(r"t(rue)?|y(es)?|x|1([.,]0+)?", re.IGNORECASE)
_FALSE = re.compile(r"f(alse)?|no?|0([.,]0+)?", re.IGNORECASE)
_SPLITS: tuple[GivenSplit, ...] = ("train", "val", "test")


@dataclass(frozen=True)
class Flagged:
    """What a row's flags say. A false one only rules a split out, so several may be left."""

    splits: tuple[GivenSplit, ...]  # the likeliest first
    heading: str


def flag_split(heading: str, is_named: bool) -> GivenSplit | None:
    """The split that a flag marks. Without `is`, as in `train`, it needs the user's word."""
    match = _HEADING.fullmatch(heading)
    return SPLIT_NAMES[match[2]] if match and (match[1] or is_named) else None


def truths_of(
    heading: str, cells: Sequence[str], wheres: Sequence[str], is_named: bool
) -> list[bool] | None:
    """Each row's truth, if the column sets some rows aside."""
    trues = [bool(_TRUE.fullmatch(cell)) for cell in cells]
    falses = [bool(_FALSE.fullmatch(cell)) for cell in cells]
    if not any(falses):  # people mark some rows, and leave the rest empty
        falses = [not cell for cell in cells]
    may_mean_sound = not is_named and re.search("valid(?!at)", heading)
    means_sound = may_mean_sound and 2 * sum(trues) > len(cells)
    if means_sound or not (any(trues) and any(falses)):
        return None
    for where, cell, is_true, is_false in zip(wheres, cells, trues, falses, strict=True):
        if not (is_true or is_false):
            found = repr(cell) if cell else "empty"
            raise BadInputError(f"{where}: `{heading}` is {found}. Write true or false.")
    return trues


def flagged_by(truths: Mapping[str, bool], where: str) -> Flagged:
    """Combine one row's flags, by heading. `is_train` often takes in the validation rows too."""
    headings = {flag_split(heading, is_named=True): heading for heading in truths}
    for split in ("val", "test", "train"):
        if split in headings and truths[headings[split]]:
            return Flagged((split,), headings[split])
    if left := tuple(split for split in _SPLITS if split not in headings):
        return Flagged(left, next(iter(truths)))
    raise BadInputError(f"{where}: its flags put it in no split. Set one, or remove the row.")
