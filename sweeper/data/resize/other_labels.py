"""Labels of a data set that its task does not read, and that would not fit a resized copy."""

import mmap
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sweeper.data.index import DataRequest
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.names import common_start, says_mask
from sweeper.data.layouts.table import first_text
from sweeper.data.layouts.tree import DataFile, FileTree
from sweeper.data.media.images import is_image

_MARKS = {".json": (b'"bbox"',), ".xml": (b' xtl="', b' points="', b' rle="', b"<ellipse label=")}
_BOX = re.compile(r"""([,;\t|][ "]*-?[0-9.]+[ "]*){4}""")


def other_labels(
    root: Path, pictures: Collection[Path], read_labels: Collection[Path]
) -> set[Path]:
    """Find the unread masks and label files of `pictures`, and unread lists of boxes."""
    resized, used = set(map(str, pictures)), {str(it) for it in (*pictures, *read_labels)}
    files = FileTree(DataRequest(root)).files
    start = common_start(it.folders for it in files if it.is_image)

    def is_picture(file: DataFile) -> bool:
        if file.location in used:
            return file.location in resized
        return file.is_image and not says_mask((*file.folders[start:], file.stem))

    finder = ImageFinder(list(filter(is_picture, files)))

    def is_label(file: DataFile) -> bool:
        if file.suffix in (".csv", ".tsv"):
            return _lists_boxes(file, finder, resized)
        if file.suffix not in (".xml", ".json", ".txt") and (not file.is_image or is_picture(file)):
            return False
        images = finder.labelled_by(file, file.is_image)
        return any(image.location in resized for image in images) or _is_coco_or_cvat(file)

    return {file.path for file in files if file.location not in used and is_label(file)}


def _is_coco_or_cvat(file: DataFile) -> bool:
    if marks := _MARKS.get(file.suffix):
        with suppress(OSError, ValueError), file.path.open("rb") as opened:
            content = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
            return any(content.find(it) >= 0 for it in marks)
    return False


def _lists_boxes(file: DataFile, finder: ImageFinder, resized: set[str]) -> bool:
    """Whether one of a table's first rows has a resized picture and four numbers side by side."""
    rows = filter(_BOX.search, first_text(file.path).split("\n"))
    cells = (cell.strip('" ') for row in rows for cell in re.split(r"[,;\t|]", row))
    images = (it for cell in cells if is_image(cell) for it in finder.named(cell, file, None))
    return any(image.location in resized for image in images)
