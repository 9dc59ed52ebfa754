"""Reading CSV lists of clips, under the headings that people give them."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.lists import (
    LIST_COLUMNS,
    ListedItem,
    clearest_column,
    list_rows,
    with_flagged_splits,
    with_folder_splits,
)
from sweeper.data.layouts.names import GivenSplit, split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.table import CsvRow, NoHeaderError, Table, read_table, with_named_columns
from sweeper.data.layouts.tree import DataFile

from .class_names import class_names
from .listing import ListedClip
from .span_columns import SPAN_COLUMNS, span_of
from .video_finder import VideoFinder

_COLUMNS = {
    **LIST_COLUMNS,
    "path": (
        *LIST_COLUMNS["path"],
        *("video", "video_path", "video_file", "video_name", "clip", "clip_path"),
    ),
    "label": (*LIST_COLUMNS["label"], "action", "activity"),
    "group": (*LIST_COLUMNS["group"], "actor"),
    **SPAN_COLUMNS,
}
_ARID_CLASS = "classid"
_KINDS = ("label", "class", "category", "action", "activity", "gesture")
# Headings that count only where a list has none of the usual ones, the likelier first.
_RARER = {
    "path": (
        *("video_filename", "vid_path", "frame_dir", "clip_name", "vid_name"),
        *("video_id", "clip_id", "youtube_id", "name", "id"),
    ),
    "label": (
        *(f"{kind}_{word}" for word in ("name", "cls", "label", "class") for kind in _KINDS),
        *("labels", "gesture", "tag", "target"),
        *(f"{kind}_{word}" for word in ("id", "idx", "index") for kind in _KINDS),
        _ARID_CLASS,
    ),
}
_SAMPLE_ROWS = 50
RECORDING_PREFIX = "nusar-"  # of Assembly101's


def usable_lists(folder: DataFolder, files: Sequence[DataFile]) -> list[DataFile]:
    """Those of `files` that list labelled videos."""
    return [file for file in files if _is_list(folder, file)]


def list_clips(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedClip]:
    """The clips in the rows of these lists."""
    tables = [_read_table(folder, file) for file in files]
    origins = {table.path: file for table, file in zip(tables, files, strict=True)}
    are_ids = {table.path: not _gives_paths(table) for table in tables}
    finder, is_literal = VideoFinder(folder), folder.request.is_literal

    def complete(listed: ListedItem, table: Table, row: CsvRow) -> ListedClip:
        origin, span = origins[table.path], span_of(row, table.delimiter != ",")
        if span and is_literal:
            span = replace(span, times=None)
        listed = replace(listed, split=listed.split or origin.split)
        if are_ids[table.path] and (video := finder.named(listed.name, listed.split)):
            listed = replace(listed, path=video.path, name=video.name)
        elif home := origin.name.rpartition("/")[0]:
            listed = replace(listed, name=posixpath.normpath(posixpath.join(home, listed.name)))
        return replace(ListedClip(**vars(listed)), name=f"{listed.name}{span or ''}", span=span)

    clips = with_flagged_splits(with_folder_splits(folder, list_rows(tables, complete, notes)))
    if all(table.headings["label"] == _ARID_CLASS for table in tables):
        clips = _with_class_names(folder, clips, notes)
    unlabelled = (it for it in folder.with_suffix(".csv") if _split_of(it) == "test")
    notes.use(*(file for file in unlabelled if file not in files and not _is_list(folder, file)))
    if any(clip.span for clip in clips):
        notes.reading.append("Spans count from 0; the start is included and the end is not.")
    if "spans" not in folder.options and any(clip.span and clip.span.times for clip in clips):
        notes.reading.append(
            "Spans have frame numbers and times. The times are used where the numbers count at "
            "another rate than the video's."
        )
    if "list_fps" not in folder.options and any(map(_may_count_half, clips)):
        notes.problem(
            "These are Assembly101's videos, whose own lists count 30 frames a second, and not 60. "
            "If the frame numbers come from there, pass --data-option list_fps=30."
        )
    return clips


def _with_class_names(
    folder: DataFolder, clips: list[ListedClip], notes: Notes
) -> list[ListedClip]:
    if not all(clip.label.isdecimal() for clip in clips):
        return clips
    homes = ((int(clip.label), clip.path.parent.name) for clip in clips)
    names = class_names(folder, {(at, None if split_named(it) else it) for at, it in homes}, notes)
    return [replace(clip, label=names[int(clip.label)]) for clip in clips]


def _may_count_half(clip: ListedClip) -> bool:
    is_in_frames = clip.span is not None and not clip.span.in_seconds and not clip.span.times
    return is_in_frames and RECORDING_PREFIX in clip.name and clip.path.suffix == ".mp4"


def _is_list(folder: DataFolder, file: DataFile) -> bool:
    try:
        table = _read_table(folder, file)
    except NoHeaderError:
        return False
    if table.headings["path"] not in _RARER["path"] and "/" not in file.name:
        return True
    # A table of `id,label` may only name the classes.
    if not _split_of(file) and len({row.cells["label"] for row in table.rows}) == len(table.rows):
        return False
    if _gives_paths(table):
        return True
    finder = VideoFinder(folder)
    return any(finder.named(row.cells["path"], None) for row in table.rows)


def _split_of(file: DataFile) -> GivenSplit | None:
    return split_named(file.stem) or file.split


def _gives_paths(table: Table) -> bool:
    """Whether rows lead from the list to the videos. Many lists leave out folders and suffixes."""
    sample = table.rows[:: 1 + len(table.rows) // _SAMPLE_ROWS]
    written = (row.cells["path"].replace("\\", "/") for row in sample)
    return any(os.access(table.path.parent / path, os.F_OK) for path in written)


def _read_table(folder: DataFolder, file: DataFile) -> Table:
    """Refuses a list that gives only the start, or only the end, of its clips."""
    columns, named = with_named_columns(_COLUMNS, folder.options), folder.options.mapping("columns")
    rarer = {name: headings for name, headings in _RARER.items() if name not in named}
    is_test = _split_of(file) == "test"
    if folder.request.is_literal:
        table = read_table(file.path, columns, ("path", "label"))
    else:
        table = read_table(
            file.path, columns, ("path", "label"), rarer, clearest_column, is_test, finds_split=True
        )
    ends = {column.partition("_")[0] for column in table.columns} & {"start", "end"}
    if len(ends) == 1:
        # Else a column such as `duration` is ignored, and each clip runs on into other actions.
        (lacking,) = {"start", "end"} - ends
        headings = some_of(table.unused_headings, 6)
        unused = f" Not understood: {headings}." if table.unused_headings else ""
        raise BadInputError(
            f"{file.path} gives the {ends.pop()} of each clip but not its {lacking}. "
            f"Add `{lacking}_frame` or `{lacking}_s`.{unused}"
        )
    return table
