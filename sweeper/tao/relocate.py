"""For `sweeper prepare`: rewrites a spec to use a resized copy of its data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sweeper.tao.data import DataPath, Role, data_paths, moved_to
from sweeper.tao.mounts import MOUNTS_FILE, Mounts
from sweeper.tao.networks import AUTO_RESIZE
from sweeper.tao.spec import Spec, SpecEditor

SPEC_FOLDER = "tao-spec"  # in the copy


@dataclass(frozen=True)
class Relocated:
    """The files to write into the copy, and what to tell the user."""

    files: dict[Path, bytes]  # the spec first, then any lists that it names
    notes: list[str]


@dataclass(frozen=True)
class ResizedCopy:
    """A resized copy of a data set."""

    source: Path
    target: Path
    # Where the source's items were found, for a spec whose paths lie elsewhere.
    folders: Mapping[Role, Path]
    files: Mapping[Role, list[Path]]


def relocated(spec: Spec, mounts: Mounts, copy: ResizedCopy) -> Relocated:
    """The spec with its data paths pointing into the copy."""
    editor, home, paths = SpecEditor(spec), copy.target / SPEC_FOLDER, data_paths(spec)
    moved, lists, notes = moved_to(copy.source, paths), dict[Path, bytes](), []
    if len(set(moved.values())) < 2:  # a single path fits any folder
        moved = {}

    def as_seen(path: Path) -> str:
        return str(mounts.in_container(path) or path)

    def copied(path: Path) -> Path:
        return copy.target / path.relative_to(copy.source)

    firsts: dict[Role, DataPath] = {}
    for path in paths:
        firsts.setdefault((path.split, path.kind), path)
    if len(firsts) < len(paths):
        notes.append("Only the first data source was copied. The spec still names the others.")
    # From the end, so that the entries before a change stay where they are.
    for role, path in sorted(firsts.items(), key=lambda it: -it[1].entry.start):
        own = mounts.on_host(path.written)
        if path.kind == "tfrecords":  # a new place, so that the old ones cannot be read by mistake
            new = home / "tfrecords" / path.split / own.name
        elif path.kind in ("image_list", "mask_list"):
            new = home / f"{path.split}_{path.kind}.txt"
            text = "".join(f"{as_seen(copied(file))}\n" for file in copy.files[role])
            lists[new] = text.encode(errors="surrogateescape")
        elif own.is_dir() and own.is_relative_to(copy.source):
            new = copied(own)
        else:
            new = copied(moved.get(path.written) or copy.folders[role])
        editor.set(path.key, as_seen(new), path.entry)
    labelled = [it for it in data_paths(editor.spec) if it.kind in ("videos", "labels")]
    if len({it.written for it in labelled}) < len({(it.split, it.written) for it in labelled}):
        notes.append(
            "The data has no validation folder, so the spec names one folder for both. Divide it."
        )
    if spec.network.name == "detectnet_v2":
        editor.set(AUTO_RESIZE, True)
        notes.append(
            "The spec has enable_auto_resize. Check its limits in pixels against the copy."
        )
    if places := [as_seen(home / kind / split) for split, kind in firsts if kind == "tfrecords"]:
        notes.append(
            "Convert the TFRecords again, since the old ones hold the old sizes and boxes: run "
            f"`{spec.network.name} dataset_convert` on the copy, into {' and '.join(places)}."
        )
    if mounts.in_container(copy.target) is None:
        notes.append(
            f"TAO's container must see {copy.target} at that path: add it to {MOUNTS_FILE}."
        )
    return Relocated({home / spec.document.path.name: editor.document.to_bytes()} | lists, notes)
