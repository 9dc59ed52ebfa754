"""YOLO: a text file an image, with a class's number and shares of the image on each line."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text, some_of
from sweeper.base.yaml_tree import YamlNode, read_yaml
from sweeper.config.knobs import parse_integer
from sweeper.data.layouts.make_split import GivenSplit
from sweeper.data.layouts.names import read_names
from sweeper.data.layouts.tree import Found

from .labels import MAX_BYTES, Labels, around, each_line, number

_NAME_FILES = ("classes.txt", "labels.txt", "class_names.txt", "predefined_classes.txt")
_OVERHANG = 2.0  # more than this is pixels, not a box that reaches out of the image
_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Settings:
    """What a data set's YAML or names file says."""

    origin: str | None = None
    names: Sequence[str] = ()
    places: Sequence[tuple[GivenSplit, str]] = ()  # folders or lists, as they are written
    has_keypoints: bool = False


def read(path: Path, settings: Settings) -> Labels:
    """A polygon or a rotated box gives the box around it."""
    labels = Labels(is_relative=True)

    def add(fields: list[str], where: str) -> None:
        if len(fields) < 5:
            raise BadInputError(
                f"{where}: a YOLO line has a class and four numbers, with spaces between."
            )
        index, *values = (number(it, where) for it in fields)
        if not index.is_integer() or not 0 <= index < (len(settings.names) or _MOST_CLASSES):
            known = f" The names from {settings.origin} end at {len(settings.names) - 1}." * bool(
                settings.names
            )
            raise BadInputError(f"{where}: there is no class {fields[0]}.{known}")
        flags = set(values[6::3])  # of keypoints: unseen, hidden or seen
        has_keypoints = settings.has_keypoints or (2 in flags and flags <= {0, 1, 2})
        if len(values) <= 5 or has_keypoints:  # a fifth is a confidence
            x, y, width, height = values = values[:4]
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        elif len(values) % 2:
            raise BadInputError(f"{where}: {len(values)} numbers are neither a box nor a polygon.")
        else:
            corners = around(values)
        if max(values) > _OVERHANG:
            raise BadInputError(
                f"{where}: {max(values):g} looks like pixels, and YOLO counts from 0 to 1."
            )
        labels.add(settings.names[int(index)] if settings.names else str(int(index)), corners)

    each_line(read_text(path, MAX_BYTES), path.name, add)
    return labels


def find_settings(files: Sequence[Found], named: Path | None, has_names: bool) -> Settings:
    """`named` is a YAML file that the user passed. With names of their own, none must agree."""
    yamls = [it for it in files if it.suffix in (".yaml", ".yml") and named in (None, it.path)]
    found = [_from_yaml(it) for it in yamls if "names" in read_text(it.path, MAX_BYTES)]
    found = [it for it in found if it.names] or [
        Settings(it.name, read_names(it.path)) for it in files if is_name_file(it)
    ]
    if len({tuple(it.names) for it in found}) > 1 and not has_names:
        raise BadInputError(
            f"{some_of([str(it.origin) for it in found])} name the classes differently. Pass the "
            "right YAML file as --data, or give them in order: --data-option names=cat,dog."
        )
    return found[0] if found else Settings()


def is_name_file(file: Found) -> bool:
    return (
        file.suffix in (".names", ".labels") or f"{file.stem.lower()}{file.suffix}" in _NAME_FILES
    )


def _from_yaml(file: Found) -> Settings:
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
    base = entries["path"].value if "path" in entries else None
    sides: tuple[GivenSplit, ...] = ("test", "val", "train")  # a folder named twice is for training
    for side in sides:
        node = entries.get(side, YamlNode(None, ""))
        for it in node.value if isinstance(node.value, list) else [node]:
            if isinstance(it.value, str):
                written_path = posixpath.join(
                    base if isinstance(base, str) else "", it.value.replace("\\", "/")
                )
                places.append((side, posixpath.normpath(written_path)))
    listed = [names.get(at, str(at)) for at in range(max(names, default=-1) + 1)]
    return Settings(file.name, listed, places, "kpt_shape" in entries)
