"""Telling a video's frames from the optical flow, depth maps and masks that lie beside them."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from sweeper.base.text import some_of
from sweeper.data.index import natural_key
from sweeper.data.media.images import is_image
from sweeper.data.media.source import UnreadableError

RGB_WORDS = frozenset(
    "rgb color colour img imgs image images frame frames rawframes jpg jpegs".split()  # noqa: SIM905
)
OTHER_WORDS = frozenset(
    """flow flows optflow opticalflow flowx flowy tvl x y u v depth depths disp disparity ir
    infrared thermal mask masks seg label labels gt normal normals pose skeleton thumb thumbnail
    thumbnails preview""".split()  # noqa: SIM905
)
# A camera's number is part of a series' name; any other counts frames.
_NUMBER = re.compile(r"((?:cam|camera|view)[_-]?[0-9]+(?=[_.-].*[0-9]))|[0-9]+")
_LETTERS = re.compile("[a-z]+")


def frame_files(path: Path, pattern: str | None = None) -> tuple[Path, list[str], list[str]]:
    """The folder with a clip's frames, their names in order, and those of its other pictures.

    `pattern`, such as `depth_*` or `depth/*`, says which are the frames.
    """
    inner, _, wanted = (pattern or "").rpartition("/")
    try:
        folder = path / inner if inner else _rgb_folder(path)
        names = sorted(filter(is_image, os.listdir(folder)), key=natural_key)  # noqa: PTH208
    except OSError as error:
        raise UnreadableError(str(error.strerror).lower()) from None
    frames = [it for it in names if fnmatchcase(it, wanted)] if wanted else _rgb_series(names)
    if not frames:
        raise UnreadableError(f"the folder holds no {pattern or 'images'}")
    return folder, frames, sorted({*names} - {*frames})


def is_rgb_name(name: str) -> bool:
    """Whether a folder's name says only that it holds the frames, as `rgb` and `img1` do."""
    words = set(_LETTERS.findall(name.lower()))
    return bool(words) and words <= RGB_WORDS


def _rgb_folder(path: Path) -> Path:
    if (path / "rgb").is_dir():
        return path / "rgb"
    with os.scandir(path) as entries:
        inner = [it.name for it in entries if it.is_dir() and is_rgb_name(it.name)]
    return path / inner[0] if len(inner) == 1 else path


def _rgb_series(names: list[str]) -> list[str]:
    series = _series(names)
    if len(series) < 2:
        return names
    words = {key: set(_LETTERS.findall(key.rpartition(".")[0] or key)) for key in series}
    shared = set.intersection(*words.values())
    longest = max(map(len, series.values()))
    if longest == 1 and not any(own - shared <= RGB_WORDS for own in words.values()):
        return names  # each has a name of its own, such as a hash
    kept = [
        key
        for key in series
        if OTHER_WORDS.isdisjoint(words[key] - shared) and ("*" in key or longest == 1)
    ]
    if len(kept) > 1 and _run_together([series[key] for key in kept]):
        plain = [key for key in kept if words[key] - shared <= RGB_WORDS]
        # Beside `0001.jpg`, `0001.png` is its depth, its mask or its copy.
        jpegs = [key for key in plain if key.endswith((".jpg", ".jpeg"))]
        kept = next((it for it in (plain, jpegs) if len(it) == 1), [])
    if not kept:
        patterns = sorted(_NUMBER.sub(_starred, files[0]) for files in series.values())
        raise UnreadableError(
            f"it holds several series of pictures ({some_of(patterns)}). "
            f"Choose the frames: --data-option 'frames={patterns[0]}'"
        )
    chosen = {name for key in kept for name in series[key]}
    return [name for name in names if name in chosen]


def _series(names: list[str]) -> dict[str, list[str]]:
    """Pictures by their name with stars for its numbers. Formats may mix within a series."""
    stems = [name.rpartition(".")[0] for name in names]
    has_twins = len(set(stems)) < len(stems)
    series = defaultdict(list)
    for name, stem in zip(names, stems, strict=True):
        series[_NUMBER.sub(_starred, name.lower() if has_twins else f"{stem.lower()}.")].append(
            name
        )
    return series


def _starred(number: re.Match[str]) -> str:
    return number[1] or "*"


def _run_together(series: Sequence[list[str]]) -> bool:
    """Whether series show the same moments, and do not just follow each other."""
    if sum(len(names) > 1 for names in series) < len(series) / 2:
        return False
    moments = [
        tuple(int(it[0]) for it in _NUMBER.finditer(name.lower()) if not it[1])
        for names in series
        for name in names
    ]
    return len(set(moments)) < len(moments)
