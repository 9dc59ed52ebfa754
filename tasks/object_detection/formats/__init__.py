"""The label formats: how each is read, and how it is rewritten for a resized image.

To add a format with a label file for each image, write a module like `labelme.py` and list it in
both tables below. Then give it its files in `by_format` of `finding.find_annotations`, which sorts
them by suffix; formats that share a suffix are told apart by content, as in `_text_labels` there.
A format with one file for the whole set follows `coco.py`, which has a branch of its own there.
"""

from ...annotations import labelme
from . import kitti, voc

# The name to show, for each value of the data option `format`.
FORMATS = {
    "coco": "COCO JSON",
    "voc": "Pascal VOC",
    "kitti": "KITTI",
    "yolo": "YOLO text",
    "labelme": "LabelMe JSON",
}
# Those whose files stand alone, each with `read(path)` and `resized(path, resize)`.
PER_IMAGE = {"voc": voc, "kitti": kitti, "labelme": labelme}
