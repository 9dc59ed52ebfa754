"""A spec's data paths and classes, as our tasks' `--data` and data options."""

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
from sweeper.tao.entry import Entry
from sweeper.tao.mounts import MOUNTS_FILE, Mounts
from sweeper.tao.spec import Spec

# A `root` holds both the images and the labels that TFRecords were made from.
Kind = Literal["videos", "images", "labels", "root", "tfrecords", "image_list", "mask_list"]

PLACE_OPTIONS = ("images", "labels", "videos", "list")  # how the names of such data options end
_LIST_BYTES = 2**28
_SIDES: tuple[Split, Split] = ("train", "val")


@dataclass(frozen=True)
class DataPath:
    key: str
    entry: Entry
    side: Split
    kind: Kind
    written: str  # as the container sees it


@dataclass(frozen=True)
class SpecData:
    root: Path
    options: OptionValues
    notes: list[str]


def data_paths(spec: Spec) -> list[DataPath]:
    keys: list[tuple[str, Split, Kind]] = []
    data = spec.network.section("dataset") if spec.network.is_action else "dataset_config"
    for side in _SIDES:
        if spec.network.is_action:
            keys.append((f"{side}_dataset_dir", side, "videos"))
        elif spec.network.name == "unet":
            keys += [
                (f"{side}_images_path", side, "images"),
                (f"{side}_masks_path", side, "labels"),
                (f"{side}_data_sources.data_source.image_path", side, "image_list"),
                (f"{side}_data_sources.data_source.masks_path", side, "mask_list"),
            ]
        else:
            own = "validation_data_sources" if spec.network.is_yolo else "validation_data_source"
            source = "data_sources" if side == "train" else own
            has_records = spec.document.all(f"{data}.{source}.tfrecords_path")
            keys += [
                (f"{source}.image_directory_path", side, "root" if has_records else "images"),
                (f"{source}.label_directory_path", side, "labels"),
                (f"{source}.tfrecords_path", side, "tfrecords"),
            ]
    return [
        DataPath(f"{data}.{key}", entry, side, kind, entry.text)
        for key, side, kind in keys
        for entry in spec.document.all(f"{data}.{key}")
        if entry.text and entry.text.strip("?")
    ]


def class_table(spec: Spec) -> dict[str, str]:
    """From a class's name in the labels, or its value in the masks, to the class trained."""
    document = spec.document
    if spec.network.is_action:
        entries = document.all(f"{spec.network.section('dataset')}.label_map")
        return {it.name: it.name for entry in entries for it in entry.children}
    if spec.network.name != "unet":
        pairs = [
            (document.value("key", str, it), document.value("value", str, it))
            for it in document.all("dataset_config.target_class_mapping")
        ]
        return {key.lower(): value.lower() for key, value in pairs if key and value}
    rows = sorted(
        (
            document.value("label_id", lambda text: parse_integer(text, "label_id", 0), it) or 0,
            document.value("name", str, it) or "",
            document.value("mapping_class", str, it) or "",
        )
        for it in document.all("dataset_config.data_class_config.target_classes")
    )
    return {str(value): merged or name or str(value) for value, name, merged in rows}


def trained_classes(spec: Spec) -> list[str]:
    names = list(dict.fromkeys(class_table(spec).values()))
    return sorted(names) if spec.network.task == "object_detection" else names


def listed_in(file: Path) -> list[str]:
    return [it for line in read_text(file, _LIST_BYTES).split("\n") if (it := line.strip())]


def common_folder(paths: Iterable[Path]) -> Path:
    return Path(os.path.commonpath(list(paths)))


def locate(spec: Spec, mounts: Mounts, given: Path | None) -> SpecData:
    """`given` is `--data`. If it has the spec's folders, they still say which split is which."""
    used: dict[tuple[Split, Kind], DataPath] = {}
    notes = []
    for path in data_paths(spec):
        if path.kind != "tfrecords" and used.setdefault((path.side, path.kind), path) != path:
            notes.append(f"Only the first data source is read, so not {path.written}.")
    if given:
        moved = moved_to(given, list(used.values()))
        places = {role: moved[it.written] for role, it in used.items()} if moved else {}
        return SpecData(given, _options(given, _folders(places, mounts)), notes * bool(moved))
    if not any(side == "train" for side, _ in used):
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
    """Where `root` has these paths' ends; empty unless it has them all."""
    written = [Path("/", it.written) for it in paths if it.kind != "tfrecords"]
    if not written or any(it.kind.endswith("_list") for it in paths):
        return {}
    shared = common_folder(written)
    for base in (shared, *shared.parents):
        if all((root / it.relative_to(base)).is_dir() for it in written):
            return {
                it.written: root / Path("/", it.written).relative_to(base)
                for it in paths
                if it.kind != "tfrecords"
            }
    return {}


def _existing(spec: Spec, path: DataPath, mounts: Mounts) -> Path:
    if not (found := mounts.on_host(path.written)).exists():
        where = f" ({found}, by {MOUNTS_FILE})" * (found != Path(path.written).absolute())
        raise spec.document.error(
            path.entry,
            f"{path.written}{where} does not exist. Pass --data, or map it in {MOUNTS_FILE}.",
        )
    return Path(os.path.normpath(found))


def _folders(places: dict[tuple[Split, Kind], Path], mounts: Mounts) -> dict[str, Path]:
    """By data option."""
    found = {}
    for (side, kind), path in places.items():
        if kind in ("image_list", "mask_list"):
            if not (files := [mounts.on_host(it) for it in listed_in(path)]):
                raise BadInputError(f"{path} lists no files.")
            name = "images" if kind == "image_list" else "labels"
            found[f"{side}_{name}"] = common_folder(it.parent for it in files)
            found |= {f"{side}_list": path} if kind == "image_list" else {}
        else:
            names = ("images", "labels") if kind == "root" else (kind,)
            found |= {f"{side}_{name}": path for name in names}
    return found


def _options(root: Path, folders: dict[str, Path]) -> OptionValues:
    options = {name: str(path.relative_to(root)) for name, path in folders.items()}
    for kind in ("images", "labels", "videos"):
        train, val = options.get(f"train_{kind}"), options.get(f"val_{kind}")
        if train and val in (None, train):  # one folder, which lists, labels or we divide
            options.pop(f"val_{kind}", None)
            options[kind] = options.pop(f"train_{kind}")
    return {name: it for name, it in options.items() if it != "." or "_" in name}
