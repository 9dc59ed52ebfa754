"""Reading the data set once, for every trial."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweeper import __version__
from sweeper.base.errors import BadInputError
from sweeper.base.files import cache_folder
from sweeper.base.text import counted, some_of
from sweeper.config.data_options import DataOptions, OptionValues
from sweeper.config.plan import Portions
from sweeper.config.spec import DataSummary
from sweeper.data.index import SAMPLED_MARK, DataIndex, DataRequest, Manifest, OnProgress
from sweeper.data.kept_index import index_folder, kept_index
from sweeper.data.resize.copy_marker import marker_above
from sweeper.data.stored_index import store_index
from sweeper.training.custom.dataset_task import is_own_data
from sweeper.training.task import AnyTask


def read_data(
    task: AnyTask,
    path: Path | None,
    seed: int,
    on_progress: OnProgress,
    options: OptionValues | None = None,
    manifest: Manifest | None = None,
    fingerprint: str | None = None,
) -> DataIndex[Any]:
    """Index a task's data, or its demo data without a `path`.

    A `manifest` fixes the split. A stored `fingerprint` has the data read as it was then;
    an empty one is that of a stored config which has none.
    """
    split = {name: split for name, (split, *_) in manifest.items()} if manifest else None
    is_thorough = not (fingerprint or SAMPLED_MARK).startswith(SAMPLED_MARK)
    if path is None:
        if options:
            raise BadInputError("data options say how your own data is read. Pass --data too.")
        demo = DataRequest(_demo_folder(task), seed, resumed_split=split, is_thorough=is_thorough)
        return task.read_data(demo)
    if is_own_data(task, path):
        return task.read_data(DataRequest(path, seed, DataOptions(options)))
    notes = check_data_path(path)
    with kept_index(path) as kept:
        request = DataRequest(
            path.absolute(), seed, DataOptions(options), on_progress, split, kept, is_thorough
        )
        if fingerprint is None:
            data = task.read_data(request)
        else:
            data = _as_stored(task, request, options or {}, fingerprint)
    if kept.failure:
        notes.append(
            f"The index cannot be kept in {index_folder()} ({kept.failure}), so the next command "
            "opens these files again. XDG_CACHE_HOME moves it."
        )
    return replace(data, reading=[*data.reading, *notes]) if notes else data


def _as_stored(
    task: AnyTask, request: DataRequest, options: OptionValues, fingerprint: str
) -> DataIndex[Any]:
    """Read the data as a stored sweep or config did, though it may now be read otherwise."""
    stored, usual = replace(request, is_stored=True), None
    literal = replace(stored, is_literal=True)
    layouts = next((it.choices for it in task.data_options if it.name == "layout"), None)
    readings = [request, stored, literal] if layouts else []
    for layout in layouts if layouts and "layout" not in options else ():
        readings.append(replace(literal, options=DataOptions({**options, "layout": layout})))
    for reading in readings:
        with suppress(BadInputError):
            data = task.read_data(reading)
            if fingerprint in ("", data.fingerprint()):
                return data
            # Other data gets every check, unless a resumed sweep is about to name its changes.
            if reading is request or (reading is stored and request.resumed_split):
                usual = usual or data
    return usual or task.read_data(request)


def summarise(
    data: DataIndex[Any],
    path: Path | None,
    options: OptionValues | None = None,
    chance: float | None = None,
) -> DataSummary:
    """What a sweep stores of its data."""
    return DataSummary(
        path=path and path.resolve(),
        named_as=path and path.absolute(),
        options=options or {},
        layout=data.layout,
        classes=tuple(data.classes),
        train=len(data.train),
        val=len(data.val),
        train_by_class=tuple(data.label_counts("train").values()),
        val_by_class=tuple(data.label_counts("val").values()),
        chance=chance,
        fingerprint=data.fingerprint(),
        problems=tuple(data.problems),
    )


def save_for_jobs(data: DataIndex[Any], scratch: Path, name: str = "data") -> Path:
    """Store an index in the file that jobs map."""
    return store_index(data, scratch / f"{name}.pickle")


def part_name(portions: Portions) -> str:
    """A name that tells apart the subsets of one sweep's fidelities."""
    return f"{portions.train:g}-{portions.train_floor}"


def describe_changes(before: Manifest, now: Manifest) -> str:
    """The differences between two manifests, in words."""
    kept = [name for name in before if name in now]
    changes = {
        "added": [name for name in now if name not in before],
        "missing or unreadable": [name for name in before if name not in now],
        "relabelled": [name for name in kept if before[name][1] != now[name][1]],
        "changed": [name for name in kept if before[name][2] != now[name][2]],
        "moved between train and val": [name for name in kept if before[name][0] != now[name][0]],
    }
    return "; ".join(
        f"{counted(len(names), 'item')} {what} ({some_of(names)})"
        for what, names in changes.items()
        if names
    )


def check_data_path(path: Path) -> list[str]:
    """Refuse a path without usable data, and return a note if it is a resized copy."""
    if not path.exists():
        raise BadInputError(f"the data path {path} does not exist.")
    if path.is_dir() and os.access(path, os.R_OK) and not any(path.iterdir()):
        raise BadInputError(f"the data folder {path} is empty.")
    if (marker := marker_above(path)) is None:
        return []
    if not marker.is_finished:
        raise BadInputError(f"{path} is an unfinished copy. Run the same `sweeper prepare` again.")
    return [f"This is a copy that was shrunk to a shorter side of {marker.shorter_side} pixels."]


def _demo_folder(task: AnyTask) -> Path:
    folder = cache_folder() / "demo" / f"{type(task).__name__}-{__version__}"
    if not folder.is_dir():
        partial = folder.with_name(f".{folder.name}.{os.getpid()}")
        try:
            partial.mkdir(parents=True)
            task.write_demo_data(partial)
            partial.rename(folder)
        except OSError as error:
            if not folder.is_dir():  # else another process was quicker
                raise BadInputError(
                    f"cannot write demo data to {folder}: {error.strerror}. "
                    "Set XDG_CACHE_HOME to a folder that you can write to."
                ) from None
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder
