"""Hugging Face's parquet shards, whose rows hold an image's bytes and its class."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.base.units import format_bytes
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.names import GivenSplit, storable
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile
from sweeper.data.unpacked import require_room, unpacked, unpacked_folder

from ..listing import home_of, split_of

if TYPE_CHECKING:
    from ..shards import Shard

_SHARD = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})(-[0-9a-f]+)?")
_NUMBER = re.compile(r"[0-9]+")


def _find(folder: DataFolder) -> list[DataFile] | None:
    if not (files := folder.with_suffix(".parquet")):
        return None
    from ..shards import has_images  # pyarrow is slow to import

    return [it for it in files if has_images(it, bool(_SHARD.fullmatch(it.stem)))] or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    from ..shards import Shard

    _refuse_versions(folder, files)
    _note_missing(files, notes)
    shards = _wanted([Shard(file, folder.options) for file in files], notes)
    if not shards:
        raise BadInputError(f"no row of {some_of([it.name for it in files])} has a label.")
    require_room({shard.file.path: shard.image_bytes for shard in shards})
    items = []
    # The images' own names show which belong together, where a split has to be made.
    is_to_be_split = len({split_of(shard.file) for shard in shards}) == 1
    for at, shard in enumerate(shards):
        folder.request.on_progress(at, len(shards))
        home = unpacked(folder.root, shard.file.path, shard.image_column, shard.images)
        names, split = shard.names(), split_of(shard.file)
        for file in sorted(home.glob("[0-9]*")):
            row = int(file.stem)
            own = storable(names[row].rpartition("/")[2]) if is_to_be_split else ""
            name = f"{shard.file.name}/row{row}" + (f"/{own}" if own else file.suffix)
            if (label := shard.labels[row]) is not None:
                items.append(ListedItem(file, name, label, shard.groups[row], split))
            elif split != "test":
                notes.leave_out(name, "no label")
    size = format_bytes(sum(shard.image_bytes for shard in shards))
    notes.reading.append(
        f"Read {counted(len(shards), 'parquet file')}, with the classes in "
        f"`{shards[0].label_column}`. The images ({size}) are unpacked in {unpacked_folder()}, "
        "until `sweeper cache clear`."
    )
    return items


def _wanted(shards: Sequence["Shard"], notes: Notes) -> list["Shard"]:
    """The shards to train and validate on, since the others need not be unpacked."""
    labelled = [it for it in shards if any(label is not None for label in it.labels)]
    if unlabelled := [it.file.name for it in shards if it not in labelled]:
        notes.reading.append(f"Left out, as no row has a label: {some_of(unlabelled)}.")
    splits = {split_of(shard.file) for shard in labelled}
    if "train" not in splits:
        return labelled
    used: tuple[GivenSplit, ...] = ("train", "val" if "val" in splits else "test")
    if others := [it.file.name for it in labelled if split_of(it.file) not in used]:
        notes.reading.append(f"Left out, as neither training nor validation: {some_of(others)}.")
    return [shard for shard in labelled if split_of(shard.file) in used]


def _series(file: DataFile) -> str:
    """A pattern that fits all the shards of one split."""
    stem = (
        f"{match[1]}-*" if (match := _SHARD.fullmatch(file.stem)) else _NUMBER.sub("*", file.stem)
    )
    return f"{home_of(file)}/{stem}{file.suffix}".removeprefix("/")


def _refuse_versions(folder: DataFolder, files: Sequence[DataFile]) -> None:
    """A repository may hold several configurations of a set, each with its own splits."""
    for split in ("train", "val"):
        series = sorted({_series(file) for file in files if split_of(file) == split})
        if len(series) > 1:
            raise BadInputError(
                f"{folder.root} holds several versions of its {split} split ({some_of(series)}). "
                "Pass the folder of one as --data, or pass over the others: --data-option "
                "skip_files=PATTERN."
            )


def _note_missing(files: Sequence[DataFile], notes: Notes) -> None:
    totals = defaultdict(list)
    for file in files:
        if match := _SHARD.fullmatch(file.stem):
            totals[_series(file)].append(int(match[3]))
    for series, stated in totals.items():
        if len(stated) < max(stated):
            notes.problem(f"Only {len(stated)} of the {max(stated)} shards {series} are there.")


LAYOUT = Layout(
    "parquet",
    "Hugging Face parquet",
    "files such as train-00000-of-00001.parquet, with a column of images and one of labels",
    _find,
    _read,
)
