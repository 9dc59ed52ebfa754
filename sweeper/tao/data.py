"""Translates a spec's data paths and classes into our tasks' `--data` and data options."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.config.data_options import OptionValues
from sweeper.config.knobs import parse_integer
from sweeper.data.index import Split
from sweeper.tao.entry import SpecEntry
from sweeper.tao.mounts import MOUNTS_FILE, Mounts
from sweeper.tao.spec import Spec

# A `root` holds both the images and the labels that TFRecords were made from.
PathKind = Literal["videos", "images", "labels", "root", "tfrecords", "image_list", "mask_list"]
Role = tuple[Split, PathKind]  # what a path is for

PLACE_OPTIONS = ("images", "labels", "videos", "list")  # how the names of such data options end
_LIST_BYTES = 2**28
_SPLITS: tuple[Split, Split] = ("train", "val")


@dataclass(frozen=True)
class DataPath:
    """A path to data that a spec names, with the entry that holds it."""

    key: str
    entry: SpecEntry
    split: Split
    kind: PathKind
    written: str  # as the container sees it


@dataclass(frozen=True)
class SpecData:
    """Where a spec's data is on this machine, as `--data` and data options, with cautions."""

    root: Path
    options: OptionValues
    notes: list[str]


def data_paths(spec: Spec) -> list[DataPath]:
    """Every data path that the spec gives a value."""
    keys: list[tuple[str, Split, PathKind]] = []
    data = spec.network.section("dataset") if spec.network.is_action else "dataset_config"
    for split in _SPLITS:
        if spec.network.is_action:
            keys.append((f"{split}_dataset_dir", split, "videos"))
        elif spec.network.name == "unet":
            keys += [
                (f"{split}_images_path", split, "images"),
                (f"{split}_masks_path", split, "labels"),
                (f"{split}_data_sources.data_source.image_path", split, "image_list"),
                (f"{split}_data_sources.data_source.masks_path", split, "mask_list"),
            ]
        else:
            own = "validation_data_sources" if spec.network.is_yolo else "validation_data_source"
            source = "data_sources" if split == "train" else own
            has_records = spec.document.all(f"{data}.{source}.tfrecords_path")
            keys += [
                (f"{source}.image_directory_path", split, "root" if has_records else "images"),
                (f"{source}.label_directory_path", split, "labels"),
                (f"{source}.tfrecords_path", split, "tfrecords"),
            ]
    return [
        DataPath(f"{data}.{key}", entry, split, kind, entry.text)
        for key, split, kind in keys
        for entry in spec.document.all(f"{data}.{key}")
        if entry.text and entry.text.strip("?")
    ]


def class_table(spec: Spec) -> dict[str, str]:
    """The class to train for each name in the labels, or each value in the masks."""
    document = spec.document
    if spec.network.is_action:
        entries = document.all(f"{spec.network.section('dataset')}.label_map")
        return {it.name: it.name for entry in entries for it in entry.children}
    if spec.network.name != "unet":
        blocks = document.all("dataset_config.target_class_mapping")
        pairs = [[document.value(name, str, it) for name in ("key", "value")] for it in blocks]
        return {key.lower(): value.lower() for key, value in pairs if key and value}
    rows = sorted(
        (
            document.value("label_id", lambda text: parse_integer(text, "label_id", 0), block) or 0,
            document.value("name", str, block) or "",
            document.value("mapping_class", str, block) or "",
        )
        for block in document.all("dataset_config.data_class_config.target_classes")
    )
    return {str(value): merged or name or str(value) for value, name, merged in rows}


def trained_classes(spec: Spec) -> list[str]:
    """The spec's classes, in the order that its model numbers them."""
    names = list(dict.fromkeys(class_table(spec).values()))
    return sorted(names) if spec.network.task == "object_detection" else names


def common_folder(paths: Iterable[Path]) -> Path:
    """The innermost folder that holds all of these."""
    return Path(os.path.commonpath(list(paths)))


def locate(spec: Spec, mounts: Mounts, given: Path | None) -> SpecData:
    """Finds a spec's data on this machine: through the mounts, or under `--data` if `given`.

    If `given` has the spec's folders, they still say which split is which.
    """
    used: dict[Role, DataPath] = {}
    notes = []
    for path in data_paths(spec):
        if path.kind != "tfrecords" and used.setdefault((path.split, path.kind), path) != path:
            notes.append(f"Only the first data source is read, so not {path.written}.")
    if given:
        moved = moved_to(given, list(used.values()))
        places = {role: moved[it.written] for role, it in used.items()} if moved else {}
        return SpecData(given, _options(given, _folders(places, mounts)), notes if moved else [])
    if not any(split == "train" for split, _ in used):
        raise BadInputError(f"{spec.document.path} names no training data. Pass --data.")
    places = {role: _existing(spec, it, mounts) for role, it in used.items()}
    folders = _folders(places, mounts)
    root = common_folder(it if it.is_dir() else it.parent for it in folders.values())
    if root == root.parent:
        raise BadInputError(
            f"the data of {spec.document.path} shares no folder but {root}. "
            "Link its parts into one folder, and pass that as --data."
        )
    if spec.reads_tfrecords:
        notes.append("TFRecords are not read: labels come from the files beside the images.")
    return SpecData(root, _options(root, folders), notes)


def moved_to(root: Path, paths: list[DataPath]) -> dict[str, Path]:
    """Finds each written path under `root`, by its ending; empty unless all of them are there."""
    rooted = {it.written: Path("/", it.written) for it in paths if it.kind != "tfrecords"}
    if not rooted or any(it.kind.endswith("_list") for it in paths):
        return {}
    shared = common_folder(rooted.values())
    for base in (shared, *shared.parents):
        moved = {written: root / path.relative_to(base) for written, path in rooted.items()}
        if all(it.is_dir() for it in moved.values()):
            return moved
    return {}


def _existing(spec: Spec, path: DataPath, mounts: Mounts) -> Path:
    if not (found := mounts.on_host(path.written)).exists():
        where = f" ({found}, by {MOUNTS_FILE})" if found != Path(path.written).absolute() else ""
        advice = f"Pass --data, or map it in {MOUNTS_FILE}."
        raise spec.document.error(path.entry, f"{path.written}{where} does not exist. {advice}")
    return Path(os.path.normpath(found))


def _folders(places: dict[Role, Path], mounts: Mounts) -> dict[str, Path]:
    """The path for each data option."""
    found = {}
    for (split, kind), path in places.items():
        if kind in ("image_list", "mask_list"):
            lines = map(str.strip, read_text(path, _LIST_BYTES).split("\n"))
            if not (files := [mounts.on_host(line) for line in lines if line]):
                raise BadInputError(f"{path} lists no files.")
            name = "images" if kind == "image_list" else "labels"
            found[f"{split}_{name}"] = common_folder(it.parent for it in files)
            found |= {f"{split}_list": path} if kind == "image_list" else {}
        else:
            names = ("images", "labels") if kind == "root" else (kind,)
            found |= {f"{split}_{name}": path for name in names}
    return found


def _options(root: Path, folders: dict[str, Path]) -> OptionValues:
    options = {name: str(path.relative_to(root)) for name, path in folders.items()}
    for kind in ("images", "labels", "videos"):
        train, val = options.get(f"train_{kind}"), options.get(f"val_{kind}")
        if train and val in (None, train):  # one folder, which lists, labels or we divide
            options.pop(f"val_{kind}", None)
            options[kind] = options.pop(f"train_{kind}")
    return {name: it for name, it in options.items() if it != "." or "_" in name}
