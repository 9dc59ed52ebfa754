"""Pascal VOC: an XML file an image."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text

from ...annotations.labels import MAX_BYTES, Labels, Resize, number, scaled, stated_size

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(path: Path) -> Labels:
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


def resized(path: Path, resize: Resize) -> bytes:
    """The file's content for the resized image.

    Boxes are in whole pixels, which other readers insist on, and none shrinks to nothing.
    """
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
        whole = [round(it) for it in exact]
        for axis, side in enumerate(resize[1]):
            low, high = sorted((axis, axis + 2), key=exact.__getitem__)
            if max(exact[low], 0) >= min(exact[high], side):
                continue
            whole[low] = min(whole[low], side - 1)
            whole[high] = max(whole[high], max(whole[low], 0) + 1)
        for edge, value in zip(edges, whole, strict=True):
            edge.text = str(value)
    return tostring(root, "unicode").encode() + b"\n"


def _parse(path: Path) -> Element | None:
    if not (text := read_text(path, MAX_BYTES).strip()):
        return None
    try:
        root = fromstring(text)
    except DefusedXmlException:
        raise BadInputError(f"{path.name} declares entities, which are not read.") from None
    except ParseError as error:
        raise BadInputError(f"{path.name} is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without its namespace
    if root.tag.lower() != "annotation":
        raise BadInputError(f"{path.name} is not Pascal VOC: it starts with <{root.tag}>.")
    return root
