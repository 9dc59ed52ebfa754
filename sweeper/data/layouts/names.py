"""What the names of files and folders say of split and role."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from sweeper.base.text import read_text

Place = tuple[tuple[str, ...], ...]  # the `key_words` of each folder that has any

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
_ONLY_ALONE = ("dev", "eval", "trn", "tst")  # too common within longer names

GivenSplit = Literal["train", "val", "test"]
SPLIT_NAMES: dict[str, GivenSplit] = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}


def words_of(name: str) -> list[str]:
    """Split a name into words: `trainannot`, `train_annot` and `TrainAnnot` give the same two."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name.replace("leftImg8bit", "Img"))):
        words += joined.groups() if (joined := _JOINED.fullmatch(word)) else [word]
    return words


def split_named(name: str) -> GivenSplit | None:
    """The split that a name states: `val` for `val2017` or `clips_val`; None for `train_val`."""
    words = words_of(name)
    usable = (word for word in words if word not in _ONLY_ALONE or word == words[-1])
    splits = {SPLIT_NAMES[word] for word in usable if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def key_words(name: str) -> tuple[str, ...]:
    """A name's words without roles and splits, so that `img_007` and `mask7` give the same."""
    words = (it for it in words_of(name) if it not in _ROLE_WORDS and it not in SPLIT_NAMES)
    return tuple(it.lstrip("0") or "0" for it in words)


@functools.lru_cache(maxsize=2**16)
def place_of(folders: tuple[str, ...]) -> Place:
    """A key for a folder that is the same for `images/train/cam1` and `train/labels/cam1`."""
    return tuple(filter(None, map(key_words, folders)))


def says_mask(folders: Sequence[str]) -> bool:
    """Whether a path is named as a mask's, by its last part that says either mask or image."""
    for words in map(words_of, reversed(folders)):
        if (is_mask := not MASK_WORDS.isdisjoint(words)) or not IMAGE_WORDS.isdisjoint(words):
            return is_mask
    return False


def stem_of(written: str) -> str:
    """A listed file's name without its folders and extension."""
    name = written.replace("\\", "/").rpartition("/")[2]
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix[:1].isalpha() and len(suffix) <= 4 else name


def storable(name: str) -> str:
    """Normalise a file name for storing. One that is not UTF-8 is escaped, and stays distinct."""
    if name.isascii():
        return name
    readable = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", readable)


def label_key(label: str) -> str:
    """A key that is equal for spellings of one label."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,; ")


def common_start(paths: Iterable[tuple[str, ...]]) -> int:
    """How many leading folders all have in common."""
    levels = zip(*set(paths), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda names: len(set(names)) == 1, levels))


def read_names(path: Path) -> list[str]:
    """Read a file of one class a line, numbered from 0. An empty line is named by its number."""
    lines = read_text(path, _MAX_NAMES_BYTES).strip().splitlines()
    return [line.strip() or str(number) for number, line in enumerate(lines)]
