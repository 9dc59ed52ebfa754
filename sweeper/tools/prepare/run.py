"""Writing a resized copy of a data set, for any trainer."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import is_private
from sweeper.base.record import updated
from sweeper.base.text import counted, some_of
from sweeper.base.units import format_bytes
from sweeper.config.data_options import DataOptions
from sweeper.config.space import grid_values
from sweeper.data.index import DataIndex, DataRequest
from sweeper.data.media.source import Source
from sweeper.data.resize.copy_marker import MARKER_NAME, CopyMarker, read_marker, write_marker
from sweeper.data.resize.other_labels import other_labels
from sweeper.data.resize.tree_copy import TreeCopy, visible_files
from sweeper.data.unpacked import unpacked_folder
from sweeper.store.lock import LockHeldError, hold_lock
from sweeper.system.cores import usable_cores
from sweeper.tao.relocate import SPEC_FOLDER
from sweeper.tools.prepare.tao_copy import spec_places, write_spec
from sweeper.workload.data import describe_changes
from sweeper.workload.loading import Workload, read_workload, side_for
from sweeper.workload.observer import Observer
from sweeper.workload.request import PrepareRequest

_LOCK_NAME = ".sweeper-prepare.lock"
_OWN_FILES = (_LOCK_NAME, f".{MARKER_NAME}")  # that a copy which was killed early may have left

_Sources = dict[str, Source]  # each item's image or clip, by its name


@dataclass(frozen=True)
class PreparedCopy:
    """A copy that was written or planned. Its fields are the keys of `sweeper prepare --json`."""

    source: Path
    data: Path  # what to pass as --data
    shorter_side: int
    source_files: int
    source_bytes: int
    estimated_bytes: int  # for the files that were still to be written
    # None after a dry run.
    written_files: int | None = None
    resized_files: int | None = None
    copy_bytes: int | None = None
    spec: Path | None = None  # with --spec, the one for the copy


def prepare_copy(request: PrepareRequest, observer: Observer) -> PreparedCopy:
    """Writes the copy, or the rest of an unfinished one, and checks that it reads the same."""
    workload = read_workload(request.workload, observer, trains=False)
    task, out = workload.task, request.out.absolute()
    if workload.config.data is None:
        raise BadInputError("there is nothing to prepare. Pass --data.")
    unable = "this task does not say how its files are resized, so it cannot be prepared."
    if not task.has_media:
        raise BadInputError(unable)
    source = workload.data.folder or workload.config.data.absolute()
    root = source if source.is_dir() else source.parent
    sources = _sources(workload, workload.data)
    if any(it.path.is_relative_to(unpacked_folder()) for it in sources.values()):
        raise BadInputError(
            "the images are inside parquet files, which cannot be written smaller. Save them in "
            "class folders first. A sweep needs no copy: its cache keeps them at their input size."
        )
    side = _shorter_side(request, workload, sources, observer)
    if (shrink := task.shrinker(workload.data, side)) is None:
        raise BadInputError(unable)
    marker = CopyMarker(
        source=ascii(str(source.resolve()))[1:-1], shorter_side=side, is_finished=False
    )
    _check_target(out, source, marker, spec_places(workload, source))
    files = _files_of(workload, sources, source, root, observer)
    _refuse_leftovers(out, root, files)
    copy = TreeCopy(root, files, out, shrink)

    observer.working("Estimating the copy's size")
    data_path = out / workload.config.data.absolute().relative_to(root)
    source_bytes = sum(file.stat().st_size for file in files)
    planned = PreparedCopy(source, data_path, side, len(files), source_bytes, copy.estimate_bytes())
    _announce(planned, len(copy.due), out, observer)
    if request.is_dry_run:
        return planned
    try:
        out.mkdir(parents=True, exist_ok=True)
        if is_private(files):
            out.chmod(0o700)
        with hold_lock(out / _LOCK_NAME):
            write_marker(out, marker)
            resized = copy.run(
                request.workers or len(usable_cores()),
                lambda done, total: observer.working(f"Writing: {done:,} of {total:,} files"),
            )
            _check_copy(workload, sources, data_path, side, observer)
            write_marker(out, updated(marker, is_finished=True))
    except LockHeldError:
        raise BadInputError(f"another process is preparing {out}.") from None
    return replace(
        planned,
        written_files=len(copy.due),
        resized_files=resized,
        copy_bytes=sum(copy.target_of(file).stat().st_size for file in files),
        spec=write_spec(workload, root, out, observer),
    )


def _shorter_side(
    request: PrepareRequest, workload: Workload, sources: _Sources, observer: Observer
) -> int:
    needed = _needed_side(workload)
    side = request.shorter_side or needed
    largest = max(min(it.size) for it in sources.values())
    if largest <= side:
        raise BadInputError(
            f"no item's shorter side is over {largest} pixels, so a copy at {side} would gain "
            "nothing. For a smaller input, pass --shorter-side, or --set input_size."
        )
    if side < needed:
        observer.note(f"Inputs that need more than {side} pixels (up to {needed}) will be blurred.")
    return side


def _needed_side(workload: Workload) -> int:
    """The shorter side for the largest input that a sweep would try, with room for cropping."""
    task, data, knobs = workload.task, workload.data, workload.config.knobs
    swept = workload.swept.items()
    others = (knobs | {name: value} for name, domain in swept for value in grid_values(domain))
    canonical = (workload.runner.canonicalise_or_none(it, "cpu") for it in (knobs, *others))
    return max(side_for(task, data, config) for config in canonical if config)


def _check_target(out: Path, source: Path, marker: CopyMarker, copied: list[Path]) -> None:
    """Refuses a target that overlaps the data, or holds anything but this same copy."""
    is_inside = any(out.resolve().is_relative_to(it.resolve()) for it in copied)
    if is_inside or source.resolve().is_relative_to(out.resolve()):
        raise BadInputError(
            f"--out {out} overlaps the data, which is never touched. Put it beside it."
        )
    if out.exists() and not out.is_dir():
        raise BadInputError(f"--out {out} is a file. Name a new or empty folder.")
    if before := read_marker(out):
        if (before.source, before.shorter_side) != (marker.source, marker.shorter_side):
            raise BadInputError(
                f"{out} holds a copy of {before.source} at --shorter-side "
                f"{before.shorter_side}. Name another folder, or ask for the same copy to go on "
                "with it."
            )
    elif out.exists() and any(not it.name.startswith(_OWN_FILES) for it in out.iterdir()):
        raise BadInputError(f"--out {out} is not empty. Name a new or empty folder.")


def _files_of(
    workload: Workload, sources: _Sources, source: Path, root: Path, observer: Observer
) -> list[Path]:
    """The files to copy: all of a folder; of a list, only itself and what it names."""
    if absolute := [name for name, it in workload.config.data_options.items() if _leads_out(it)]:
        raise BadInputError(
            f"the data option {absolute[0]} names a path outside {root}, so the copy would still "
            "read the original. Pass a folder above it as --data, and a path from there."
        )
    for name, media in sources.items():
        if _leads_out(name) or not media.path.is_relative_to(root):
            raise BadInputError(
                f"{name} is not listed by a path below {root}, so a copy of the list would still "
                "name the original. Put the list above its files, with relative paths."
            )
    paths = {media.path for media in sources.values()}
    files: list[Path] = []
    unreadable: list[Path] = []
    for path in spec_places(workload, source) if source.is_dir() else [source, *sorted(paths)]:
        files += visible_files(path, unreadable) if path.is_dir() else [path]
    if unreadable:
        observer.note(f"Cannot be read, and so left out: {some_of([*map(str, unreadable)])}.")
    items = (*workload.data.train, *workload.data.val)
    labels = {file for item in items if (file := item.label_file())}
    stale = other_labels(root, paths, labels).intersection(files) if labels else set()
    if stale:
        names = some_of(sorted(str(it.relative_to(root)) for it in stale))
        observer.note(f"Labels that were not read would no longer fit, and are left out: {names}.")
    return [file for file in dict.fromkeys(files) if file not in stale]


def _leads_out(path: object) -> bool:
    return isinstance(path, str) and (path.startswith(("/", "~")) or ".." in Path(path).parts)


def _refuse_leftovers(out: Path, root: Path, files: list[Path]) -> None:
    """Files gone from the data would be read as part of the copy, and may be the last copies."""
    wanted, kinds = {file.relative_to(root) for file in files}, {file.suffix for file in files}
    there = (it.relative_to(out) for it in (visible_files(out, []) if out.exists() else ()))
    there = (it for it in there if it.parts[0] != SPEC_FOLDER)
    if left := [str(it) for it in there if it.suffix in kinds and it not in wanted]:
        raise BadInputError(
            f"{out} has files that the data no longer has ({some_of(left)}). "
            "Remove them, or name a new folder."
        )


def _announce(planned: PreparedCopy, due: int, out: Path, observer: Observer) -> None:
    free = shutil.disk_usage(next(it for it in (out, *out.parents) if it.exists())).free
    is_new = due == planned.source_files
    what = "The copy" if is_new else f"The {counted(due, 'file')} still to write"
    observer.note(
        f"The data is {counted(planned.source_files, 'file')} "
        f"({format_bytes(planned.source_bytes)}). {what}, with a shorter side of "
        f"{planned.shorter_side} pixels, will take about {format_bytes(planned.estimated_bytes)}; "
        f"{format_bytes(free)} is free."
    )
    if planned.estimated_bytes > free:
        raise SweeperError(f"there is not enough room for {out}. Free some, or use another disk.")


def _check_copy(
    workload: Workload, sources: _Sources, path: Path, side: int, observer: Observer
) -> None:
    """Checks that the copy reads as the same items, with the same labels, split and lengths."""
    seed, options = workload.config.split_seed, DataOptions(workload.config.data_options)
    copied = workload.task.read_data(DataRequest(path, seed, options, observer.reading_data))
    copies = _sources(workload, copied)
    before, now = _outline(workload.data, sources), _outline(copied, copies)
    originals = {item.name: item for item in (*workload.data.train, *workload.data.val)}
    for item in (*copied.train, *copied.val):
        if item.name in originals and not originals[item.name].is_labelled_as(item):
            now[item.name][1] = "otherwise"
    if before != now:
        raise SweeperError(
            f"the copy does not read as the data does: {describe_changes(before, now)}. "
            "Prepare it afresh, in a new folder."
        )
    if copied.classes != workload.data.classes:
        observer.note(f"The copy has other classes: {some_of(copied.classes, 20)}.")
    if large := [name for name, it in copies.items() if min(it.size) > side + 2]:
        observer.note(f"Could not be resized, and so copied as they are: {some_of(large)}.")


def _outline(data: DataIndex[Any], sources: _Sources) -> dict[str, list[str]]:
    """A manifest of what resizing keeps: each item's split and length, with its label blank."""
    return {name: [row[0], "", str(sources[name].frames)] for name, row in data.manifest().items()}


def _sources(workload: Workload, data: DataIndex[Any]) -> _Sources:
    knobs = workload.task.canonicalise(data, workload.config.knobs)
    return {
        item.name: workload.task.media(item, knobs, "train")[0].source
        for item in (*data.train, *data.val)
    }
