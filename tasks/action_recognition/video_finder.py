"""Finding the video that a list names, as lists leave out folders and change suffixes."""

import functools
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.names import GivenSplit, split_named, storable
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.media.frame_series import OTHER_WORDS
from sweeper.data.media.video import VIDEO_SUFFIXES

from .videos import Parts, Video, videos_in, without_suffix


class VideoFinder:
    """Looks up videos by the ends of their paths."""

    def __init__(self, folder: DataFolder, with_copies: bool = True) -> None:
        """`with_copies` searches every version of the footage, and not only the chosen one."""
        self._folder, self._with_copies = folder, with_copies

    @functools.cached_property
    def _by_tail(self) -> dict[Parts, list[Video]]:
        by_tail, found = defaultdict(list), videos_in(self._folder)
        every = filter(_is_footage, found.chosen + found.copies)
        for video in every if self._with_copies else found.chosen:
            parts = _parts(video.name)
            for start in range(len(parts)):
                by_tail[parts[start:]].append(video)
        return by_tail

    @functools.cached_property
    def _splits(self) -> set[GivenSplit | None]:
        return {video.split for video in videos_in(self._folder).chosen}

    def named(
        self, written: str, split: GivenSplit | None, homes: Collection[str] | None = None
    ) -> Video | None:
        """The video that a list calls `written`, or None if it is missing."""
        found = self.matches(written, split, homes)
        if len(found) > 1:
            raise BadInputError(
                f"{written} could be {some_of([it.name for it in found])}. "
                "Choose with --data-option videos=FOLDER or skip_files=FOLDER."
            )
        return found[0] if found else None

    def matches(
        self, written: str, split: GivenSplit | None, homes: Collection[str] | None = ()
    ) -> list[Video]:
        """`homes` are the folders that the lists name: a missing `a/1.mp4` is not `b/1.mp4`.

        Without `homes`, a video in another folder than the written one never matches.
        """
        if self._folder.named and (video := self._on_disk(written)):
            return [video]  # without listing the folder, which may be a home folder
        parts = _parts(written)
        start = next((at for at in range(len(parts)) if parts[at:] in self._by_tail), len(parts))
        found = self._by_tail.get(parts[start:], [])
        if start:
            if whole := [it for it in found if _parts(it.name) == parts[start:]]:
                return whole
            if written.startswith(("/", "../")) and (video := self._on_disk(written)):
                return [video]
            if homes is None:
                return []
            above = start - len(parts) - 1
            found = [it for it in found if _parts(it.name)[above] not in homes]
        if self._with_copies:
            found = [it for it in found if not it.is_frames] or found
        own = [it for it in found if (_split_of(it) if self._with_copies else it.split) == split]
        # Each split's folder may count its videos from 0.
        is_counted = len(parts) == 1 and parts[0].isdecimal() and split in self._splits - {None}
        # Kinetics' mirror keeps sound copies of its damaged clips in `replacement`.
        mended = [it for it in found if "replacement" in it.name.split("/")]
        found = mended or (own if own or is_counted else found)
        return [it for it in found if it.name.endswith(written)] or found

    def _on_disk(self, written: str) -> Video | None:
        path = self._folder.root / written
        is_frames = os.path.isdir(path)  # noqa: PTH112 - a name may be too long
        if is_frames or (
            Path(written).suffix.lower() in VIDEO_SUFFIXES and os.access(path, os.F_OK)
        ):
            name = PurePosixPath(storable(written))
            return Video(path, str(name), is_frames, folders=name.parts[-2:-1])
        return None


def _split_of(video: Video) -> GivenSplit | None:
    """Its split, or the one that a lone folder such as `train_256` names."""
    return video.split or next(filter(None, map(split_named, video.folders[:1])), None)


def _is_footage(video: Video) -> bool:
    return not video.is_frames or "rgb" in video.version or OTHER_WORDS.isdisjoint(video.version)


def homes_of(paths: Iterable[str]) -> set[str]:
    """The names of the folders in these paths."""
    return {name for path in paths for name in _parts(path)[:-1]}


def _parts(name: str) -> Parts:
    path = without_suffix(storable(name).replace("\\", "/").rstrip("/"))
    return tuple(part for part in path.split("/") if part not in ".")
