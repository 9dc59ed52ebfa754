"""Finds the clips that show the same subject or source, and so belong in the same split."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from sweeper.data.layouts.names import words_of
from sweeper.data.layouts.splits import Groups

from .listing import ListedClip

_PART_SUFFIX = re.compile(r"[_-](c|clip|part|seg|segment|chunk)_?\d+$", re.IGNORECASE)
_COUNTING_WORDS = {
    *("v", "vid", "video", "clip", "mov", "movie", "img", "mvi", "dji", "dsc", "pxl", "file"),
    *("sample", "seq", "sequence", "rec", "recording", "take", "train", "val", "test"),
}
_LARGEST_SHARE = 0.6  # of a class, for a group that only its name suggests
_BARE_NUMBER = re.compile(r"[ _-]\d+$")


def find_groups(clips: Sequence[ListedClip], origin: str, is_literal: bool = False) -> Groups:
    """The clips' own groups, which come from `origin`, or else those that their names suggest."""
    if any(clip.group for clip in clips):
        return Groups(_joined_by_file(clips), origin)
    return Groups(*_by_name(clips, is_literal))


def _by_name(clips: Sequence[ListedClip], is_literal: bool) -> tuple[list[str], str]:
    stems = [PurePosixPath(clip.path.name).stem for clip in clips]
    if not any(clip.span for clip in clips):
        sources = [_PART_SUFFIX.sub("", stem) for stem in stems]
        if sources != stems and _are_groups(sources, clips, is_literal):
            return sources, f"the file name without its part number, such as {sources[0]!r}"
        subjects = [_subject(stem, clip.label) for stem, clip in zip(stems, clips, strict=True)]
        known = sorted(set(filter(None, subjects)), key=lambda name: (-len(name), name))
        if sum(map(bool, subjects)) > len(clips) / 2:
            # An oddly named file joins the subject that it starts with, or else stands alone.
            groups = [
                subject or next((it for it in known if stem.lower().startswith(it)), clip.name)
                for subject, stem, clip in zip(subjects, stems, clips, strict=True)
            ]
            if _are_groups(groups, clips, is_literal):
                return groups, f"the file name without its class, such as {known[0]!r}"
        sources = [_source(stem, clip) for stem, clip in zip(stems, clips, strict=True)]
        if not is_literal and _are_groups(sources, clips, False, _LARGEST_SHARE):
            return sources, f"the file name without its last number, such as {sources[0]!r}"
    return files_of(clips), "the source video"


def files_of(clips: Sequence[ListedClip]) -> list[str]:
    """The name of each clip's video, without its span."""
    return [clip.name.removesuffix(str(clip.span or "")) for clip in clips]


def _joined_by_file(clips: Sequence[ListedClip]) -> list[str]:
    """A row without a group takes that of another span of its video, else stands alone."""
    files = files_of(clips)
    known = {file: clip.group for file, clip in zip(files, clips, strict=True) if clip.group}
    return [clip.group or known.get(file, file) for file, clip in zip(files, clips, strict=True)]


def _source(stem: str, clip: ListedClip) -> str:
    """`Jump_11` from `Jump_11_1`. `jump_001` and `IMG_001` only count clips, and stand alone."""
    source = _BARE_NUMBER.sub("", stem)
    is_telling = set(words_of(source)) - set(words_of(clip.label)) - _COUNTING_WORDS
    return source if is_telling and source != stem else clip.name


def _subject(stem: str, label: str) -> str:
    """`daria` from `daria_bend`, `person01` from `person01_boxing_d1`."""
    before, found, _ = stem.lower().partition(label.lower())
    return before.strip("_- ") if found else ""


def _are_groups(
    names: Sequence[str], clips: Sequence[ListedClip], for_all: bool, largest_share: float = 1
) -> bool:
    """Whether these names recur, yet leave most classes, or all, at least two groups to split."""
    by_class = defaultdict[str, Counter[str]](Counter)
    for name, clip in zip(names, clips, strict=True):
        by_class[clip.label][name] += 1
    splittable = sum(
        len(sizes) > 1 and max(sizes.values()) <= largest_share * sizes.total()
        for sizes in by_class.values()
    )
    needed = len(by_class) if for_all else len(by_class) // 2 + 1
    return len(set(names)) < len(names) and splittable >= needed
