"""Finding the videos that a list names by id, and listing those that were downloaded."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.data.layouts.names import GivenSplit, label_key, split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.table import first_headings
from sweeper.data.layouts.tree import DataFile

from .listing import ListedClip
from .spans import Span
from .videos import Video

_MOST_LISTS = 50


class Segment(NamedTuple):
    """One row of a data set's list. `video` is None if `written` was not downloaded."""

    written: str
    video: Video | None
    label: str
    split: GivenSplit | None
    span: Span | None = None
    group: str | None = None


def with_headings(folder: DataFolder, *headings: str) -> list[DataFile]:
    """The CSV files that have all of these headings."""
    files = possible_lists(folder.with_suffix(".csv"))
    return [file for file in files if first_headings(file.path).issuperset(headings)]


def possible_lists(files: Sequence[DataFile]) -> list[DataFile]:
    """Without the files that each video has one of: very many of a name, or in a folder."""
    homes = Counter(file.name.rpartition("/")[0] for file in files)
    stems = Counter(file.stem for file in files)
    return [
        file
        for file in files
        if max(homes[file.name.rpartition("/")[0]], stems[file.stem]) <= _MOST_LISTS
    ]


def one_a_split(files: Sequence[DataFile]) -> dict[GivenSplit | None, DataFile]:
    """The lists to read, by the split in their names. Test lists only stand in for validation."""
    lists: dict[GivenSplit | None, list[DataFile]] = defaultdict(list)
    for file in files:
        lists[split_named(file.stem) or file.split].append(file)
    if "train" in lists and "val" in lists:
        lists = {"train": lists["train"], "val": lists["val"]}
    for first, *others in lists.values():
        if others := [it for it in others if it.path.read_bytes() != first.path.read_bytes()]:
            raise BadInputError(
                f"{some_of([it.name for it in (first, *others)])} list the same split. "
                "Pass over all but one: --data-option skip_files=FILE."
            )
    return {split: alike[0] for split, alike in lists.items()}


def downloaded_clips(segments: Iterable[Segment], root: Path, notes: Notes) -> list[ListedClip]:
    """The clips whose videos are there. A public list cannot be mended, so faults are left out."""
    clips: dict[str, ListedClip] = {}
    missing: dict[str, None] = {}
    unclear: dict[str, str] = {}
    present = set[str]()
    spellings, key_of = dict[str, str](), functools.cache(label_key)
    for written, video, label, split, span, group in segments:
        if video is None:
            missing[written] = None
            continue
        present.add(video.name)
        if (spelt := spellings.setdefault(key_of(label), label)) != label:
            notes.case("label", "joined with another spelling", label)
        clip = ListedClip(video.path, f"{video.name}{span or ''}", spelt, group, split, span)
        first = clips.setdefault(clip.name, clip)
        if span and span.end is not None and span.end <= span.start:
            unclear[clip.name] = "its end is not after its start"
        elif first.label != spelt:
            unclear[clip.name] = "listed with two labels"
        elif {first.split, split} == {"train", "val"}:
            notes.listed_for_both(clip.name)
            clips[clip.name] = clip if split == "val" else first
    if missing and not clips:
        raise BadInputError(
            f"none of the listed videos ({some_of([*missing])}) is below {root}. "
            "Pass the folder that holds both the lists and the videos as --data, or name the "
            "videos' folder: --data-option videos=FOLDER."
        )
    if missing:
        notes.problem(
            f"Left out {counted(len(missing), 'listed video')} of {len(missing) + len(present):,} "
            f"that the folder does not have: {some_of([*missing])}"
        )
    for name, why in unclear.items():
        notes.leave_out(name, why)
    return [clip for name, clip in clips.items() if name not in unclear]


def note_lists(files: Iterable[DataFile], notes: Notes) -> None:
    """Say which lists were read."""
    notes.reading.append(f"Read {some_of([file.name for file in files])}.")
