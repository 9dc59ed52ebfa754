"""`prepare --spec`: which files are the spec's, and the spec for their copy."""

from pathlib import Path

from sweeper.base.files import write_file
from sweeper.data.index import Split
from sweeper.tao.data import PLACE_OPTIONS, Kind, common_folder
from sweeper.tao.mounts import read_mounts
from sweeper.tao.relocate import Copy, relocated
from sweeper.tao.spec import read_spec
from sweeper.workload.loading import Workload
from sweeper.workload.observer import Observer


def spec_places(workload: Workload, source: Path) -> list[Path]:
    """The folder above a spec's paths often holds much else, such as results."""
    options = workload.config.data_options
    named = {name: source / str(it) for name, it in options.items() if name.endswith(PLACE_OPTIONS)}
    kinds = {name.rpartition("_")[2] for name in named}
    is_all = "videos" in kinds or {"images", "labels"} <= kinds
    if workload.tao_spec and is_all and all(it.exists() for it in named.values()):
        return list(dict.fromkeys(named.values()))
    return [source]


def write_spec(workload: Workload, source: Path, target: Path, observer: Observer) -> Path | None:
    if workload.tao_spec is None:
        return None
    knobs = workload.task.canonicalise(workload.data, workload.config.knobs)
    files: dict[tuple[Split, Kind], list[Path]] = {}
    folders: dict[tuple[Split, Kind], Path] = {}
    sides: tuple[Split, Split] = ("train", "val")
    for side in sides:
        items = workload.data.items(side)
        images = [workload.task.media(it, knobs, "train")[0].source.path for it in items]
        labels = [file for it in items if (file := it.label_file())] or images
        files |= {(side, "image_list"): images, (side, "mask_list"): labels}
        folders[side, "images"] = common_folder(it.parent for it in images)
        folders[side, "videos"] = folders[side, "images"]
        folders[side, "labels"] = common_folder(it.parent for it in labels)
        folders[side, "root"] = common_folder([folders[side, "images"], folders[side, "labels"]])
    copy = Copy(source, target, folders, files)
    result = relocated(read_spec(workload.tao_spec), read_mounts(), copy)
    for path, content in result.files.items():
        path.parent.mkdir(exist_ok=True)
        write_file(path, content)
    for note in result.notes:
        observer.note(note)
    return next(iter(result.files))
