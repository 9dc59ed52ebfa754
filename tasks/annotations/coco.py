"""COCO: one JSON file for many images."""

import json
import math
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.data.index import natural_key
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.source import Size

from .labels import (
    Labels,
    Resize,
    around,
    mentions,
    number,
    read_json,
    records,
    scaled,
    stated_size,
)
from .listed import ListedImages

_OTHER_KINDS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info", "densepose")
_UNUSED = ("keypoints", "area", "license", "coco_url", "flickr_url", "date_captured", "attributes")


def is_coco(file: DataFile) -> bool:
    """Judged without parsing, which takes long, and would refuse a broken file of another kind."""
    return (
        file.suffix == ".json"
        and mentions(file.path, '"images"', '"annotations"')
        and (mentions(file.path, '"categories"') or mentions(file.path, '"bbox"'))
    )


def is_other_kind(file: DataFile) -> bool:
    """Whether a file is named as COCO's captions, keypoints and the like are."""
    return file.suffix == ".json" and file.stem.startswith(_OTHER_KINDS)


def read_all(
    files: Sequence[DataFile], notes: Notes, with_outlines: bool = False
) -> list[ListedImages]:
    """Reads those of the files that hold COCO's boxes, and not its captions or keypoints."""
    files = list(filter(is_coco, files))
    wanted = [it for it in files if not is_other_kind(it)] or files
    return [found for file in wanted if (found := _read(file, notes, with_outlines))]


def _read(file: DataFile, notes: Notes, with_outlines: bool) -> ListedImages | None:
    path = file.path
    content = read_json(path, partial(_trimmed, with_outlines))
    if not isinstance(content, dict) or not {"images", "annotations", "categories"} <= {*content}:
        return None
    categories = _by_id(content, "categories", "name", path)
    images = _by_id(content, "images", "file_name", path)
    labels = {
        key: Labels(stated_size(entry.get("width"), entry.get("height")))
        for key, entry in images.items()
    }
    used = set()
    annotations = records(content, "annotations", path)
    if annotations and not any(it.get("bbox") for it in annotations):
        return None
    for count, found in enumerate(annotations, start=1):
        annotation_id = str(found.get("id", count))
        where = f"{path.name}, annotation {annotation_id}"
        image, category = str(found.get("image_id")), str(found.get("category_id"))
        if category not in categories:
            raise BadInputError(f"{where}: no category has the id {category}.")
        if not found.get("bbox"):
            notes.case("annotation", f"of {file.name} without a box, dropped", annotation_id)
            continue
        if not isinstance(box := found["bbox"], list) or len(box) != 4:
            raise BadInputError(f"{where}: `bbox` must be [left, top, width, height].")
        if image not in labels:
            notes.case("annotation", f"of {file.name} for an image id that it does not list", image)
            continue
        left, top, width, height = (number(it, where) for it in box)
        # A negative extent is an empty box, not one that is drawn backwards.
        corners = left, top, left + max(width, 0), top + max(height, 0)
        is_ignored = any(found.get(it) in (1, "1", "true") for it in ("iscrowd", "ignore"))
        name = str(categories[category]["name"]).strip()
        labels[image].add(name, corners, is_ignored, found.get("segmentation"))
        used.add(category)
    # Roboflow lists the project's own name as a category.
    parents = {
        str(entry.get("supercategory"))
        for entry in categories.values()
        if entry.get("supercategory") != entry["name"]
    }
    classes = [
        str(categories[key]["name"]).strip()
        for key in sorted(categories, key=natural_key)
        if key in used or str(categories[key]["name"]) not in parents
    ]
    named = [(str(images[key]["file_name"]), boxes) for key, boxes in labels.items()]
    return ListedImages("coco", file, classes, named)


def _trimmed(with_outlines: bool, entry: dict[str, Any]) -> dict[str, Any]:
    """Drops all but the box during parsing, since outlines take many times the memory."""
    outline = entry.get("segmentation") if with_outlines else entry.pop("segmentation", None)
    if not entry.get("bbox") and isinstance(outline, list) and outline:
        with suppress(TypeError, ValueError):
            left, top, right, bottom = around([it for part in outline for it in part])
            entry["bbox"] = [left, top, right - left, bottom - top]
    if with_outlines and isinstance(outline, list):
        with suppress(TypeError, OverflowError):  # a quarter of the memory of a list
            entry["segmentation"] = [array("d", part) for part in outline]
    elif with_outlines and isinstance(outline, dict) and not entry.get("bbox"):
        entry["bbox"] = [0, 0, 0, 0]  # a mask is drawn without it
    for key in _UNUSED:
        entry.pop(key, None)
    return entry


def _by_id(content: Any, key: str, needed: str, path: Path) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for count, entry in enumerate(records(content, key, path), start=1):
        if "id" not in entry or entry.get(needed) in (None, ""):
            raise BadInputError(f"{path.name}: entry {count} of `{key}` needs `id` and `{needed}`.")
        if found.setdefault(str(entry["id"]), entry)[needed] != entry[needed]:
            raise BadInputError(f"{path.name}: two of its `{key}` have the id {entry['id']}.")
    return found


def resized(path: Path, resizes: Mapping[str, Resize]) -> bytes:
    """The file's content for images resized by `file_name`, outlines, areas and keypoints too."""
    content, by_id = read_json(path), {}
    for image in content["images"]:
        if resize := resizes.get(str(image["file_name"])):
            by_id[str(image["id"])] = resize
            image["width"], image["height"] = resize[1]
    for found in content["annotations"] or ():
        if resize := by_id.get(str(found.get("image_id"))):
            _resize_annotation(found, resize, path.name)
    return json.dumps(content).encode()


def _resize_annotation(found: dict[str, Any], resize: Resize, where: str) -> None:
    def moved(points: Sequence[object]) -> list[float]:
        return scaled([number(it, where) for it in points], resize)

    found["bbox"] = moved(found.get("bbox") or ())
    if found.get("area"):
        shrinkage = math.prod(resize[1]) / math.prod(resize[0])
        found["area"] = round(number(found["area"], where) * shrinkage, 4)
    for at in range(0, len(found.get("keypoints") or ()), 3):
        found["keypoints"][at : at + 2] = moved(found["keypoints"][at : at + 2])
    if isinstance(outline := found.get("segmentation"), list):
        is_nested = all(isinstance(part, list) for part in outline)
        found["segmentation"] = [moved(part) for part in outline] if is_nested else moved(outline)
    elif isinstance(outline, dict) and outline.get("counts"):
        found["segmentation"] = _resized_runs(outline, resize[1])


def _resized_runs(runs: dict[str, Any], size: Size) -> dict[str, Any]:
    """Resizes a run-length encoded mask."""
    from faster_coco_eval import mask

    if isinstance(runs["counts"], list):
        runs = mask.frPyObjects(runs, *runs["size"])
    small = Image.fromarray(mask.decode(runs)).resize(size, Image.Resampling.NEAREST)
    counts = mask.encode(np.asfortranarray(small))["counts"]
    return {"size": [size[1], size[0]], "counts": counts.decode()}
