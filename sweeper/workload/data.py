"""Reading the data set once, for every trial."""

import os
import shutil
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
from sweeper.data.index import DataIndex, DataRequest, OnProgress
from sweeper.data.resize.copy_marker import marker_above
from sweeper.data.stored_index import store_index
from sweeper.data.subset import confirming_part, search_part
from sweeper.script.data import Entry, link_part
from sweeper.script.task import NO_DATA, CommandTask
from sweeper.training.custom.dataset_task import is_own_data
from sweeper.training.sweepable import AnySweepable

_NOMINAL_ITEMS = 2000  # so that the plan's floor of 200 items is a tenth


def read_data(
    task: AnySweepable,
    path: Path | None,
    seed: int,
    on_progress: OnProgress,
    options: OptionValues | None = None,
    manifest: dict[str, list[str]] | None = None,
) -> DataIndex[Any]:
    """Demo data if `path` is None. A sweep that has begun keeps the split of its `manifest`."""
    split = {name: side for name, (side, *_) in manifest.items()} if manifest else None
    if path is None:
        if options:
            raise BadInputError("data options say how your own data is read. Pass --data too.")
        if isinstance(task, CommandTask):
            return NO_DATA
        return task.read_data(DataRequest(_demo_folder(task), seed, settled_split=split))
    if is_own_data(task, path):
        return task.read_data(DataRequest(path, seed, DataOptions(options)))
    if not path.exists():
        raise BadInputError(f"the data path {path} does not exist.")
    if path.is_dir() and os.access(path, os.R_OK) and not any(path.iterdir()):
        raise BadInputError(f"the data folder {path} is empty.")
    marker = marker_above(path)
    if marker and not marker.is_finished:
        raise BadInputError(f"{path} is an unfinished copy. Run the same `sweeper prepare` again.")
    request = DataRequest(path.absolute(), seed, DataOptions(options), on_progress, split)
    data = task.read_data(request)
    if marker is None:
        return data
    shrunk = f"This is a copy that was shrunk to a shorter side of {marker.shorter_side} pixels."
    return replace(data, reading=[*data.reading, shrunk])


def summarise(
    task: AnySweepable, path: Path | None, options: OptionValues, data: DataIndex[Any]
) -> DataSummary:
    summary = DataSummary(
        path=path.resolve() if path else None,
        named_as=path.absolute() if path else None,
        options=options,
        layout=data.layout,
        classes=tuple(data.classes),
        train=len(data.train),
        val=len(data.val),
        train_by_class=tuple(data.label_counts("train").values()),
        val_by_class=tuple(data.label_counts("val").values()),
        chance=task.chance(data),
        fingerprint=data.fingerprint(),
        problems=tuple(data.problems),
    )
    if not isinstance(task, CommandTask):
        return summary
    # A command validates as it likes, and may not show how much it trains on either.
    unseen: dict[str, object] = {"val": 1, "val_by_class": (1,), "is_counted": False}
    if not data.train:
        unseen |= {"train": _NOMINAL_ITEMS, "train_by_class": (_NOMINAL_ITEMS,)}
    return summary.model_copy(update=unseen)


def save_for_jobs(data: DataIndex[Any], scratch: Path, name: str = "data") -> Path:
    return store_index(data, scratch / f"{name}.pickle")


def save_parts(
    data: DataIndex[Any], portions: Portions, seed: int, scratch: Path
) -> tuple[Path, Path]:
    """What trials train on, and what confirms their scores. For a command, a folder."""
    name = f"{portions.train:g}-{portions.train_floor}"  # a sweep's fidelities differ in these
    if data.train and isinstance(data.train[0], Entry) and portions.train < 1:
        link_part(data, search_part(data, portions, seed), folder := scratch / f"part-{name}")
        return folder, folder
    return (
        save_for_jobs(search_part(data, portions, seed), scratch, f"search-{name}"),
        save_for_jobs(confirming_part(data, portions, seed), scratch, f"confirming-{name}"),
    )


def describe_changes(before: dict[str, list[str]], now: dict[str, list[str]]) -> str:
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


def _demo_folder(task: AnySweepable) -> Path:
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
