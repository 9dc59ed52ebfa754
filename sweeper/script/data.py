"""A data folder of any layout as items, and a part of it as a tree of links."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.data.index import DataIndex, Item
from sweeper.data.layouts.names import key_words, place_of, split_named, storable
from sweeper.data.media.images import IMAGE_SUFFIXES
from sweeper.data.media.video import VIDEO_SUFFIXES
from sweeper.data.resize.tree_copy import visible_files

_SAMPLE_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".npy", ".npz", ".wav", ".flac", ".dcm"}
_STREAMS = ("rgb", "u", "v")  # of one video's frames


@dataclass(frozen=True)
class DataEntry(Item):
    """One training item of a command's data folder."""

    paths: tuple[Path, ...]  # from the data's folder: a file or folder, with its labels


def read_entries(root: Path, pattern: str | None) -> DataIndex[DataEntry]:
    """Find the items for training. All else goes into every part."""
    files = [path.relative_to(root) for path in visible_files(root, [])]
    files = [path for path in files if not _is_held_back(path)]
    if pattern:
        leading = {path.relative_to(root) for path in root.glob(pattern)}
    else:
        leading = {_unit_of(path) for path in files if path.suffix.lower() in _SAMPLE_SUFFIXES}
    if pattern and not leading:
        raise BadInputError(f"`data_items: {pattern}` matches nothing in {root}.")
    groups = defaultdict[object, list[Path]](list)
    for path in sorted(leading):
        groups[_key(path)].append(path)
    for path in files:
        if path not in leading and _key(path) in groups:
            groups[_key(path)].append(path)
    return DataIndex("folder", [_entry(root, paths) for paths in groups.values()], [], folder=root)


def link_part(whole: DataIndex[DataEntry], part: DataIndex[DataEntry], target: Path) -> None:
    """Build a subset at `target` as a tree of links. A folder that loses nothing is one link."""
    assert whole.folder is not None
    kept = {item.name for item in part.train}
    left_out = {path for item in whole.train if item.name not in kept for path in item.paths}
    touched = {parent for path in left_out for parent in path.parents} | {Path()}
    for folder in sorted(touched - left_out):
        (target / folder).mkdir(parents=True, exist_ok=True)
        for path in (whole.folder / folder).iterdir():
            if folder / path.name not in left_out and folder / path.name not in touched:
                (target / folder / path.name).symlink_to(path)


def _is_held_back(path: Path) -> bool:
    return any(split_named(name) in ("val", "test") for name in path.parent.parts)


def _unit_of(path: Path) -> Path:
    is_frame = path.parent.name in _STREAMS and len(path.parts) > 3
    return path.parent.parent if is_frame else path


def _key(path: Path) -> object:
    """Equal for an image and its label or mask."""
    return place_of(path.parent.parts), key_words(path.stem) or path.stem


def _entry(root: Path, paths: Iterable[Path]) -> DataEntry:
    first, *_ = paths = tuple(paths)
    sizes = [(root / path).stat().st_size for path in paths if (root / path).is_file()]
    checksum = hashlib.sha256(str(sizes).encode()).hexdigest()[:8]
    return DataEntry(storable(str(first)), storable(str(first.parent)), checksum, paths)
