"""Labels of a data set that its task does not read, and that would not fit a resized copy."""

import mmap
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sweeper.data.index import DataRequest
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.names import common_start, says_mask
from sweeper.data.layouts.tree import DataFile, FileTree


def other_labels(
    root: Path, pictures: Collection[Path], read_labels: Collection[Path]
) -> set[Path]:
    """Find the unread masks and label files of `pictures`, and every unread COCO file."""
    resized, used = set(map(str, pictures)), {str(it) for it in (*pictures, *read_labels)}
    files = FileTree(DataRequest(root)).files
    start = common_start(it.folders for it in files if it.is_image)

    def is_picture(file: DataFile) -> bool:
        if file.location in used:
            return file.location in resized
        return file.is_image and not says_mask((*file.folders[start:], file.stem))

    finder = ImageFinder(list(filter(is_picture, files)))

    def is_label(file: DataFile) -> bool:
        if file.suffix not in (".xml", ".json", ".txt") and (not file.is_image or is_picture(file)):
            return False
        images = finder.labelled_by(file, file.is_image)
        return any(image.location in resized for image in images) or _is_coco(file)

    return {file.path for file in files if file.location not in used and is_label(file)}


def _is_coco(file: DataFile) -> bool:
    if file.suffix == ".json":
        with suppress(OSError, ValueError), file.path.open("rb") as opened:
            return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ).find(b'"bbox"') >= 0
    return False
