"""For `sweeper prepare`: writes smaller images, and their label files to match."""

from collections import defaultdict
from pathlib import Path

from sweeper.data.index import DataIndex
from sweeper.data.resize.shrink import shrink_media, shrunk_size
from sweeper.data.resize.tree_copy import Shrink

from .formats import PER_IMAGE, coco
from .formats.labels import Resize
from .items import BoxedImage


def box_shrinker(data: DataIndex[BoxedImage], shorter_side: int) -> Shrink:
    """The task's `shrinker`. What was not read keeps its size, and so its labels."""
    images, formats = set(), {}
    resizes: dict[str, dict[str, Resize]] = defaultdict(dict)
    for item in (*data.train, *data.val):
        if size := shrunk_size(item.image.size, shorter_side):
            images.add(str(item.image.path))
            if (origin := item.origin) and origin.format != "yolo":  # which counts in shares
                formats[origin.location] = origin.format
                resizes[origin.location][origin.key] = origin.frame, size

    def shrink(source: Path, target: Path) -> bool:
        if (location := str(source)) in images:
            return shrink_media(source, target, shorter_side)
        if formats.get(location) == "coco":
            target.write_bytes(coco.resized(source, resizes[location]))
        elif location in formats:
            target.write_bytes(PER_IMAGE[formats[location]].resized(source, resizes[location][""]))
        return location in formats

    return shrink
