"""Tells apart the formats that have a text file for each image, folder by folder."""

import itertools
import re
from collections import Counter, defaultdict
from contextlib import suppress

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.tree import DataFile

from ...annotations.labels import text_rows
from ..sources import SNIFFED_FILES, sources_of

NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
DOTA_HEADER = re.compile(r"'?(imagesource|gsd|acquisition)\b", re.IGNORECASE)
_FORMATS = ("yolo", "kitti", "dota")


def find_text_labels(folder: DataFolder, name: str) -> list[DataFile] | None:
    """The label files in the format `name`. KITTI also has `calib`, and DOTA has `meta`."""
    sources = sources_of(folder)
    homes: dict[str, list[DataFile]] = defaultdict(list)
    for file in sources.per_image(".txt"):
        homes[file.name.rpartition("/")[0]].append(file)
    votes = {
        home: Counter(itertools.islice(filter(None, map(_format_of, files)), SNIFFED_FILES))
        for home, files in homes.items()
    }
    formats = {home: _most_voted(own) for home, own in votes.items()}
    usual = _most_voted(sum(votes.values(), Counter[str]()))
    own = [home for home in homes if (formats[home] if votes[home] else usual) == name]
    if not own and name == (folder.options.text("layout") or folder.options.text("format")):
        own = [home for home in homes if formats[home] or not votes[home]] or list(homes)
    return sources.with_strays([file for home in own for file in homes[home]])


def _most_voted(votes: Counter[str]) -> str | None:
    return max((name for name in _FORMATS if votes[name]), key=votes.__getitem__, default=None)


def _format_of(file: DataFile) -> str | None:
    """A file's vote, by its first line of labels; none from an empty file."""
    vote = None
    with suppress(BadInputError):
        for fields, _ in text_rows(file.path):
            vote = "other"
            if not DOTA_HEADER.match(fields[0]):
                return _format_of_line(fields)
    return vote


def _format_of_line(fields: list[str]) -> str:
    """A YOLO polygon has as many numbers as the others, but none that counts in pixels."""
    if len(fields) < 5 or fields[0].endswith(":"):
        return "other"
    is_number = [bool(NUMBER.fullmatch(field)) for field in fields]
    if len(fields) > 8 and all(is_number[:8]):
        is_flagged = len(fields) == 10 and fields[9] in ("0", "1", "2")
        if not is_number[8] or (is_flagged and _has_pixels(fields[1:8])):
            return "dota"
    has_kitti_class = not is_number[0] or (len(fields) in (15, 16) and _has_pixels(fields[4:8]))
    if len(fields) >= 8 and all(is_number[-7:]) and has_kitti_class:
        return "kitti"
    return "yolo" if all(is_number[1:5]) else "other"


def _has_pixels(fields: list[str]) -> bool:
    wholes = (re.split("[.,eE]", it)[0].strip("+-") for it in fields if NUMBER.fullmatch(it))
    return any(float(whole or 0) > 2 for whole in wholes)
