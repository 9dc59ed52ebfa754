"""Opens images with their outlines, and gives each outline its class and its place in the stack."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_size
from sweeper.config.data_options import DataOptions
from sweeper.data.index import DataRequest, natural_key
from sweeper.data.kept_index import KeptIndex
from sweeper.data.layouts.class_choice import ClassChoice, choose_classes, known_class
from sweeper.data.layouts.image_set import open_all
from sweeper.data.layouts.names import label_key
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.image_file import ImageFile, open_image
from sweeper.data.media.images import MAX_PIXELS
from sweeper.data.media.source import Size, UnreadableError

from ..annotations.labels import Annotations
from .drawn_mask import DrawnMask, Shape, packed, stacked
from .items import MaskedImage
from .listing import Listing
from .masks import VOID
from .orientation import are_same_shape
from .void import VOID_NAMES

_BACKGROUND = "background"
_BOX_LAYER, _CROWD_LAYER = -2, -1


@dataclass(frozen=True, slots=True)
class _Outlined:
    """An image with its shapes from the lowest up. A box without an outline has no name."""

    image: ImageFile
    frame: Size  # what the shapes count in
    shapes: tuple[Shape, ...]
    names: list[str | None]  # of each shape, and last the background's
    shown: list[int]  # pixels, likewise
    digest: str
    is_unturned: bool


def drawn_images(
    images: Mapping[str, DataFile], listing: Listing, request: DataRequest, notes: Notes
) -> tuple[list[MaskedImage], list[str]]:
    """The items for those of `images` that open, and the classes, with the background first."""
    found = listing.outlines
    assert found
    opened = open_all(
        lambda name: _open(images[name], listing, request.kept),
        list(images),
        request.on_progress,
        notes,
    )
    seen = {name for it in opened.values() for name in it.names[:-1] if name}
    if not seen:
        raise BadInputError(
            f"the labels in {request.path} hold no polygons or masks. If they are boxes, the task "
            "is object_detection."
        )
    order = "later ones lie on earlier ones" if listing.is_stacked else "the smaller is on top"
    notes.reading.append(
        f"Masks are drawn from the outlines. Where they overlap, {order}; the rest is background."
    )
    written = [_BACKGROUND, *found.classes, *sorted(seen, key=natural_key)]
    choice = _classes(list(dict.fromkeys(map(_class_name, written))), request.options, notes)
    return [_item(name, it, found, choice, notes) for name, it in opened.items()], choice.classes


def _class_name(written: str) -> str:
    return _BACKGROUND if label_key(written).strip("_") == _BACKGROUND else written


def _open(file: DataFile, listing: Listing, kept: KeptIndex) -> _Outlined:
    upright, labels = open_image(file.path, kept), listing.labels_of(file.name)
    frame = labels.size or upright.size
    image = upright if are_same_shape(upright.size, frame) else upright.as_stored()
    if not are_same_shape(image.size, frame) or math.prod(frame) > MAX_PIXELS:
        sizes = format_size(upright.size), format_size(frame)
        raise UnreadableError(f"it is {sizes[0]}, and its labels are for {sizes[1]}")
    shapes, layers, names = [], [], list[str | None]()
    for at, (left, top, right, bottom) in enumerate(labels.corners):
        outline = labels.outlines.get(at)
        box = [[left, top, right, top, right, bottom, left, bottom]]
        shapes.append(packed(outline or box, frame, labels.is_relative))
        layer = at if listing.is_stacked else _CROWD_LAYER if labels.is_ignored[at] else 0
        layers.append(layer if outline else _BOX_LAYER)
        names.append(_class_name(labels.names[at]) if outline else None)
    digest = hashlib.sha256(ascii((frame, layers)).encode())
    for shape in shapes:
        digest.update(b"|".join((shape.runs, *shape.polygons, b"|")))
    key = digest.hexdigest()[:16]
    order, shown = kept.recall(
        f"outlines {key}", file.path, [], lambda: stacked(shapes, layers, frame)
    )
    ordered, names = tuple(shapes[at] for at in order), [names[at] for at in order]
    return _Outlined(image, frame, ordered, [*names, _BACKGROUND], shown, key, image != upright)


def _classes(written: list[str], options: DataOptions, notes: Notes) -> ClassChoice:
    spelt, asked = {label_key(name): name for name in written}, options.names("void")
    keys = {known_class(name, spelt, "void") for name in asked if name != "none"}
    if "none" not in asked:
        keys |= {*VOID_NAMES}
    if void := [name for name in written if label_key(name) in keys]:
        notes.reading.append(f"Void, so neither trained on nor scored: {', '.join(void)}.")
    choice = choose_classes(written, void, options, notes)
    if not 2 <= len(choice.classes) <= VOID:
        raise BadInputError(
            f"2 to {VOID} classes are read, and there are {len(choice.classes):,}. Choose them "
            "with --data-option classes=background,NAME,... or merge some with `class_map`."
        )
    return choice


def _item(
    name: str, read: _Outlined, found: Annotations, choice: ClassChoice, notes: Notes
) -> MaskedImage:
    image, entry = read.image, found.entries.get(name)
    if read.is_unturned:
        notes.case("image", "labelled without its EXIF rotation, and so read without it", name)
    if image.size != read.frame:
        notes.case("image", "labelled at another size, to which its mask is scaled", name)
    if None in read.names:
        notes.case("image", "with a box that has no outline, whose inside is void", name)
    numbers = bytes(choice.numbers.get(it or "", VOID) for it in read.names)
    pixels = Counter[int]()
    for number, count in zip(numbers, read.shown, strict=True):
        if count and number != VOID:
            pixels[number] += count
    digest = hashlib.sha256(read.digest.encode() + numbers).hexdigest()[:16]
    mask = DrawnMask(
        path=entry.file.path if entry else image.path,
        frames=1,
        size=read.frame,
        file_bytes=0,
        checksum=digest,
        stamp=f"{image.stamp} drawn {digest}",
        shapes=read.shapes,
        classes=numbers,
        format=found.format,
        key=entry.key if entry else "",
    )
    checksum = f"{image.checksum}:{digest}"
    return MaskedImage(name, "", checksum, image, mask, tuple(sorted(pixels.items())))
