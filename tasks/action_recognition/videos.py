"""Finds a folder's videos and frame folders, once each, with what their folders say of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit, split_named, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.frame_series import OTHER_WORDS, RGB_WORDS, is_rgb_name
from sweeper.data.media.video import VIDEO_SUFFIXES

_VIDEO_WORDS = frozenset(("video", "videos", "clips", "avi", "mp", "webm"))
KIND_WORDS = RGB_WORDS | OTHER_WORDS | _VIDEO_WORDS
# Without those that are common as classes, such as `normal` and `mask`.
_VERSION_WORDS = RGB_WORDS | _VIDEO_WORDS | {"flow", "optflow", "tvl", "depth"}
_FILLERS = frozenset(("raw", "optical", "extracted", "resized", "set", "data", "fps", "p", "px"))
_OTHER_STREAM = re.compile(r"[_.-](flow(_?[xyuv])?|depth|ir)$", re.IGNORECASE)
_RGB_STREAM = re.compile(r"[_.-](rgb|colou?r)$", re.IGNORECASE)

Parts = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Video:
    """A video file or a folder of frames."""

    path: Path
    name: str  # from the data's folder
    is_frames: bool
    split: GivenSplit | None = None
    folders: Parts = ()  # above it, but for those that name a split or a version
    version: Parts = ()  # the words of the folders such as `videos` or `flow` above it

    @property
    def stem(self) -> str:
        return without_suffix(self.name.rpartition("/")[2])


@dataclass
class Videos:
    """The videos to read, and the `copies` and other streams of them that are passed over."""

    chosen: list[Video] = field(default_factory=list)
    copies: list[Video] = field(default_factory=list)

    def note_copies(self, notes: Notes) -> None:
        if self.copies:
            count = counted(len(self.copies), "video")
            notes.reading.append(
                f"Passed over as copies, optical flow or depth: {count}, such as "
                f"{self.copies[0].name}. To read those, leave out the others with "
                "--data-option skip_files=FOLDER."
            )


_FOUND = WeakKeyDictionary[DataFolder, Videos]()


def videos_in(folder: DataFolder) -> Videos:
    """The videos below a folder, or below the one that the option `videos` names."""
    if folder not in _FOUND:
        has_option = "videos" in folder.options
        _FOUND[folder] = videos_named(folder, "videos") if has_option else _list(folder)
    return _FOUND[folder]


def videos_named(folder: DataFolder, option: str) -> Videos:
    """The videos in the folder that a data option names, which may lie anywhere."""
    written = Path(folder.options.text(option) or "")
    if not (path := folder.root / written.expanduser()).is_dir():
        raise BadInputError(f"the data option `{option}` finds no folder at {path}.")
    found = _list(DataFolder(replace(folder.request, path=path)))
    chosen, copies = (
        [replace(it, name=f"{written}/{it.name}") for it in videos]
        for videos in (found.chosen, found.copies)
    )
    return Videos(chosen, copies)


def without_suffix(name: str) -> str:
    """A frame folder may have its video's suffix, and a list may give another or none."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in VIDEO_SUFFIXES else name


def _list(folder: DataFolder) -> Videos:
    is_literal = folder.request.is_literal
    videos = sorted(clips_among(folder.tree.files, is_literal), key=lambda it: it.name.split("/"))
    inner: dict[Parts, set[str]] = defaultdict(set)
    wrappers = set[Parts]()  # folders with more than splits below them
    for above in (homes := {_above(video) for video in videos}):
        for depth, name in enumerate(above):
            inner[above[:depth]].add(name)
            if name.lower() not in SPLIT_NAMES:
                wrappers.update(above[:end] for end in range(depth + 1))
    roles = {
        (*parent, name): role
        for parent, names in inner.items()
        for name, role in _roles(names, {it for it in names if (*parent, it) in wrappers}).items()
    }
    if is_literal:
        roles |= {it: (None, it[-1:], ()) for it in roles if it[-1].lower() not in SPLIT_NAMES}
    places = {above: _place(above, roles) for above in homes}
    videos = [Video(it.path, it.name, it.is_frames, *places[_above(it)]) for it in videos]
    return Videos(videos) if is_literal else _one_version(videos)


def _above(video: Video) -> Parts:
    return tuple(video.name.split("/")[:-1])


def clips_among(files: list[DataFile], is_literal: bool = False) -> list[Video]:
    """The video files, and the folders that hold only pictures, or only series of them."""
    videos = [Video(it.path, it.name, False) for it in files if it.suffix in VIDEO_SUFFIXES]
    pictured = {it.name.rpartition("/")[0]: it for it in files if it.is_image}
    with_videos = {it.name.rpartition("/")[0] for it in videos}
    inner: dict[str, set[str]] = defaultdict(set)
    for name in {*pictured, *with_videos}:
        while name:
            name, _, last = name.rpartition("/")
            inner[name].add(last)

    def is_clip(name: str) -> bool:
        below = inner.get(name, set())
        if not name or name in with_videos:
            return False
        if "rgb" in below and f"{name}/rgb" in pictured:  # TAO's
            return True
        if is_literal:
            return name in pictured and not below
        if not all(f"{name}/{it}" in pictured and _says_kind(it) for it in below):
            return False
        return sum(map(is_rgb_name, below)) == 1 or (
            name in pictured and not any(map(is_rgb_name, below))
        )

    clips: dict[str, Path] = {}
    for name, file in pictured.items():
        if is_clip(parent := name.rpartition("/")[0]):
            clips[parent] = file.path.parent.parent
        elif is_clip(name):
            clips[name] = file.path.parent
    return videos + [
        Video(path, name, True)
        for name, path in clips.items()
        if not any(name[: it.start()] in clips for it in re.finditer("/", name))
    ]


def _own_words(name: str) -> Parts:
    return tuple(word for word in words_of(name) if word not in SPLIT_NAMES)


def _says_kind(name: str, known: frozenset[str] = KIND_WORDS) -> bool:
    """Whether a name says only what kind of files it holds, as `videos_train` or `flow_x` do."""
    words = {word for word in _own_words(name) if not word.isdigit()} - _FILLERS
    return bool(words) and words <= known


# What a folder's name stands for: a split, a class or a wrapper, and a version.
_Role = tuple[GivenSplit | None, Parts, Parts]


def _roles(names: set[str], with_subfolders: set[str]) -> dict[str, _Role]:
    """Read the names of sibling folders. Among classes, `flow` and `test_tube` are classes too."""
    splits: dict[Parts, set[GivenSplit | None]] = defaultdict(set)
    for name in names:
        splits[_own_words(name)].add(split_named(name))
    others = {name for name in names if name.lower() not in SPLIT_NAMES}
    # `videos` and `masks`, `u` and `v`, or `ucf_videos` and `ucf_frames`.
    own_words = {name: set(_own_words(name)) for name in others}
    are_versions = (
        all(map(_says_kind, others))
        and (others <= with_subfolders or any(_says_kind(it, _VERSION_WORDS) for it in others))
    ) or (
        others <= with_subfolders
        and all(words & _VERSION_WORDS for words in own_words.values())
        and len({frozenset(words - KIND_WORDS) for words in own_words.values()}) == 1
    )
    roles: dict[str, _Role] = {}
    for name in names:
        split, words = split_named(name), _own_words(name)
        if name.lower() in SPLIT_NAMES:
            roles[name] = (SPLIT_NAMES[name.lower()], (), ())
        elif are_versions or (_says_kind(name, _VERSION_WORDS) and name in with_subfolders):
            roles[name] = (split, (), words)
        elif split and len(splits[words] - {None}) > 1:
            # Either `k400_train/<class>` or `<class>_train`.
            is_wrapper = name in with_subfolders or all(it.isdigit() for it in words)
            roles[name] = (split, () if is_wrapper else ("_".join(words),), ())
        else:
            roles[name] = (None, (name,), ())
    return roles


def _place(above: Parts, roles: dict[Parts, _Role]) -> _Role:
    split: GivenSplit | None = None
    folders: Parts = ()
    version: Parts = ()
    for depth, name in enumerate(above, 1):
        own, kept, words = roles[above[:depth]]
        if split and not own and above[depth - 2] == name and split_named(name):
            continue  # an archive that was unpacked into a folder of its name
        if split and own and not words:
            kept = (name,)  # a class called `train`
        split, folders, version = split or own, folders + kept, version + words
    return split, folders, version


def _one_version(videos: list[Video]) -> Videos:
    """Keep the best of the versions that show the same clips, and any that shows others."""
    versions: dict[tuple[Parts, bool], list[Video]] = defaultdict(list)
    plain = {(_above(it), _RGB_STREAM.sub("", it.stem)) for it in videos}
    found = Videos()
    for video in videos:
        source, is_stream = _OTHER_STREAM.subn("", video.stem)
        if is_stream and (_above(video), source) in plain:
            found.copies.append(video)
        else:
            versions[video.version, video.is_frames].append(video)

    def is_other(version: Parts) -> bool:
        return not OTHER_WORDS.isdisjoint(version)

    def rank(key: tuple[Parts, bool]) -> tuple[object, ...]:
        own = versions[key]
        has_classes, has_split = any(it.folders for it in own), any(it.split for it in own)
        return is_other(key[0]), not has_classes, not has_split, -len(own), key[1], key[0]

    seen = _Seen()
    for key in sorted(versions, key=rank):
        own = versions[key]
        is_copy = {it.name: seen.has(it) for it in own}
        counts = Counter(is_copy.values())
        is_whole_copy = counts[True] > counts[False] or (is_other(key[0]) and bool(found.chosen))
        kept = [] if is_whole_copy else [it for it in own if not is_copy[it.name]]
        found.copies += own if is_whole_copy else [it for it in own if is_copy[it.name]]
        found.chosen += kept
        seen.add(kept)
    found.chosen.sort(key=lambda it: it.name.split("/"))
    return found


class _Seen:
    """Clips by name, class and split. A copy may lack the folders of the last two."""

    def __init__(self) -> None:
        self._splits: dict[tuple[str, Parts], set[GivenSplit | None]] = defaultdict(set)

    def add(self, videos: Iterable[Video]) -> None:
        for video in videos:
            for label in (video.folders[-1:], ()):
                self._splits[video.stem, label].add(video.split)

    def has(self, video: Video) -> bool:
        splits = self._splits.get((video.stem, video.folders[-1:]), set())
        return bool(splits) and (video.split is None or bool(splits & {video.split, None}))
