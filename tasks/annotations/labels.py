"""What every format is read into, and the parsing that the formats share."""

import json
import math
import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.data.layouts.names import GivenSplit
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.source import Size

MAX_BYTES = 64 * 2**20  # of one image's labels
Corners = tuple[float, float, float, float]
# Polygons as x, y, x, y and so on, or COCO's run-length encoded mask.
Outline = list[list[float]] | dict[str, Any]
Resize = tuple[Size, Size]  # what coordinates count in, before and after
_MAX_JSON_BYTES = 2 * 2**30


@dataclass(slots=True)
class Labels:
    """One image's boxes as its label file has them: unchecked, and with classes by name."""

    size: Size | None = None  # of the image, if the file states it
    is_relative: bool = False  # whether corners are shares of the image
    names: list[str] = field(default_factory=list)
    corners: list[Corners] = field(default_factory=list)
    is_ignored: list[bool] = field(default_factory=list)
    outlines: dict[int, Outline] = field(default_factory=dict)  # by box, if they were asked for

    def add(
        self, name: str, corners: Corners, is_ignored: bool = False, outline: Outline | None = None
    ) -> None:
        if outline:
            self.outlines[len(self.names)] = outline
        self.names.append(sys.intern(name))
        self.corners.append(corners)
        self.is_ignored.append(is_ignored)


def number(value: object, where: str) -> float:
    """Parses a coordinate. `where` starts the message if it is none."""
    try:
        found = float(value) if isinstance(value, str | int | float) else math.nan
    except (ValueError, OverflowError):
        found = math.nan
    if not abs(found) < 1e9:
        hint = " Write decimals with a point." if isinstance(value, str) and "," in value else ""
        raise BadInputError(f"{where}: {str(value)[:40]!r} is not a number.{hint}")
    return found


def stated_size(width: object, height: object) -> Size | None:
    """The image size that a label file states; None for the zeros or blanks of many tools."""
    try:
        size = round(number(width, "")), round(number(height, ""))
    except BadInputError:
        return None
    return size if min(size) > 0 else None


def around(points: Sequence[float]) -> Corners:
    """The box around points given as x, y, x, y and so on."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def scaled(points: Sequence[float], resize: Resize) -> list[float]:
    """Points given as x, y, x, y and so on, moved to the resized image."""
    before, after = resize
    return [round(it * after[at % 2] / before[at % 2], 4) for at, it in enumerate(points)]


def in_whole_pixels(corners: Sequence[float], size: Size) -> list[int]:
    """Rounds a box for readers that insist on it. None within the image shrinks to nothing."""
    whole = [round(it) for it in corners]
    for axis, side in enumerate(size):
        low, high = sorted((axis, axis + 2), key=corners.__getitem__)
        if max(corners[low], 0) < min(corners[high], side):
            whole[low] = min(whole[low], side - 1)
            whole[high] = max(whole[high], max(whole[low], 0) + 1)
    return whole


def text_rows(path: Path) -> Iterator[tuple[list[str], str]]:
    """Each line's fields, and its place for messages. Blank lines and comments are skipped."""
    for line_number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), start=1):
        if (fields := line.split()) and not fields[0].startswith("#"):
            yield fields, f"{path.name}, line {line_number}"


@dataclass(frozen=True, slots=True)
class LabelSource:
    """The file that labels an image. A file for one image alone is not read yet."""

    file: DataFile
    labels: Labels | None = None
    key: str = ""  # the image's name within a file that labels many


@dataclass(frozen=True)
class Annotations:
    """A data set's label files, matched to its images."""

    format: str
    entries: dict[str, LabelSource]  # by the image's name
    read_file: Callable[[Path], Labels] | None = None
    classes: Sequence[str] = ()  # if they are declared
    splits: dict[str, GivenSplit] = field(default_factory=dict)  # by the image's name
    lists: Sequence[DataFile] = ()  # files that list a split's images


def read_json(path: Path, trim: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """Parses a label file. `trim` is applied to each object as it is parsed."""
    try:
        return json.loads(read_text(path, _MAX_JSON_BYTES) or "{}", object_hook=trim)
    except json.JSONDecodeError as error:
        raise BadInputError(
            f"{path.name}, line {error.lineno}: this is not valid JSON: {error.msg}."
        ) from None
    except (RecursionError, ValueError):
        raise BadInputError(
            f"{path.name} is nested too deeply, or holds a number too long."
        ) from None


def read_xml(path: Path, max_bytes: int = MAX_BYTES) -> Element | None:
    """Parses a label file, without namespaces; None if it is empty."""
    if not (text := read_text(path, max_bytes).strip()):
        return None
    try:
        root = fromstring(text)
    except DefusedXmlException:
        raise BadInputError(f"{path.name} declares entities, which are not read.") from None
    except ParseError as error:
        raise BadInputError(f"{path.name} is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def mentions(path: Path, *words: str) -> bool:
    """Whether a file has all these words: a quick look, with nothing decoded or held in memory."""
    return all(count_of(path, word, most=1) for word in words)


def count_of(path: Path, word: str, most: int | None = None) -> int:
    """How often a word is in a file; 0 if that cannot be read."""
    with (
        suppress(OSError, ValueError),
        path.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        # Wide encodings differ only in how many zeros lie between the letters.
        gap = {"utf-16": "\0", "utf-32": "\0\0\0"}.get(json.detect_encoding(content[:4])[:6], "")
        wanted, count, at = gap.join(word).encode(), 0, -1
        while count != most and (at := content.find(wanted, at + 1)) >= 0:
            count += 1
        return count
    return 0


def plain(name: str) -> str:
    """A name's letters and digits, which are the same for `storage tank` and `Storage-Tank`."""
    return "".join(filter(str.isalnum, name.casefold()))


def records(content: Any, key: str, path: Path) -> list[dict[str, Any]]:
    """The list of objects under `key`. Refuses anything else."""
    found = (content.get(key) or []) if isinstance(content, dict) else None
    if not isinstance(found, list) or not all(isinstance(it, dict) for it in found):
        raise BadInputError(f"{path.name}: `{key}` must be a list of objects.")
    return found
