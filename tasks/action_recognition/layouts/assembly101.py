"""Assembly101's fine-grained actions: segments of long recordings, each filmed by 12 cameras."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.lists import LIST_COLUMNS, split_in
from sweeper.data.layouts.names import GivenSplit
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import first_headings, first_text, read_table, with_named_columns
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.frame_series import frame_files
from sweeper.data.media.source import UnreadableError

from ..clip_tables import RECORDING_PREFIX
from ..list_videos import (
    Segment,
    downloaded_clips,
    note_lists,
    one_a_split,
    with_headings,
)
from ..listing import Listing
from ..span_columns import frame_in
from ..spans import Span
from ..video_finder import VideoFinder

_FPS = 30  # of the frame numbers; the videos have 60
_COLUMNS = {
    "path": ("video",),
    "label": ("action_cls", "label"),
    "start_frame": ("start_frame",),
    "end_frame": ("end_frame",),
}
_OTHER_FILES = ("actions", "head_actions", "tail_actions", "recording_names", "error_downloading")
_OTHER_FOLDERS = ("coarse", "poses", "_features", "skill_labels", "mistake")
_WHOLE_RECORDING_FRAMES = 1000


def _find(folder: DataFolder) -> list[DataFile] | None:
    lists = with_headings(folder, "video", "start_frame", "end_frame")
    if not _labelled(lists):
        return None
    lists = [it for it in lists if first_headings(it.path) & {"action_cls", "is_rgb"}]
    others = folder.with_suffix(".csv", ".txt", ".json", ".pkl", ".npy")
    return lists + [file for file in others if _is_for_other_task(file)]


def _labelled(files: Sequence[DataFile]) -> list[DataFile]:
    """The set's lists, or parts of them that someone has saved."""
    return [
        file
        for file in files
        if file.suffix == ".csv"
        and {"video", "action_cls"} <= (headings := first_headings(file.path))
        and (headings & {"verb_cls", "is_rgb"} or RECORDING_PREFIX in first_text(file.path))
    ]


def _is_for_other_task(file: DataFile) -> bool:
    return file.stem in _OTHER_FILES or any(word in file.name.lower() for word in _OTHER_FOLDERS)


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    lists = one_a_split(_labelled(files))
    note_lists(lists.values(), notes)
    segments = list(_segments(folder, lists))
    if "folder_fps" not in folder.options:
        _refuse_faster_frames(segments)
    if "label" not in folder.options.mapping("columns"):
        notes.reading.append(
            "The classes are the actions. For verbs or nouns: "
            "--data-option columns=label:verb_cls or label:noun_cls."
        )
    if "list_fps" not in folder.options:
        notes.reading.append(
            f"Frame numbers count {_FPS} a second, so frame 30 is frame 60 of a video at 60."
        )
    clips = downloaded_clips(segments, folder.root, notes)
    return Listing("Assembly101", clips, "the recording, or the list's `group` column")


def _segments(folder: DataFolder, lists: dict[GivenSplit | None, DataFile]) -> Iterator[Segment]:
    named = functools.cache(VideoFinder(folder).named)
    columns = with_named_columns({**LIST_COLUMNS, **_COLUMNS}, folder.options)
    for own, file in lists.items():
        for row in read_table(file.path, columns, _COLUMNS).rows:
            split = split_in(row) if "split" in row.cells else own
            written = row.cells["path"]
            # Lists of other videos in this form may count the frames of slower ones.
            fps = _FPS if RECORDING_PREFIX in written else None
            start, end = frame_in(row, "start_frame"), frame_in(row, "end_frame")
            span = Span(start, end, False, fps=fps, most_fps=_FPS)
            recording = row.cells.get("group") or written.rpartition("/")[0] or None
            yield Segment(
                written, named(written, split), row.cells["label"], split, span, recording
            )


def _refuse_faster_frames(segments: Sequence[Segment]) -> None:
    """A folder has no clock, but one with every frame is twice as long as its actions."""
    ends: dict[Path, float] = {}
    for segment in segments:
        if (video := segment.video) and video.is_frames and segment.span:
            ends[video.path] = max(ends.get(video.path, 0), segment.span.end or 0)
    if ends and all(_count_frames(it) > 1.9 * ends[it] > _WHOLE_RECORDING_FRAMES for it in ends):
        raise BadInputError(
            f"the lists count {_FPS} frames a second, and end halfway through each folder of "
            "frames. Give the folders' rate: --data-option folder_fps=60, or 30."
        )


def _count_frames(path: Path) -> int:
    try:
        return len(frame_files(path)[1])
    except UnreadableError:
        return 0


LAYOUT = Layout(
    "assembly101",
    "Assembly101",
    "CSV files with the columns `video`, `start_frame`, `end_frame`, `action_cls` and `verb_cls`",
    _find,
    _read,
)
