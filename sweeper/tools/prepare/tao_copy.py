"""`prepare --spec`: which files are the spec's, and the spec for their copy."""

from pathlib import Path

from sweeper.base.files import write_file
from sweeper.data.index import Split
from sweeper.tao.data import PLACE_OPTIONS, PathKind, common_folder
from sweeper.tao.mounts import read_mounts
from sweeper.tao.relocate import ResizedCopy, relocated
from sweeper.tao.spec import read_spec
from sweeper.workload.loading import Workload
from sweeper.workload.observer import Observer


def spec_places(workload: Workload, source: Path) -> list[Path]:
    """The paths to copy: a spec's own, since the folder above often holds results and more."""
    options = workload.config.data_options
    named = {name: source / str(it) for name, it in options.items() if name.endswith(PLACE_OPTIONS)}
    kinds = {name.rpartition("_")[2] for name in named}
    is_all = "videos" in kinds or {"images", "labels"} <= kinds
    if workload.tao_spec and is_all and all(it.exists() for it in named.values()):
        return list(dict.fromkeys(named.values()))
    return [source]


def write_spec(workload: Workload, source: Path, target: Path, observer: Observer) -> Path | None:
    """With --spec, writes a spec that names the copy, and returns its path."""
    if workload.tao_spec is None:
        return None
    knobs = workload.task.canonicalise(workload.data, workload.config.knobs)
    files: dict[tuple[Split, PathKind], list[Path]] = {}
    folders: dict[tuple[Split, PathKind], Path] = {}
    splits: tuple[Split, Split] = ("train", "val")
    for split in splits:
        items = workload.data.items(split)
        images = [workload.task.media(it, knobs, "train")[0].source.path for it in items]
        labels = [file for it in items if (file := it.label_file())] or images
        files |= {(split, "image_list"): images, (split, "mask_list"): labels}
        folders[split, "images"] = common_folder(it.parent for it in images)
        folders[split, "videos"] = folders[split, "images"]
        folders[split, "labels"] = common_folder(it.parent for it in labels)
        folders[split, "root"] = common_folder([folders[split, "images"], folders[split, "labels"]])
    copy = ResizedCopy(source, target, folders, files)
    result = relocated(read_spec(workload.tao_spec), read_mounts(), copy)
    for path, content in result.files.items():
        path.parent.mkdir(exist_ok=True)
        write_file(path, content)
    for note in result.notes:
        observer.note(note)
    return next(iter(result.files))
