"""Pascal VOC: an XML file an image."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...annotations.labels import (
    Annotations,
    Labels,
    Resize,
    in_whole_pixels,
    mentions,
    number,
    read_xml,
    scaled,
    stated_size,
)
from ..sources import LabelledSet, find_per_image, images_labelled, sources_of

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def _boxes(path: Path) -> Labels:
    """Reads one image's boxes. A `difficult` object becomes a region to ignore, like a crowd."""
    if (root := _parse(path)) is None:
        return Labels()
    labels = Labels(stated_size(root.findtext("size/width"), root.findtext("size/height")))
    for count, found in enumerate(root.iterfind("object"), start=1):
        where, name = f"{path.name}, object {count}", (found.findtext("name") or "").strip()
        if not name or found.find("bndbox") is None:
            raise BadInputError(f"{where} has no <{'bndbox' if name else 'name'}>.")
        left, top, right, bottom = (
            number(found.findtext(f"bndbox/{edge}"), f"{where}, {edge}") for edge in _EDGES
        )
        is_difficult = (found.findtext("difficult") or "").strip().lower() in ("1", "true")
        labels.add(name, (left, top, right, bottom), is_difficult)
    return labels


def _resized(path: Path, resizes: Mapping[str, Resize]) -> bytes:
    (resize,) = resizes.values()
    if (root := _parse(path)) is None:
        return b""
    for name, side in zip(("width", "height"), resize[1], strict=True):
        if (found := root.find(f"size/{name}")) is not None:
            found.text = str(side)
    for box in root.iter("bndbox"):
        edges = [edge for it in _EDGES if (edge := box.find(it)) is not None and edge.text]
        if len(edges) < len(_EDGES):  # of a part, which is not read
            continue
        exact = scaled([number(it.text, path.name) for it in edges], resize)
        for edge, value in zip(edges, in_whole_pixels(exact, resize[1]), strict=True):
            edge.text = str(value)
    return tostring(root, "unicode").encode() + b"\n"


def _parse(path: Path) -> Element | None:
    root = read_xml(path)
    if root is not None and root.tag.lower() != "annotation":
        raise BadInputError(f"{path.name} is not Pascal VOC: it starts with <{root.tag}>.")
    return root


def _find(folder: DataFolder) -> list[DataFile] | None:
    ends = ("annotation>", "Annotation>", "ANNOTATION>", "bndbox>")
    return find_per_image(folder, ".xml", lambda path: any(mentions(path, it) for it in ends))


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> LabelledSet:
    sources = sources_of(folder)
    return LabelledSet(sources, Annotations("voc", sources.paired(files, notes), _boxes), _resized)


LAYOUT = Layout(
    "voc",
    "Pascal VOC",
    "an XML file for each image, under the image's stem",
    _find,
    _read,
    rank=1,
    coverage=images_labelled,
)
