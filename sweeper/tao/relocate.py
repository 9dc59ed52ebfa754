"""The spec for a resized copy of its data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sweeper.data.index import Split
from sweeper.tao.data import DataPath, Kind, data_paths, moved_to
from sweeper.tao.editor import Editor
from sweeper.tao.mounts import MOUNTS_FILE, Mounts
from sweeper.tao.networks import AUTO_RESIZE
from sweeper.tao.spec import Spec

SPEC_FOLDER = "tao-spec"  # in the copy


@dataclass(frozen=True)
class Relocated:
    files: dict[Path, bytes]  # the spec first, then any lists that it names
    notes: list[str]


@dataclass(frozen=True)
class Copy:
    source: Path
    target: Path
    # Where the source's items were found, for a spec whose paths lie elsewhere.
    folders: Mapping[tuple[Split, Kind], Path]
    files: Mapping[tuple[Split, Kind], list[Path]]


def relocated(spec: Spec, mounts: Mounts, copy: Copy) -> Relocated:
    editor, home, paths = Editor(spec), copy.target / SPEC_FOLDER, data_paths(spec)
    moved, lists, notes = moved_to(copy.source, paths), dict[Path, bytes](), []

    if len(set(moved.values())) < 2:  # a single path fits any folder
        moved = {}

    def seen(path: Path) -> str:
        return str(mounts.in_container(path) or path)

    def copied(path: Path) -> Path:
        return copy.target / path.relative_to(copy.source)

    firsts: dict[tuple[Split, Kind], DataPath] = {}
    for path in paths:
        firsts.setdefault((path.side, path.kind), path)
    if len(firsts) < len(paths):
        notes.append("Only the first data source was copied. The spec still names the others.")
    # From the end, so that the entries before a change stay where they are.
    for role, path in sorted(firsts.items(), key=lambda it: -it[1].entry.start):
        own = mounts.on_host(path.written)
        if path.kind == "tfrecords":  # a new place, so that the old ones cannot be read by mistake
            new = home / "tfrecords" / path.side / own.name
        elif path.kind in ("image_list", "mask_list"):
            new = home / f"{path.side}_{path.kind}.txt"
            lists[new] = _list(copy.files[role], lambda it: seen(copied(it)))
        elif own.is_dir() and own.is_relative_to(copy.source):
            new = copied(own)
        else:
            new = copied(moved.get(path.written) or copy.folders[role])
        editor.set(path.key, seen(new), path.entry)
    now = [
        (it.side, it.written) for it in data_paths(editor.spec) if it.kind in ("videos", "labels")
    ]
    if len({it for _, it in now}) < len(set(now)):
        notes.append(
            "The data has no validation folder, so the spec names one folder for both. Divide it."
        )
    if spec.network.name == "detectnet_v2":
        editor.set(AUTO_RESIZE, True)
        notes.append(
            "The spec has enable_auto_resize. Check its limits in pixels against the copy."
        )
    if places := [seen(home / kind / side) for side, kind in firsts if kind == "tfrecords"]:
        notes.append(
            "Convert the TFRecords again, since the old ones hold the old sizes and boxes: run "
            f"`{spec.network.name} dataset_convert` on the copy, into {' and '.join(places)}."
        )
    if mounts.in_container(copy.target) is None:
        notes.append(
            f"TAO's container must see {copy.target} at that path: add it to {MOUNTS_FILE}."
        )
    return Relocated({home / spec.document.path.name: editor.document.to_bytes()} | lists, notes)


def _list(files: list[Path], spelt: Callable[[Path], str]) -> bytes:
    return "".join(f"{spelt(it)}\n" for it in files).encode(errors="surrogateescape")
