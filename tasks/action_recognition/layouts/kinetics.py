"""Kinetics 400, 600 and 700: lists of YouTube ids, each with the seconds that show the action."""

from collections.abc import Iterator, Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.lists import LIST_COLUMNS
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import first_headings, read_table
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.video import VIDEO_SUFFIXES

from ..list_videos import (
    Segment,
    downloaded_clips,
    note_lists,
    one_a_split,
    with_headings,
)
from ..listing import ListedClip, Listing
from ..span_columns import seconds_in
from ..spans import Span
from ..video_finder import VideoFinder

_REQUIRED = ("youtube_id", "time_start", "time_end")
_COLUMNS = {name: (name,) for name in (*_REQUIRED, "label", "split")}
_PATH_HEADINGS = (*LIST_COLUMNS["path"], "video", "video_path")


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = with_headings(folder, *_REQUIRED)
    if "path" in folder.options.mapping("columns"):
        return None
    files = [file for file in files if first_headings(file.path).isdisjoint(_PATH_HEADINGS)]
    return files if _labelled(files) else None


def _labelled(files: Sequence[DataFile]) -> list[DataFile]:
    return [file for file in files if "label" in first_headings(file.path)]


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    lists, finder = one_a_split(_labelled(files)), VideoFinder(folder)
    note_lists(lists.values(), notes)
    segments = (it for split, file in lists.items() for it in _segments(file, split, finder))
    clips = downloaded_clips(segments, folder.root, notes)
    _check_unlisted(folder, clips, notes)
    if any(clip.span for clip in clips):
        notes.reading.append("A video that is longer than its listed seconds is cut to them.")
    return Listing("Kinetics", clips)


def _check_unlisted(folder: DataFolder, clips: Sequence[ListedClip], notes: Notes) -> None:
    """Refuses to pass over a whole split, as where only one list was downloaded."""
    stems, splits = {clip.path.stem for clip in clips}, {clip.split for clip in clips}
    for file in () if folder.named or "videos" in folder.options else folder.tree.files:
        if file.suffix not in VIDEO_SUFFIXES or file.stem in stems or file.split == "test":
            continue
        if file.split and file.split not in splits:
            raise BadInputError(
                f"no list names the {file.split} videos, such as {file.name}. Add their list, or "
                "take the classes from the folders: --data-option layout=folders."
            )
        notes.case("video", "in no list, so left out", file.name)


def _segments(file: DataFile, split: GivenSplit | None, finder: VideoFinder) -> Iterator[Segment]:
    for row in read_table(file.path, _COLUMNS, _REQUIRED).rows:
        if "label" not in row.cells:
            continue  # the test split's are withheld
        name, own = row.cells["youtube_id"], split or SPLIT_NAMES.get(row.cells.get("split", ""))
        start, end = (seconds_in(row, row.cells[column]) for column in _REQUIRED[1:])
        cut, span = f"{name}_{start:06.0f}_{end:06.0f}", None
        video = finder.named(cut, own) or finder.named(f"{name}_{start:.0f}_{end:.0f}", own)
        if video is None:  # downloaders give this name to whole videos and to cut ones
            video, span = finder.named(name, own), Span(start, end, True, may_be_cut=True)
        yield Segment(cut, video, row.cells["label"], own, span)


LAYOUT = Layout(
    "kinetics",
    "Kinetics",
    "CSV files with the columns `label`, `youtube_id`, `time_start` and `time_end`",
    _find,
    _read,
)
