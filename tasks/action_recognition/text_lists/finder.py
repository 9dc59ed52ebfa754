"""Finding the video that a line names, as lists leave out folders and change suffixes."""

import functools
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from sweeper.base.text import some_of
from sweeper.data.layouts.names import GivenSplit, storable
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.media.video import VIDEO_SUFFIXES

from ..videos import Parts, Video, videos_in, without_suffix
from .lines import Line


class VideoFinder:
    """Looks up videos by the ends of their paths."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder

    @functools.cached_property
    def _by_tail(self) -> dict[Parts, list[Video]]:
        by_tail = defaultdict(list)
        for video in videos_in(self._folder).chosen:
            parts = _parts(video.name)
            for start in range(len(parts)):
                by_tail[parts[start:]].append(video)
        return by_tail

    @functools.cached_property
    def _splits(self) -> set[GivenSplit | None]:
        return {video.split for video in videos_in(self._folder).chosen}

    def one(self, line: Line, split: GivenSplit | None, homes: Collection[str]) -> Video | None:
        """The video of a line, or None if it is missing."""
        found = self.matches(line.path, split, homes)
        if len(found) > 1:
            raise line.error(
                f"{line.path} could be {some_of([it.name for it in found])}. "
                "Leave out the wrong ones: --data-option skip_files=FOLDER."
            )
        return found[0] if found else None

    def matches(
        self, written: str, split: GivenSplit | None, homes: Collection[str] = ()
    ) -> list[Video]:
        """`homes` are the folders that the lists name: a missing `a/1.mp4` is not `b/1.mp4`."""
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
            above = start - len(parts) - 1
            found = [it for it in found if _parts(it.name)[above] not in homes]
        own = [it for it in found if it.split == split]
        # Each split's folder may count its videos from 0.
        is_counted = len(parts) == 1 and parts[0].isdecimal() and split in self._splits - {None}
        found = own if own or is_counted else found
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


def homes_of(lines: Collection[Line]) -> set[str]:
    """The names of the folders in these lines."""
    return {name for line in lines for name in _parts(line.path)[:-1]}


def _parts(name: str) -> Parts:
    return tuple(
        it for it in without_suffix(storable(name).rstrip("/")).split("/") if it not in "."
    )
