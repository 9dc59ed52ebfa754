"""The CSV layout: a row for each clip, which may be a span of a longer video."""

import os
from collections.abc import Sequence
from dataclasses import replace

from sweeper.data.layouts.lists import check_unlisted_splits, without_rivals
from sweeper.data.layouts.names import GivenSplit, split_named, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ..clip_tables import list_clips, usable_lists
from ..list_videos import possible_lists
from ..listing import ListedClip, Listing
from ..videos import videos_in


def _find(folder: DataFolder) -> list[DataFile] | None:
    if folder.named:
        return [folder.named]
    # Kaggle's sample submission has made-up labels for its test set.
    files = [it for it in folder.with_suffix(".csv", ".tsv") if "submission" not in it.name.lower()]
    found = usable_lists(folder, [file for file in files if "/" not in file.name])
    found = found or usable_lists(folder, [*filter(_is_among_lists, possible_lists(files))])
    if not found:
        wrapper = os.path.commonpath([it.name for it in folder.tree.files] or [""])
        found = usable_lists(folder, [it for it in files if it.name.rpartition("/")[0] == wrapper])
    return without_rivals(folder, found)


def _is_among_lists(file: DataFile) -> bool:
    """Whether a file is in a folder such as `annotations`, or is named for a split."""
    words = words_of(file.name.rpartition("/")[0])
    return bool(split_named(file.stem)) or not {"annotations", "labels", "lists"}.isdisjoint(words)


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    clips = list_clips(folder, files, notes)
    if len(files) == 1 and not (folder.named or folder.request.is_literal):
        clips = _with_other_splits(folder, clips, split_named(files[0].stem))
    check_unlisted_splits(folder, clips, notes)
    return Listing("CSV list", clips)


def _with_other_splits(
    folder: DataFolder, clips: list[ListedClip], split: GivenSplit | None
) -> list[ListedClip]:
    """Beside the list of one split, the others may be in class folders."""
    if split is None or any(clip.split or clip.span for clip in clips):
        return clips
    listed, labels = {clip.path for clip in clips}, {clip.label for clip in clips}
    others = [
        ListedClip(video.path, video.name, video.folders[-1], split=video.split)
        for video in videos_in(folder).chosen
        if video.folders and video.split not in (None, split) and video.path not in listed
    ]
    if labels.isdisjoint(clip.label for clip in others):
        return clips
    return [replace(clip, split=split) for clip in clips] + others


LAYOUT = Layout(
    "csv", "CSV list", "a CSV file with the columns `path` and `label`", _find, _read, rank=5
)
