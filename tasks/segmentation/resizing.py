"""Smaller copies of images, with their masks or outlines."""

from collections import defaultdict
from pathlib import Path

from sweeper.data.index import DataIndex
from sweeper.data.resize.shrink import shrink_image, shrink_media, shrunk_size
from sweeper.data.resize.tree_copy import Shrink

from ..annotations import coco, cvat, labelme
from ..annotations.labels import Resize
from .drawn_mask import DrawnMask
from .items import MaskedImage


def shrinker(data: DataIndex[MaskedImage], shorter_side: int) -> Shrink:
    """What was not read keeps its size: it could be an image or a mask."""
    images, masks, formats = set(), set(), {}
    resizes: dict[str, dict[str, Resize]] = defaultdict(dict)
    for item in (*data.train, *data.val):
        images.add(str(item.image.path))
        if not isinstance(mask := item.mask, DrawnMask):
            masks.add(str(mask.path))
        elif mask.format != "yolo" and (size := shrunk_size(item.image.size, shorter_side)):
            formats[str(mask.path)] = mask.format
            resizes[str(mask.path)][mask.key] = mask.size, size

    def shrink(source: Path, target: Path) -> bool:
        if (path := str(source)) in masks:
            return shrink_image(source, target, shorter_side, is_mask=True)
        if formats.get(path) == "labelme":
            target.write_bytes(labelme.resized(source, resizes[path][""]))
        elif path in formats:
            resized = coco.resized if formats[path] == "coco" else cvat.resized
            target.write_bytes(resized(source, resizes[path]))
        return path in formats or (path in images and shrink_media(source, target, shorter_side))

    return shrink
