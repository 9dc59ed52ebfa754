"""Turning lists into clips: what their numbers mean, and what to do with unlisted videos."""

import functools
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.names import GivenSplit, storable
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.frame_series import frame_files
from sweeper.data.media.source import UnreadableError
from sweeper.data.media.video_index import open_video

from ..class_names import class_names
from ..listing import ListedClip
from ..spans import Span
from ..video_finder import VideoFinder, homes_of
from ..videos import Video, videos_in, without_suffix
from .lines import Line, read_lines

_SAMPLED = 20  # lines whose numbers are compared with their videos' lengths
_PRECEDENCE = (None, "test", "train", "val")  # what is validated on must not be trained on


class _Row(NamedTuple):
    line: Line
    video: Video
    split: GivenSplit | None
    label: int | str | None = None
    span: Span | None = None


def read_lists(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedClip]:
    """The clips of at most one list a split."""
    finder, rows = VideoFinder(folder, with_copies=False), list[_Row]()
    files = sorted(files, key=lambda file: _PRECEDENCE.index(file.split))
    lines = [read_lines(file) for file in files]
    homes = homes_of(line.path for own in lines for line in own)
    for file, own in zip(files, lines, strict=True):
        found = []
        for line in own:
            if video := finder.named(line.path, file.split, homes):
                found.append(_Row(line, video, file.split))
            elif file.split != "test" or files[-1].split != "val":
                notes.case("line", f"of {file.name} left out (no such video)", line.path)
        if not found:
            raise BadInputError(f"{file.path} names none of the videos in {folder.root}.")
        rows += _with_labels(found, file, folder, notes)
    notes.reading.append(f"Read {some_of([file.name for file in files])}.")
    clips = _once_each(_named(rows, folder, notes), notes)
    if folder.named:
        return clips
    splits = {clip.split for clip in clips}
    return clips + unlisted_clips(folder, {row.video.name for row in rows}, splits, notes)


def unlisted_clips(
    folder: DataFolder, listed: Collection[str], splits: Collection[GivenSplit | None], notes: Notes
) -> list[ListedClip]:
    """The videos in the class folders of a split that has no list. Others are left out."""
    videos, clips = videos_in(folder), []
    videos.note_copies(notes)
    for video in videos.chosen:
        if video.name in listed:
            continue
        split = video.split or "train"
        if video.folders and split not in splits and None not in splits:
            clips.append(ListedClip(video.path, video.name, video.folders[-1], split=split))
        elif split != "test":
            notes.leave_out(video.name, "in no list")
    return clips


def _with_labels(rows: list[_Row], file: DataFile, folder: DataFolder, notes: Notes) -> list[_Row]:
    @functools.cache
    def length(video: Video) -> int | None:
        with suppress(UnreadableError, OSError):
            if video.is_frames:
                return len(frame_files(video.path, folder.options.text("frames"))[1])
            return open_video(video.path, folder.request.kept)[0].frames
        return None

    at = _first_label(rows, length)
    is_inclusive = at == 2 and _has_ends(rows, length)
    if at == 2:
        meaning = (
            "its first and last frame, from 1" if is_inclusive else "its offset and its length"
        )
        notes.reading.append(f"In {file.name}, a clip's numbers are {meaning}, and its class.")
    labelled = []
    for row in rows:
        numbers, span = row.line.numbers, None
        if row.line.has_more_columns or len(numbers) < at:
            raise row.line.error("its values are unlike the other lines'. Use a CSV with a header.")
        if len(set(numbers[at:])) > 1:
            raise row.line.error(
                f"{row.line.path} has several classes ({', '.join(map(str, numbers[at:]))}), and "
                "this task gives a clip one. If they are not classes, use a CSV with a header."
            )
        if at == 2:
            start = max(0, numbers[0] - 1) if is_inclusive else numbers[0]
            span = Span(start, numbers[1] if is_inclusive else start + numbers[1], False)
            if start < 0:
                raise row.line.error(f"the offset {start} is negative.")
        elif at and row.video.is_frames and 0 < numbers[0] < (length(row.video) or 0):
            span = Span(0, numbers[0], False)
        label = numbers[at] if len(numbers) > at and numbers[at] >= 0 else row.line.label
        labelled.append(row._replace(label=label, span=span))
    if file.split == "test" and len(rows) > 1 and len({row.label for row in labelled}) == 1:
        return [row._replace(label=None) for row in labelled]  # a stand-in for withheld labels
    return labelled


def _first_label(rows: list[_Row], length: Callable[[Video], int | None]) -> int:
    """How many numbers come before the class: none, a length, or an offset and a length."""
    widths = {len(row.line.numbers) for row in rows}
    path = rows[0].line.path
    is_for_frames = rows[0].video.is_frames or without_suffix(path) == path
    if min(widths) == 0 or (widths == {1} and not rows[0].video.is_frames):
        return 0
    sample = [(row.line.numbers, length(row.video)) for row in rows[:_SAMPLED]]
    slack = 0 if widths == {1} else 1
    if all(frames is None or abs(numbers[0] - frames) <= slack for numbers, frames in sample):
        return 1
    if not is_for_frames or widths == {1}:
        return 0
    return 2 if widths == {3} else 1


def _has_ends(rows: list[_Row], length: Callable[[Video], int | None]) -> bool:
    """Whether the second number is a last frame: as a length, it would overrun the video."""
    spans = [(row.line.numbers[0], row.line.numbers[1], row.video) for row in rows]
    return (
        all(first <= second for first, second, _ in spans)
        and any(second <= (length(video) or 0) < first + second for first, second, video in spans)
        and all(first >= 1 for first, _, _ in spans)
    )


def _named(rows: list[_Row], folder: DataFolder, notes: Notes) -> list[tuple[Line, ListedClip]]:
    """Clips with their classes' names. A line without a class has that of its folder."""

    def home(row: _Row) -> str | None:
        if row.video.folders[-1:] and row.video.folders[-1] in classes:
            return row.video.folders[-1]
        written = storable(row.line.path).split("/")[-2:-1]
        return written[0] if written and written[0] in classes else None

    # A folder that holds all of a list's videos is not a class.
    homes: dict[tuple[GivenSplit | None, bool], set[str]] = {}
    for row in rows:
        homes.setdefault((row.split, True), set()).update(row.video.folders[-1:])
        if not row.video.folders:
            homes.setdefault((row.split, False), set()).update(row.line.path.split("/")[-2:-1])
    classes = {storable(name) for names in homes.values() if len(names) > 1 for name in names}
    seen = {(row.label, home(row)) for row in rows if isinstance(row.label, int)}
    names = class_names(folder, seen, notes)
    by_home = {name: names[number] for number, name in seen if name}
    clips = []
    for row in rows:
        label = names[row.label] if isinstance(row.label, int) else row.label
        if label := label or by_home.get(home(row) or "", home(row)):
            name = f"{row.video.name}{row.span or ''}"
            clip = ListedClip(row.video.path, name, storable(label), split=row.split, span=row.span)
            clips.append((row.line, clip))
        elif row.split != "test":
            notes.leave_out(row.video.name, "listed without a class")
    if not clips:
        raise rows[0].line.error("there is no class, and the videos are not in class folders.")
    return clips


def _once_each(clips: list[tuple[Line, ListedClip]], notes: Notes) -> list[ListedClip]:
    has_val = any(clip.split == "val" for _, clip in clips)
    seen: dict[str, tuple[Line, ListedClip]] = {}
    for line, clip in clips:
        first_line, first = seen.setdefault(clip.name, (line, clip))
        if first is clip:
            continue
        if first.label != clip.label:
            raise line.error(
                f"{clip.name} is also listed, with another class, at {first_line.where}. Keep one."
            )
        splits = {first.split, clip.split}
        is_both = splits == {"train", "val" if has_val else "test"}
        if is_both:
            notes.listed_for_both(clip.name)
        elif len(splits) == 1:
            notes.case("repeated line", "counted once", clip.name)
        seen[clip.name] = (
            line,
            replace(clip, split="test" if is_both and not has_val else clip.split),
        )
    return [clip for _, clip in seen.values()]
