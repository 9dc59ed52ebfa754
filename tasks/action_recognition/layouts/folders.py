"""The folder layout: videos or frame folders in class folders, perhaps under train and val."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption
from sweeper.data.index import DataRequest
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit, storable
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import SYSTEM_NAMES, DataFile
from sweeper.data.media.images import is_image
from sweeper.data.media.video import VIDEO_SUFFIXES

from ...classes import note_nested_folders
from ..listing import ListedClip, Listing

_MAX_DEPTH = 8
_FOLDERS: dict[str, GivenSplit | None] = {
    "videos": None,
    "train_videos": "train",
    "val_videos": "val",
}
_FOLDER_HELP = "a folder of class folders, from the data's folder"
FOLDER_OPTIONS = tuple(
    DataOption(name, f"The {name.replace('_', ' ')}: {_FOLDER_HELP}") for name in _FOLDERS
)


def _read(folder: DataFolder, _: Sequence[DataFile], notes: Notes) -> Listing:
    return _named_folders(folder.request, notes) or list_folders(folder.root, notes)


def _named_folders(request: DataRequest, notes: Notes) -> Listing | None:
    """The clips in the folders that data options name, if they name any."""
    named = {name: text for name in _FOLDERS if (text := request.options.text(name))}
    if named and list(named) not in (["videos"], ["train_videos", "val_videos"]):
        raise BadInputError("give `videos`, or else `train_videos` and `val_videos`.")
    layout, clips = "", list[ListedClip]()
    for name, text in named.items():
        if not (folder := request.path / Path(text).expanduser()).is_dir():
            raise BadInputError(f"the data option `{name}` finds no folder at {folder}.")
        listing = list_folders(folder, notes)
        layout = layout or listing.layout
        clips += [
            replace(clip, name=f"{Path(text)}/{clip.name}", split=_FOLDERS[name] or clip.split)
            for clip in listing.clips
        ]
    return Listing(layout, clips) if named else None


def list_folders(root: Path, notes: Notes) -> Listing:
    """Lists the clips under `root`, each with the class and split that its folders give it."""
    ignored: list[Path] = []
    found = [
        (path, _split_and_folders(path.relative_to(root)))
        for path in _find_clips(root, ignored, ())
    ]
    if not found:
        raise BadInputError(
            f"{root} holds no videos. Expected <class>/<video>.mp4, <class>/<video>/0001.png "
            "or a CSV list with the columns `path` and `label`."
        )
    has_splits = any(split for _, (split, _) in found)
    usable = []
    for path, (split, folders) in found:
        if folders and (split or not has_splits):
            usable.append((path, split, folders))
        else:
            ignored.append(path)
    # Pass over folders that hold everything, such as `videos/`.
    level = 0
    while len({folders[level] for *_, folders in usable}) == 1 and all(
        len(folders) > level + 1 for *_, folders in usable
    ):
        level += 1
    if not usable:
        raise BadInputError(
            f"the videos in {root} are not in class folders. Move them to <class>/<video>, "
            "or add a CSV list with the columns `path` and `label`."
        )

    kinds = sorted({"frame folders" if path.is_dir() else "video files" for path, *_ in usable})
    clips, deeper = [], []
    for path, split, folders in usable:
        name = storable(str(path.relative_to(root)))
        clips.append(ListedClip(path, name, storable(folders[level]), split=split))
        if len(folders) > level + 1:
            deeper.append(clips[-1])
    note_nested_folders(deeper, notes)
    for path in ignored:
        notes.case("stray file", "ignored", storable(str(path.relative_to(root))))
    return Listing(f"class folders of {' and '.join(kinds)}", clips)


def _split_and_folders(relative: Path) -> tuple[GivenSplit | None, list[str]]:
    """The split folder that a clip lies in, and the other folders above it."""
    folders = list(relative.parts[:-1])
    for index, name in enumerate(folders):
        if name.lower() in SPLIT_NAMES:
            return SPLIT_NAMES[name.lower()], folders[:index] + folders[index + 1 :]
    return None, folders


def _find_clips(folder: Path, ignored: list[Path], above: tuple[Path, ...]) -> Iterator[Path]:
    """Yields video files and folders of frames, and adds other files to `ignored`."""
    if folder.resolve() in above or len(above) > _MAX_DEPTH:
        return  # a link that leads back up
    try:
        entries = sorted(
            path
            for path in folder.iterdir()
            if not path.name.startswith(".") and path.name.lower() not in SYSTEM_NAMES
        )
    except OSError as error:
        raise BadInputError(f"cannot read {folder}: {error.strerror}.") from None
    images = [path for path in entries if is_image(path.name)]
    subfolders = {path for path in entries if not is_image(path.name) and path.is_dir()}
    videos = [path for path in entries if path.suffix.lower() in VIDEO_SUFFIXES]
    is_tao_video = (folder / "rgb") in subfolders and any(
        is_image(path.name) for path in (folder / "rgb").iterdir()
    )
    if above and (is_tao_video or (images and not videos and not subfolders)):
        yield folder
        return
    for path in entries:
        if path in subfolders:
            yield from _find_clips(path, ignored, (*above, folder.resolve()))
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            yield path
        elif above:
            ignored.append(path)


LAYOUT = Layout(
    "folders",
    "class folders",
    "<class>/<video>.mp4 or <class>/<video>/0001.png",
    lambda it: None if it.named else [],
    _read,
    rank=9,
)
