"""The folder layout: videos or frame folders in class folders, perhaps under train and val."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption
from sweeper.data.layouts.names import GivenSplit, common_start
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ...classes import note_nested_folders
from ..listing import ListedClip, Listing
from ..videos import Video, Videos, videos_in, videos_named

_FOLDERS: dict[str, GivenSplit | None] = {
    "videos": None,
    "train_videos": "train",
    "val_videos": "val",
}
_FOLDER_HELP = "a folder of class folders, from the data's folder"
FOLDER_OPTIONS = tuple(
    DataOption(name, f"The {name.replace('_', ' ')}: {_FOLDER_HELP}") for name in _FOLDERS
)
_EXPECTED = "<class>/<video>.mp4, <class>/<video>/0001.png"


def _read(folder: DataFolder, _: Sequence[DataFile], notes: Notes) -> Listing:
    named = [name for name in _FOLDERS if name in folder.options]
    if named not in ([], ["videos"], ["train_videos", "val_videos"]):
        raise BadInputError("give `videos`, or else `train_videos` and `val_videos`.")
    clips: list[ListedClip] = []
    for name in named:
        root = folder.root / (folder.options.text(name) or "")
        listed = _in_classes(videos_named(folder, name), root, notes)
        clips += [replace(clip, split=_FOLDERS[name] or clip.split) for clip in listed]
    if not named:
        clips = _in_classes(videos_in(folder), folder.root, notes)
        _note_strays(folder, clips, notes)
    kinds = sorted({"frame folders" if clip.path.is_dir() else "video files" for clip in clips})
    return Listing(f"class folders of {' and '.join(kinds)}", clips)


def _in_classes(videos: Videos, root: Path, notes: Notes) -> list[ListedClip]:
    if not videos.chosen:
        raise BadInputError(
            f"{root} holds no videos. Expected {_EXPECTED} "
            "or a CSV list with the columns `path` and `label`."
        )
    has_splits = any(video.split for video in videos.chosen)
    usable: list[Video] = []
    for video in videos.chosen:
        if video.folders and (video.split or not has_splits):
            usable.append(video)
        else:
            notes.leave_out(video.name, "in no split" if video.folders else "in no class folder")
    if not usable:
        raise BadInputError(
            f"the videos in {root} are not in class folders. Move them to <class>/<video>, "
            "or add a CSV list with the columns `path` and `label`."
        )
    videos.note_copies(notes)
    # Pass over folders that hold everything, such as `UCF-101/`.
    paths = {video.folders for video in usable}
    level = min(common_start(paths), min(map(len, paths)) - 1)
    clips = [ListedClip(it.path, it.name, it.folders[level], split=it.split) for it in usable]
    deeper = (clip for clip, it in zip(clips, usable, strict=True) if len(it.folders) > level + 1)
    note_nested_folders(list(deeper), notes)
    return clips


def _note_strays(folder: DataFolder, clips: list[ListedClip], notes: Notes) -> None:
    homes = {clip.name.rpartition("/")[0] for clip in clips}
    videos = videos_in(folder)
    known = {video.name for video in (*videos.chosen, *videos.copies)}
    for file in folder.tree.files:
        if file.name.rpartition("/")[0] in homes and file.name not in known:
            notes.case("stray file", "ignored", file.name)


def _find(folder: DataFolder) -> list[DataFile] | None:
    return None if folder.named else []


LAYOUT = Layout("folders", "class folders", _EXPECTED, _find, _read, rank=9)
