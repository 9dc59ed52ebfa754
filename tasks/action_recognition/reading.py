"""From a folder or CSV list to checked clips, split into training and validation."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sweeper.core.errors import BadInputError
from sweeper.core.text import counted, some_of
from sweeper.data.frames import FrameFolder, open_frame_folder
from sweeper.data.index import DataIndex, Item, OnProgress, natural_key
from sweeper.data.source import Source, UnreadableError
from sweeper.data.split import choose_val_groups
from sweeper.data.table import NoHeaderError
from sweeper.data.video import VideoFile
from sweeper.data.video_index import open_video

from .csv_list import list_tables, read_clip_table, split_in_name
from .folders import list_folders
from .groups import find_groups
from .listing import ListedClip, Listing, Span

MAX_UNREADABLE_SHARE = 0.1
_READER_THREADS = 8  # most of the wait is for the disk


@dataclass(frozen=True)
class Clip(Item):
    source: Source


def read_clips(path: Path, seed: int, on_progress: OnProgress) -> DataIndex[Clip]:
    listing = _list(path)
    if not listing.clips:
        raise BadInputError(f"{path} lists no videos.")
    # Sorted, so that the order of rows changes nothing.
    listing.clips.sort(key=lambda clip: natural_key(clip.name))
    _settle_test_split(listing)
    clips = _open_all(listing, on_progress)
    readable = [listed for listed in listing.clips if listed.name in clips]
    labels = {listed.label for listed in readable}
    if len(labels) < 2:
        raise BadInputError(f"{path} has only the class {labels.pop()!r}. At least two are needed.")
    groups, group_origin = find_groups(readable)
    if any(listed.split == "val" for listed in readable):
        in_val = [listed.split == "val" for listed in readable]
        listing.reading.append("The split is the data set's own.")
    else:
        chosen = choose_val_groups([listed.label for listed in readable], groups, seed)
        in_val = [group in chosen for group in groups]
        listing.reading.append(
            f"The split was made with seed {seed}, class by class, keeping each of "
            f"{counted(len(set(groups)), 'group')} on one side. Groups come from {group_origin}."
        )
    train: list[Clip] = []
    val: list[Clip] = []
    for listed, is_val in zip(readable, in_val, strict=True):
        (val if is_val else train).append(clips[listed.name])
    if not train:
        raise BadInputError(f"{path} has validation videos but none for training.")
    if not val:
        raise BadInputError(
            f"{path} cannot be split: no class has videos from two groups "
            f"(groups come from {group_origin}). Add videos, or give a split."
        )
    listing.reading.append(_describe_sizes([*train, *val]))
    listing.problems += _split_problems(train, val, groups, in_val)
    return DataIndex(listing.layout, train, val, listing.reading, listing.problems)


def _list(path: Path) -> Listing:
    if path.is_file():
        return list_tables([read_clip_table(path)])
    tables, others = [], []
    for file in sorted(path.glob("[!.]*.[cCtT][sS][vV]")):
        try:
            tables.append(read_clip_table(file))
        except NoHeaderError:
            others.append(file.name)
    splits = [split_in_name(table.path) for table in tables]
    if len(tables) > 1 and (None in splits or len(set(splits)) < len(splits)):
        names = some_of([table.path.name for table in tables])
        raise BadInputError(f"{path} holds several lists ({names}). Pass one of them as --data.")
    unread = f"{some_of(others)} was not used: it has no header naming `path` and `label`."
    try:
        listing = list_tables(tables) if tables else list_folders(path)
    except BadInputError as error:
        raise BadInputError(f"{error} {unread}") if others else error from None
    if others:
        listing.problems.append(unread)
    return listing


def _settle_test_split(listing: Listing) -> None:
    tests = [clip for clip in listing.clips if clip.split == "test"]
    if not tests:
        return
    listing.clips = [clip for clip in listing.clips if clip.split != "test"]
    if any(clip.split == "val" for clip in listing.clips):
        listing.reading.append(f"The test split ({counted(len(tests), 'video')}) is left out.")
    else:
        listing.reading.append("There is no val split, so the test split is used for validation.")
        listing.clips += [replace(clip, split="val") for clip in tests]


def _open_all(listing: Listing, on_progress: OnProgress) -> dict[str, Clip]:
    """The clips that can be read, by name. The others become problems."""
    by_path: dict[Path, list[ListedClip]] = defaultdict(list)
    for listed in listing.clips:
        by_path[listed.path].append(listed)
    clips: dict[str, Clip] = {}
    skipped = []
    pool = ThreadPoolExecutor(_READER_THREADS)
    try:
        for done, results in enumerate(pool.map(_open, by_path.values()), start=1):
            for name, result in results.items():
                if isinstance(result, Clip):
                    clips[name] = result
                else:
                    skipped.append(f"{name}: {result}")
            on_progress(done, len(by_path))
    finally:
        pool.shutdown(cancel_futures=True)
    if not clips or len(skipped) > max(1, MAX_UNREADABLE_SHARE * len(listing.clips)):
        raise BadInputError(
            f"{len(skipped)} of {counted(len(listing.clips), 'video')} cannot be read, and at most "
            f"{MAX_UNREADABLE_SHARE:.0%} are skipped. Mend or remove them: {some_of(skipped)}."
        )
    listing.problems += [f"Skipped {reason}" for reason in skipped]
    return clips


def _open(same_source: list[ListedClip]) -> dict[str, Clip | UnreadableError]:
    path = same_source[0].path
    source: VideoFile | FrameFolder
    try:
        source, times_s = (open_frame_folder(path), None) if path.is_dir() else open_video(path)
    except OSError as error:
        return {it.name: UnreadableError(str(error.strerror).lower()) for it in same_source}
    except UnreadableError as error:
        return {it.name: error for it in same_source}
    results: dict[str, Clip | UnreadableError] = {}
    for listed in same_source:
        try:
            first, end = _frame_range(listed.span, source.frames, times_s)
        except UnreadableError as error:
            results[listed.name] = error
        else:
            part = source.part(first, end)
            results[listed.name] = Clip(listed.name, listed.label, part.checksum, part)
    return results


def _frame_range(
    span: Span | None, frames: int, times_s: NDArray[np.float64] | None
) -> tuple[int, int]:
    if span is None:
        return 0, frames
    if not span.in_seconds:
        length, slack, unit = float(frames), 5.0, " frames"
        first, end = int(span.start), frames if span.end is None else int(span.end)
    elif times_s is None:
        raise UnreadableError("a folder of frames has no clock; give `start_frame` and `end_frame`")
    else:
        length, slack, unit = float(times_s[-1]), 1.0, " seconds"
        edges = [span.start, np.inf if span.end is None else span.end]
        first, end = (int(at) for at in np.searchsorted(times_s, np.array(edges) - 1e-4))
    # Rounded ends overshoot a little. Much more means a wrong unit or a cut-off file.
    if first >= frames or (span.end or 0) > length + slack:
        raise UnreadableError(f"the video has only {length:g}{unit}")
    if first >= end:
        raise UnreadableError("no frame falls in this span")
    return first, min(end, frames)


def _describe_sizes(clips: Sequence[Clip]) -> str:
    lengths = [clip.source.frames for clip in clips]
    sizes = [clip.source.size for clip in clips]
    width, height = statistics.mode(sizes)
    return (
        f"Videos have {min(lengths)} to {max(lengths)} frames (median "
        f"{statistics.median(lengths):.0f}), {'all' if len(set(sizes)) == 1 else 'most'} "
        f"at {width}×{height}."
    )


def _split_problems(
    train: Sequence[Clip], val: Sequence[Clip], groups: Sequence[str], in_val: Sequence[bool]
) -> list[str]:
    train_labels, val_labels = ({clip.label for clip in side} for side in (train, val))
    sides = set(zip(groups, in_val, strict=True))
    train_checksums = {clip.checksum for clip in train}
    findings = {
        "Classes with no training video, which cannot be learnt": val_labels - train_labels,
        "Classes with no validation video, which the score ignores": train_labels - val_labels,
        "Groups on both sides of the split, which flatters the score": {
            group for group, side in sides if (group, not side) in sides
        },
        "Validation videos that are copies of training videos": {
            clip.name for clip in val if clip.checksum in train_checksums
        },
    }
    return [f"{what}: {some_of(sorted(names))}" for what, names in findings.items() if names]
