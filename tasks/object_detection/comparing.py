"""Whether two formats in one folder say the same."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.image_file import open_image
from sweeper.data.media.source import UnreadableError

from ..annotations.labels import plain
from .boxes import IGNORED_NAME, checked_box, in_frame, open_labelled
from .sources import LabelledSet

_SAMPLE = 200  # images
_ROUNDING_PIXELS, _ROUNDING_SHARE = 2.01, 0.002


class _Box(NamedTuple):
    name: str
    shares: tuple[float, ...]
    is_optional: bool  # converters keep or drop crowds, difficult objects and specks


def difference(one: LabelledSet, other: LabelledSet) -> str | None:
    """How the `other` contradicts `one`, on a sample. It may leave out whole folders, as when
    only the validation set is also there as COCO, and any image without objects."""
    ours, theirs = one.annotations, other.annotations
    images = one.sources.images
    homes = {_home(it) for it in images if it.name in theirs.entries}
    lone = [
        image
        for image in images
        if (image.name in ours.entries) != (image.name in theirs.entries) and _home(image) in homes
    ]
    if lacking := [
        image.name
        for image in _sample(lone)
        for labelled in (one, other)
        if any(not it.is_optional for it in _boxes(image, labelled) or ())
    ]:
        return f"only one has boxes for {some_of(lacking)}"
    shared = [it for it in images if it.name in ours.entries and it.name in theirs.entries]
    own, stated = (
        {it.name: it.split for it in read.split_images(Notes("image"))} for read in (one, other)
    )
    if len({stated[it.name] for it in shared}) > 1:
        for name in (it.name for it in shared if stated[it.name] not in (None, own[it.name])):
            return f"{name} is in {own[name] or 'no split'} or in {stated[name]}"
    numbered: dict[str, str] = {}
    return next((why for it in _sample(shared) for why in _faults(it, one, other, numbered)), None)


def _home(image: DataFile) -> str:
    return image.name.rpartition("/")[0]


def _sample(images: list[DataFile]) -> list[DataFile]:
    return images[:: 1 + len(images) // (_SAMPLE + 1)]


def _boxes(image: DataFile, labelled: LabelledSet) -> list[_Box] | None:
    """None for a broken file, which the reader itself reports."""
    if image.name not in labelled.annotations.entries:
        return []
    with suppress(BadInputError, UnreadableError):
        notes = Notes("image")
        opened = open_labelled(image, labelled.annotations, labelled.sources.kept)
        labels, (_, frame) = opened.labels, in_frame(image.name, opened, notes)
        boxes = []
        for name, corners, is_ignored in zip(
            labels.names, labels.corners, labels.is_ignored, strict=True
        ):
            if box := checked_box(image.name, corners, frame, labels.is_relative, notes):
                side = min((box[2] - box[0]) * frame[0], (box[3] - box[1]) * frame[1])
                is_optional = is_ignored or plain(name) == IGNORED_NAME or side < 1
                boxes.append(_Box(name, box, is_optional))
        return boxes
    return None


def _faults(
    image: DataFile, one: LabelledSet, other: LabelledSet, numbered: dict[str, str]
) -> Iterator[str]:
    """`numbered` collects what class numbers stand for, where only one side has names."""
    ours, theirs = _boxes(image, one), _boxes(image, other)
    if ours is None or theirs is None or not (ours or theirs):
        return
    size = open_image(image.path, one.sources.kept).size
    slack = [_ROUNDING_PIXELS / side + _ROUNDING_SHARE for side in size * 2]
    for own, others in ((ours, theirs), (theirs, ours)):
        places = np.array([box.shares for box in others]).reshape(-1, 4)
        for box in (it for it in own if not it.is_optional):
            is_near = (np.abs(places - box.shares) <= slack).all(axis=1)
            names = {it.name for it in itertools.compress(others, is_near)}
            if not names:
                left, top = round(box.shares[0] * size[0]), round(box.shares[1] * size[1])
                yield f"in {image.name}, only one has a {box.name!r} box at ({left}, {top})"
            elif not _is_among(box.name, names, numbered):
                yield f"a box in {image.name} is {box.name!r} or {min(names)!r}"


def _is_among(name: str, others: set[str], numbered: dict[str, str]) -> bool:
    """Whether a class is one of those that the other side has in the same place."""
    if plain(name) in map(plain, others):
        return True
    renamed = {it for it in others if it.isdecimal() != name.isdecimal()}
    if len(renamed) == 1:
        numbered.setdefault(name, *renamed)
    return numbered[name] in renamed if name in numbered else bool(renamed)
