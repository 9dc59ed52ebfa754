"""Turns what label files say into boxes that can be trained on, and reports every repair."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.base.units import format_size
from sweeper.config.data_options import DataOptions
from sweeper.data.index import natural_key
from sweeper.data.kept_index import KeptIndex
from sweeper.data.layouts.class_choice import ClassChoice, choose_classes, known_class
from sweeper.data.layouts.image_set import rarest
from sweeper.data.layouts.names import label_key
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.image_file import ImageFile, open_image
from sweeper.data.media.source import Size, UnreadableError

from ..annotations.labels import Annotations, Labels
from ..classes import present_classes
from .items import ANY_CLASS, CLASS, IGNORED, MOST_DETECTIONS, OBJECT, ROLE, BoxedImage, Origin
from .sources import LabelledSet

IGNORED_NAME = "dontcare"  # KITTI's
_SLACK_PIXELS = 1.01  # VOC counts from 1, and many tools round
_MOSTLY_BROKEN = 0.5
_CUT = "partly outside the image, cut to it"


@dataclass(frozen=True, slots=True)
class LabelledImage:
    """An opened image, with its labels as they are written."""

    image: ImageFile
    labels: Labels


def boxed_images(
    opened: dict[str, LabelledImage],
    labelled: LabelledSet,
    title: str,
    options: DataOptions,
    notes: Notes,
) -> tuple[list[BoxedImage], list[str]]:
    """The items to train on, with checked boxes, and the classes that those are numbered by."""
    in_pixels = (it.labels for it in opened.values() if not it.labels.is_relative)
    if max((max(box) for it in in_pixels for box in it.corners), default=math.inf) <= 1.01:
        raise BadInputError(
            f"every box lies within one pixel. {title} counts in pixels, not in "
            "shares of the image."
        )
    choice, ignored = _classes(labelled.annotations, opened, options, notes)
    return _items(opened, labelled, title, choice, ignored, notes), choice.classes


def open_labelled(file: DataFile, found: Annotations, kept: KeptIndex) -> LabelledImage:
    """Opens an image and reads its labels, which are empty if it has no label file."""
    image, entry = open_image(file.path, kept), found.entries.get(file.name)
    labels = Labels()
    if entry:
        labels = found.read_file(entry.file.path) if found.read_file else entry.labels or labels
    is_turned = labels.size == image.size[::-1] != image.size and image.orientation < 5
    width, height = image.size
    if is_turned and any(box[2] > width + 2 or box[3] > height + 2 for box in labels.corners):
        raise UnreadableError("its labels are for the image turned on its side")
    return LabelledImage(image, labels)


def _classes(
    found: Annotations, opened: dict[str, LabelledImage], options: DataOptions, notes: Notes
) -> tuple[ClassChoice, set[str]]:
    """The classes to train, and the names that mark regions to ignore."""
    seen = {name for it in opened.values() for name in it.labels.names}
    written = list(dict.fromkeys([*found.classes, *sorted(seen, key=natural_key)]))
    spelt = {label_key(name): name for name in written}
    keys = {IGNORED_NAME}
    if asked := options.names("ignore"):
        keys = (
            set()
            if asked == ["none"]
            else keys | {known_class(it, spelt, "ignore") for it in asked}
        )
    ignored = {name for name in written if label_key(name) in keys}
    if present := present_classes([it for it in written if it not in ignored], options, notes):
        options = DataOptions({"class_map": present, "classes": sorted({*present.values()})})
    return choose_classes(written, ignored, options, notes), ignored


def _items(
    opened: dict[str, LabelledImage],
    read: LabelledSet,
    title: str,
    choice: ClassChoice,
    ignored: set[str],
    notes: Notes,
) -> list[BoxedImage]:
    found = read.annotations
    made, present, unusable, total, regions, crowds = [], [], 0, 0, 0, 0
    for name, labelled in opened.items():
        image, frame = in_frame(name, labelled, notes)
        labels, rows = labelled.labels, []
        for label, corners, is_ignored in zip(
            labels.names, labels.corners, labels.is_ignored, strict=True
        ):
            if label not in ignored and label not in choice.numbers:
                continue
            total += 1
            if (box := checked_box(name, corners, frame, labels.is_relative, notes)) is None:
                unusable += 1
            elif label in ignored:
                rows.append((*box, ANY_CLASS, IGNORED))
                regions += 1
            else:
                rows.append((*box, choice.numbers[label], IGNORED if is_ignored else OBJECT))
                crowds += is_ignored
        present.append([choice.classes[int(row[CLASS])] for row in rows if row[ROLE] == OBJECT])
        if len(present[-1]) > MOST_DETECTIONS:
            what = f"with more boxes than the {MOST_DETECTIONS} detections that are scored"
            notes.case("image", what, name)
        packed = np.array(rows, np.float32).tobytes()
        checksum = f"{image.checksum}:{zlib.crc32(packed):08x}"
        source = found.entries.get(name)
        origin = Origin(read.rewrite, source.file.location, source.key, frame) if source else None
        made.append(BoxedImage(name, "", checksum, image, packed, origin))
    if unusable > _MOSTLY_BROKEN * total:
        raise BadInputError(
            f"{unusable:,} of {total:,} boxes are empty or outside their image, so these labels "
            f"are not {title} for these images. " + " ".join(notes.problems[-2:])
        )
    if (cut := notes.count("box", _CUT)) > _MOSTLY_BROKEN * total:
        meant = "the centre and size" if found.format == "yolo" else f"as {title} has them"
        notes.problem(
            f"Most boxes ({cut:,} of {total:,}) reach out of their image. Are their numbers "
            f"{meant}?"
        )
    neither = "Ignored, as neither object nor background"
    if regions:
        names = some_of(sorted(ignored))
        notes.reading.append(f"{neither}: {counted(regions, 'region')} ({names}).")
    if crowds:
        kind = "crowds" if found.format == "coco" else "difficult"
        notes.reading.append(f"{neither}: {crowds:,} marked as {kind}.")
    if empty := sum(not names for names in present):
        notes.reading.append(f"Images without any object: {empty:,}.")
    return [replace(item, label=label) for item, label in zip(made, rarest(present), strict=True)]


def in_frame(name: str, opened: LabelledImage, notes: Notes) -> tuple[ImageFile, Size]:
    """The image as its labeller saw it, and the size that the coordinates count in."""
    image, stated = opened.image, opened.labels.size
    if stated is None or stated == image.size:
        return image, image.size
    if image.orientation > 1 and stated == image.as_stored().size:
        notes.case("image", "labelled without its EXIF rotation, and so read without it", name)
        return image.as_stored(), stated
    if stated[::-1] == image.size:  # a common slip of converters, as the boxes fit
        what = "whose labels state width and height swapped; the image's own are used"
        notes.case("image", what, name)
        return image, image.size
    sizes = f"{name} ({format_size(stated)} for {format_size(image.size)})"
    notes.case("image", "whose labels state another size; the boxes are scaled to fit", sizes)
    return image, stated


def checked_box(
    name: str, corners: Sequence[float], frame: Size, is_relative: bool, notes: Notes
) -> tuple[float, ...] | None:
    """A box put right and cut to the image, as shares of it; None for one that is empty."""
    width, height = frame
    left, top, right, bottom = corners
    if is_relative:
        left, top, right, bottom = left * width, top * height, right * width, bottom * height
    if left > right or top > bottom:
        notes.case("box", "with its corners swapped, put right", name)
        (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
    inside = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    if inside[0] >= inside[2] or inside[1] >= inside[3]:
        why = "no area" if left == right or top == bottom else "no part in the image"
        notes.case("box", f"with {why}, dropped", name)
        return None
    if max(-left, -top, right - width, bottom - height) > _SLACK_PIXELS:
        notes.case("box", _CUT, name)
    return inside[0] / width, inside[1] / height, inside[2] / width, inside[3] / height
