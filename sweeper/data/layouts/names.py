"""What the names of folders and files say: their split, and whether they hold images or labels."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from sweeper.base.text import read_text
from sweeper.data.layouts.make_split import SPLIT_NAMES, GivenSplit

Place = tuple[tuple[str, ...], ...]  # the telling words of each folder that has any

IMAGE_WORDS = frozenset(
    ("image", "images", "img", "imgs", "jpeg", "jpg", "rgb", "photos", "frames", "sat")
)
MASK_WORDS = frozenset(
    (
        *("mask", "masks", "label", "labels", "annot", "annots", "ann", "anns", "anno"),
        *("annotation", "annotations", "gt", "gts", "groundtruth", "truth", "trimap", "trimaps"),
        *("seg", "segs", "segmentation", "segmentations", "semantic"),
        *("target", "targets", "manual"),
    )
)
_OTHER_ROLE_WORDS = (
    *("xml", "xmls", "txt", "json", "png", "yolo", "kitti"),
    *("class", "ground", "fine", "ids", "color"),
)
_ROLE_WORDS = IMAGE_WORDS | MASK_WORDS | frozenset(_OTHER_ROLE_WORDS)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\d_A-Za-z]+")
_JOINED = re.compile(rf"(train|val|valid|test)({'|'.join(sorted(_ROLE_WORDS))}|set|data|list)")
_MAX_NAMES_BYTES = 2**20
_ONLY_ALONE = ("dev", "eval")  # too common within longer names


def words_of(name: str) -> list[str]:
    """`trainannot`, `train_annot` and `TrainAnnot` all give the same two."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name.replace("leftImg8bit", "Img"))):
        words += joined.groups() if (joined := _JOINED.fullmatch(word)) else [word]
    return words


def split_named(name: str) -> GivenSplit | None:
    """`val` for `val`, `val2017` or `clips_val`; None for `train_val`."""
    words = words_of(name)
    splits = {
        SPLIT_NAMES[it]
        for it in words
        if it in SPLIT_NAMES and (it not in _ONLY_ALONE or words[-1] == it)
    }
    return splits.pop() if len(splits) == 1 else None


def telling_words(name: str) -> tuple[str, ...]:
    """What an image's name and its label's have in common: `img_007` and `mask7` give the same."""
    words = (it for it in words_of(name) if it not in _ROLE_WORDS and it not in SPLIT_NAMES)
    return tuple(it.lstrip("0") or "0" for it in words)


@functools.lru_cache(maxsize=2**16)
def place_of(folders: tuple[str, ...]) -> Place:
    """The same for `images/train/cam1` and `train/labels/cam1`."""
    return tuple(filter(None, map(telling_words, folders)))


def says_mask(folders: Sequence[str]) -> bool:
    """By the last of them that says either."""
    for words in map(words_of, reversed(folders)):
        if (is_mask := not MASK_WORDS.isdisjoint(words)) or not IMAGE_WORDS.isdisjoint(words):
            return is_mask
    return False


def storable(name: str) -> str:
    """Names that are not UTF-8 are kept apart but made safe to store."""
    if name.isascii():
        return name
    readable = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", readable)


def plain(label: str) -> str:
    """Equal for spellings of one label."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,; ")


def common_start(paths: Iterable[tuple[str, ...]]) -> int:
    """How many leading folders all have in common."""
    levels = zip(*set(paths), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda names: len(set(names)) == 1, levels))


def read_names(path: Path) -> list[str]:
    """A class a line, numbered from 0. An empty line between them keeps its number."""
    lines = read_text(path, _MAX_NAMES_BYTES).strip().splitlines()
    return [line.strip() or str(number) for number, line in enumerate(lines)]
