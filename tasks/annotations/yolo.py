"""YOLO: a text file an image, with a class's number and shares of the image on each line."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text, some_of
from sweeper.base.yaml_tree import YamlNode, read_yaml
from sweeper.config.data_options import DataOptions
from sweeper.config.knobs import parse_integer
from sweeper.data.layouts.names import GivenSplit, key_words, read_names, split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile

from .labels import MAX_BYTES, Annotations, Labels, LabelSource, around, number, text_rows

_NAME_FILES = ("classes.txt", "labels.txt", "class_names.txt", "predefined_classes.txt")
_OVERHANG = 2.0  # more than this is pixels, not a box that reaches out of the image
_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class DatasetInfo:
    """What a data set's YAML or names file says about its classes and splits."""

    origin: str | None = None
    names: Sequence[str] = ()
    places: Sequence[tuple[GivenSplit, str]] = ()  # folders or lists, as they are written
    has_keypoints: bool = False


def read(path: Path, info: DatasetInfo, with_outlines: bool = False) -> Labels:
    """Reads one image's boxes. A polygon or a rotated box gives the box around it."""
    labels = Labels(is_relative=True)
    for fields, where in text_rows(path):
        if len(fields) < 5:
            raise BadInputError(
                f"{where}: a YOLO line has a class and four numbers, with spaces between."
            )
        index, *values = (number(it, where) for it in fields)
        if not index.is_integer() or not 0 <= index < (len(info.names) or _MOST_CLASSES):
            known = f" The names from {info.origin} end at {len(info.names) - 1}."
            hint = known if info.names else ""
            raise BadInputError(f"{where}: there is no class {fields[0]}.{hint}")
        flags = set(values[6::3])  # of keypoints: unseen, hidden or seen
        has_keypoints = info.has_keypoints or (2 in flags and flags <= {0, 1, 2})
        outline = None
        if len(values) <= 5 or has_keypoints:  # a fifth is a confidence
            x, y, width, height = values = values[:4]
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        elif len(values) % 2:
            raise BadInputError(f"{where}: {len(values)} numbers are neither a box nor a polygon.")
        else:
            corners, outline = around(values), [values] if with_outlines else None
        if max(values) > _OVERHANG:
            raise BadInputError(
                f"{where}: {max(values):g} looks like pixels, and YOLO counts from 0 to 1."
            )
        name = info.names[int(index)] if info.names else str(int(index))
        labels.add(name, corners, outline=outline)
    return labels


def _find_info(files: Sequence[DataFile], named: Path | None, has_names: bool) -> DatasetInfo:
    """Reads the YAML file that the user `named`, or else all that name classes. Those must agree,
    unless the user gave names of their own."""
    yamls = [it for it in files if it.suffix in (".yaml", ".yml") and named in (None, it.path)]
    described = [_from_yaml(it) for it in yamls if "names" in read_text(it.path, MAX_BYTES)]
    found = [info for info in described if info.names]
    found = found or [DatasetInfo(it.name, read_names(it.path)) for it in files if is_name_file(it)]
    if len({tuple(it.names) for it in found}) > 1 and not has_names:
        raise BadInputError(
            f"{some_of([str(it.origin) for it in found])} name the classes differently. Pass the "
            "right YAML file as --data, or give them in order: --data-option names=cat,dog."
        )
    return found[0] if found else DatasetInfo()


def is_name_file(file: DataFile) -> bool:
    """Whether a file lists class names, and so labels no image."""
    name = f"{file.stem.lower()}{file.suffix}"
    return file.suffix in (".names", ".labels") or name in _NAME_FILES


def _from_yaml(file: DataFile) -> DatasetInfo:
    root = read_yaml(file.path)
    entries = root.value if isinstance(root.value, dict) else {}
    written = entries.get("names", YamlNode(None, ""))
    names: dict[int, str] = {}
    if isinstance(written.value, list):
        names = {at: it.parse(str) for at, it in enumerate(written.value)}
    elif isinstance(written.value, dict):
        for key, node in written.value.items():
            with node.located():
                names[parse_integer(key, "a class's number", 0, _MOST_CLASSES)] = node.parse(str)
    places = []
    folder = entries["path"].value if "path" in entries else None
    base = folder if isinstance(folder, str) else ""
    order: tuple[GivenSplit, ...] = ("test", "val", "train")  # a folder named twice is for training
    for split in order:
        node = entries.get(split, YamlNode(None, ""))
        for place in node.value if isinstance(node.value, list) else [node]:
            if isinstance(place.value, str):
                joined = posixpath.join(base, place.value.replace("\\", "/"))
                places.append((split, posixpath.normpath(joined)))
    listed = [names.get(at, str(at)) for at in range(max(names, default=-1) + 1)]
    return DatasetInfo(file.name, listed, places, "kpt_shape" in entries)


def annotations(
    entries: dict[str, LabelSource],
    images: Sequence[DataFile],
    everything: Sequence[DataFile],
    options: DataOptions,
    yaml: Path | None,
    notes: Notes,
    with_outlines: bool = False,
) -> Annotations:
    """Completes the matched label files with the data set's class names and splits."""
    info = _find_info(everything, yaml, has_names="names" in options)
    if names := options.names("names"):
        info = replace(info, origin="the data option `names`", names=names)
    if info.names:
        notes.reading.append(f"Class names are from {info.origin}.")
    else:
        notes.reading.append(
            "No file names the classes, so they are numbers (--data-option names=cat,dog)."
        )
    splits, lists = _yaml_split(info, images, everything, notes)
    read_file = partial(read, info=info, with_outlines=with_outlines)
    return Annotations("yolo", entries, read_file, info.names, splits, lists)


def _yaml_split(
    info: DatasetInfo, images: Sequence[DataFile], everything: Sequence[DataFile], notes: Notes
) -> tuple[dict[str, GivenSplit], list[DataFile]]:
    """Each image's split by the YAML file, and the list files that it names. Its paths are often
    another machine's, so each is matched by its longest ending that fits."""
    splits: dict[str, GivenSplit] = {}
    lists: dict[str, DataFile] = {}
    for split, written in info.places:
        parts, is_list = written.split("/"), written.endswith(".txt")
        for start in range(len(parts)):
            if start and not any(split_named(it) or key_words(it) for it in parts[start:]):
                break  # `images` alone would fit every split's
            ending = "/" + "/".join(parts[start:]) + "/"
            candidates = everything if is_list else images
            if found := [file for file in candidates if ending in f"/{file.name}/"]:
                break
        if is_list:
            lists |= {it.name: replace(it, split=split) for it in found}
        else:
            splits |= {it.name: split for it in found}
        if not found and split != "test":
            notes.problem(f"{info.origin} has `{split}: {written}`, which is not there.")
    if not {"train", "val"} <= {*splits.values(), *(it.split for it in lists.values())}:
        return {}, []
    return splits, list(lists.values())
