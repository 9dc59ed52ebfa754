"""CVAT's own XML: one file for many images, or for the tracks through a video's frames."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.source import Size

from . import listed
from .cvat_shapes import AREAS, add_shape, resize_shape
from .labels import Annotations, Labels, Resize, mentions, number, read_xml, stated_size
from .listed import ListedImages

_MAX_BYTES = 2**30
_MOST_FRAMES = 10**7
_FRAME = re.compile(r"(.*frame_)([0-9]{6,})")


class _Picture(NamedTuple):
    """An image or a frame. `stated` is the element that has its size."""

    subset: str
    name: str
    stated: Element | None
    shapes: list[tuple[str, Element]]  # with their labels


def is_cvat(file: DataFile) -> bool:
    """Judged without parsing. Other programs, too, write an `annotations.xml`."""
    return (
        file.suffix == ".xml"
        and mentions(file.path, "<annotations")
        and any(mentions(file.path, tag) for tag in ("<image ", "<track "))
    )


def read_all(
    files: Sequence[DataFile], notes: Notes, with_outlines: bool = False
) -> list[ListedImages]:
    """Reads each subset of each file. An image's shapes come from the back to the front."""
    return [subset for file in files for subset in _read(file, notes, with_outlines)]


def _read(file: DataFile, notes: Notes, with_outlines: bool) -> list[ListedImages]:
    root = _parse(file.path)
    subsets: dict[str, list[tuple[str, Labels]]] = defaultdict(list)
    for picture in _pictures(root, file.name):
        labels, where = Labels(_size(picture.stated)), f"{file.name}, {picture.name}"
        for label, shape in sorted(
            picture.shapes, key=lambda pair: number(pair[1].get("z_order", 0), where)
        ):
            if shape.tag not in AREAS:
                notes.case("shape", "without an area, not read", f"{shape.tag} of {label}")
            elif not label:
                raise BadInputError(f"{where}: a <{shape.tag}> has no label.")
            else:
                add_shape(labels, label, shape, where, with_outlines)
        subsets[picture.subset].append((picture.name, labels))
    used = {name for images in subsets.values() for _, it in images for name in it.names}
    classes = [
        name
        for label in root.iterfind("meta//labels/label")
        if (name := (label.findtext("name") or "").strip())
        and (name in used or label.findtext("type", "any") in ("any", "rectangle", *AREAS))
    ]
    own = root.findtext("meta/*/subset") or ""
    return [ListedImages("cvat", file, classes, it, name or own) for name, it in subsets.items()]


def _parse(path: Path) -> Element:
    if (root := read_xml(path, _MAX_BYTES)) is None or root.tag != "annotations":
        raise BadInputError(f"{path.name} is not CVAT's: it does not start with <annotations>.")
    return root


def _size(stated: Element | None) -> Size | None:
    if stated is None:
        return None
    return stated_size(*(stated.get(it) or stated.findtext(it) for it in ("width", "height")))


def _pictures(root: Element, where: str) -> Iterator[_Picture]:
    """A project's export has each subset's images in a folder of that name."""
    for image in root.iterfind("image"):
        if not (name := image.get("name")):
            raise BadInputError(f"{where}: image {image.get('id')} has no name.")
        subset = image.get("subset", "")
        shapes = [(it.get("label", "").strip(), it) for it in image if it.tag != "tag"]
        yield _Picture(subset, f"{subset}/{name}" if subset else name, image, shapes)
    if root.find("track") is not None:
        yield from _frames(root, where)


def _frames(root: Element, where: str) -> Iterator[_Picture]:
    """Every frame of the videos, including those that no track is in."""
    sizes = _declared_frames(root, where)
    shapes: dict[tuple[str, int], list[tuple[str, Element]]] = defaultdict(list)
    unknown: set[tuple[str, int]] = set()
    for track in root.iterfind("track"):
        subset, label = track.get("subset", ""), track.get("label", "").strip()
        placed = {int(number(it.get("frame"), where)): it for it in track.iterfind("*[@frame]")}
        frames = sorted(placed)
        for frame, following in itertools.zip_longest(frames, frames[1:], fillvalue=0):
            if placed[frame].get("outside") != "1":
                shapes[subset, frame].append((label, placed[frame]))
                # CVAT writes every frame of a track. Where another tool has not, it is not empty.
                between = range(frame + 1, min(following, frame + _MOST_FRAMES))
                unknown.update(key for it in between if (key := (subset, it)) in sizes)
    usual = root.find("meta//original_size")
    for key in sorted((sizes.keys() | shapes.keys()) - unknown):
        name = f"{key[0]}/frame_{key[1]:06d}".removeprefix("/")
        yield _Picture(key[0], name, sizes.get(key, usual), shapes.get(key, []))


def _declared_frames(root: Element, where: str) -> dict[tuple[str, int], Element | None]:
    """The size of each frame, by subset and number. A project numbers on through its videos."""
    frames: dict[tuple[str, int], Element | None] = {}
    offsets = Counter[str]()
    in_project = root.findall("meta/project/tasks/task")
    for task in in_project or root.iterfind("meta/*[stop_frame]"):
        subset = (task.findtext("subset") or "default") if in_project else ""
        start, stop = (
            int(number(task.findtext(it) or 0, where)) for it in ("start_frame", "stop_frame")
        )
        stride = re.search(r"step\s*=\s*([1-9][0-9]*)", task.findtext("frame_filter") or "")
        own = range(start, stop + 1, int(stride[1]) if stride else 1)
        if len(own) + len(frames) > _MOST_FRAMES:
            raise BadInputError(f"{where} declares more than {_MOST_FRAMES:,} frames.")
        size = task.find("original_size") if in_project else root.find("meta//original_size")
        frames |= {(subset, offsets[subset] + frame): size for frame in own}
        offsets[subset] += start + own.step * len(own)
    return frames


def match_images(
    files: Sequence[ListedImages], finder: ImageFinder, options: DataOptions, notes: Notes
) -> Annotations:
    """Finds the images. Refuses frames that were cut from the video and numbered from 1."""
    for read in (it for it in files if it.images):
        first, last = (_FRAME.fullmatch(read.images[at][0]) for at in (0, -1))
        if first and last and not finder.named(first[0], read.file, None):
            beyond = finder.named(f"{last[1]}{int(last[2]) + 1:06d}", read.file, None)
            if beyond and not int(first[2]):
                raise BadInputError(
                    f"{read.file.name} counts frames from 0, but there is no {first[0]}, and "
                    f"{beyond[0].name} is past its last. Number them from 0 (ffmpeg's "
                    "-start_number 0), or export them from CVAT with `Save images`."
                )
    return listed.match_images(files, finder, options, notes)


def resized(path: Path, resizes: Mapping[str, Resize]) -> bytes:
    """The file's content for images resized by name, with shapes of every kind."""
    root = _parse(path)
    pictures = list(_pictures(root, path.name))
    for picture in pictures:
        if not (resize := resizes.get(picture.name)):
            continue
        for _, shape in picture.shapes:
            for part in shape.iter():  # a skeleton has points inside
                resize_shape(part, resize, path.name)
        if picture.stated is None:
            continue
        for name, side in zip(("width", "height"), resize[1], strict=True):
            if (child := picture.stated.find(name)) is None:
                picture.stated.set(name, str(side))
            else:
                child.text = str(side)
    return tostring(root, "unicode").encode() + b"\n"
