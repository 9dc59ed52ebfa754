"""EPIC-KITCHENS 55 and 100: segments of long recordings, each with a verb and a noun."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow, first_headings, read_table
from sweeper.data.layouts.tree import DataFile

from ..list_videos import (
    Segment,
    downloaded_clips,
    note_lists,
    one_a_split,
    with_headings,
)
from ..listing import Listing
from ..span_columns import frame_in, seconds_in
from ..spans import Span
from ..video_finder import VideoFinder
from ..videos import Video

_SPAN_HEADINGS = ("start_timestamp", "stop_timestamp", "start_frame", "stop_frame")
_HEADINGS = ("video_id", *_SPAN_HEADINGS, "verb", "verb_class", "noun", "noun_class")
_LABELS = {"verb": ("verb",), "noun": ("noun",), "action": ("verb", "noun")}
_OTHER_LISTS = ("_uda_", "_retrieval_", "_invalid_")


def _find(folder: DataFolder) -> list[DataFile] | None:
    if not _labelled(folder):
        return None
    files = folder.with_suffix(".csv", ".pkl")
    own = [file for file in files if file.stem.startswith(("EPIC_", "Extension_Participants"))]
    return own + with_headings(folder, "video_id", "participant_id", *_SPAN_HEADINGS)


def _labelled(folder: DataFolder) -> list[DataFile]:
    """The lists for action recognition. Those of EPIC-KITCHENS-100 include the 55's videos."""
    files = with_headings(folder, *_HEADINGS)
    files = [it for it in files if not any(word in it.stem for word in _OTHER_LISTS)] or files
    return [file for file in files if "narration_id" in first_headings(file.path)] or files


def _read(folder: DataFolder, _: Sequence[DataFile], notes: Notes) -> Listing:
    lists, kinds = one_a_split(_labelled(folder)), _label_kinds(folder, notes)
    note_lists(lists.values(), notes)
    columns = {name: (name,) for name in _HEADINGS}
    rows = [
        (split, row)
        for split, file in lists.items()
        for row in read_table(file.path, columns, _HEADINGS).rows
    ]
    names = {kind: _class_names(folder, kind, [row for _, row in rows]) for kind in kinds}
    named, segments = functools.cache(VideoFinder(folder).named), []
    for split, row in rows:
        video = named(row.cells["video_id"], split)
        label = " ".join(names[kind][row.cells[f"{kind}_class"]] for kind in kinds)
        span = _span(row, video, folder)
        segments.append(Segment(row.cells["video_id"], video, label, split, span))
    notes.reading.append("Videos are cut by the timestamps, and frame folders by frame numbers.")
    return Listing("EPIC-KITCHENS", downloaded_clips(segments, folder.root, notes))


def _label_kinds(folder: DataFolder, notes: Notes) -> tuple[str, ...]:
    named = folder.options.mapping("columns")
    if named.keys() - {"label"}:
        raise BadInputError(
            "of EPIC-KITCHENS' columns only `label` can be chosen. "
            "To name others, add --data-option layout=csv."
        )
    if not named:
        notes.reading.append(
            "The classes are the verbs. For nouns, or both: "
            "--data-option columns=label:noun or label:action."
        )
    if (wanted := named.get("label", "verb").removesuffix("_class")) not in _LABELS:
        raise unknown_name("label column", wanted, _LABELS)
    return _LABELS[wanted]


def _class_names(folder: DataFolder, kind: str, rows: Sequence[CsvRow]) -> dict[str, str]:
    """A class joins many words. Its name is the set's own, or else its most frequent word."""
    words = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        words[row.cells[f"{kind}_class"]][row.cells[kind]] += 1
    names = {number: min(it, key=lambda word: (-it[word], word)) for number, it in words.items()}
    is_100 = "narration_id" in first_headings(_labelled(folder)[0].path)
    legend = f"EPIC_{'100_' if is_100 else ''}{kind}_classes"
    columns = {"id": ("id", f"{kind}_id"), "key": ("key", "class_key")}
    for file in (it for it in folder.with_suffix(".csv") if it.stem == legend):
        table = read_table(file.path, columns, columns)
        names |= {row.cells["id"]: row.cells["key"] for row in table.rows}
    uses = Counter(names.values())
    return {number: it if uses[it] == 1 else f"{it} ({number})" for number, it in names.items()}


def _span(row: CsvRow, video: Video | None, folder: DataFolder) -> Span:
    """Frame numbers count the set's own frame folders, from 1, and not the video's frames."""
    has_clock = (video and not video.is_frames) or "folder_fps" in folder.options
    if has_clock and folder.options.text("spans") != "frames":
        start, end = (seconds_in(row, row.cells[column]) for column in _SPAN_HEADINGS[:2])
        return Span(start, end, True)
    return Span(max(0, frame_in(row, "start_frame") - 1), frame_in(row, "stop_frame"), False)


LAYOUT = Layout(
    "epic-kitchens",
    "EPIC-KITCHENS",
    "EPIC_100_train.csv or EPIC_train_action_labels.csv, with their columns",
    _find,
    _read,
)
