"""Finding the lists in a folder, and choosing among their folds and versions."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOption
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit, split_named, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.frame_series import OTHER_WORDS, RGB_WORDS

from ..video_finder import VideoFinder
from ..videos import videos_in, without_suffix
from .lines import first_lines, read_lines

FOLD_OPTION = DataOption("fold", "Which of a set's official splits to use; the first by default")
LIST_OPTIONS = tuple(
    DataOption(f"{split}_list", f"A text file that names the {split} videos, one a line")
    for split in ("train", "val")
)
UCF_LIST = re.compile(r"(train|val|test)list[0-9]+", re.IGNORECASE)
HMDB_LIST = re.compile(r"(.+)_test_split([0-9])")
_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")
_WHOLE_WORDS = frozenset(("trainval", "list", "labels", "annotations", "annotation", "all"))
_FOLD = re.compile(
    r"(?:split|fold|list|train|val|test)[_-]?0?([0-9]{1,2})(?![0-9a-z])", re.IGNORECASE
)
_FOUND = WeakKeyDictionary[DataFolder, list[DataFile]]()


def text_lists(folder: DataFolder) -> list[DataFile]:
    """The files without a header that name this folder's videos, each with its split."""
    if folder not in _FOUND:
        finder = VideoFinder(folder, with_copies=False)
        files = [_with_split(it) for it in folder.with_suffix(*_SUFFIXES)]
        # HMDB51 has such a file for each class; `ucf_test_split1.txt` is alone.
        crowded = Counter(_hmdb_key(it) for it in files if HMDB_LIST.fullmatch(it.stem))
        _FOUND[folder] = [
            file
            for file in files
            if (folder.named or _is_named_as_list(file))
            and not (
                HMDB_LIST.fullmatch(file.stem) and crowded[_hmdb_key(file)] > 1 and is_hmdb(file)
            )
            and _names_videos(file, finder)
        ]
    return _FOUND[folder]


def is_hmdb(file: DataFile) -> bool:
    """Whether a file gives the videos of one class 1 for training, 2 for testing or 0."""
    if not HMDB_LIST.fullmatch(file.stem):
        return False
    has_train_list = file.path.with_name(file.path.name.replace("_test_", "_train_")).exists()
    marks = {line.numbers for line in first_lines(file)}
    return not has_train_list and bool(marks) and marks <= {(0,), (1,), (2,)}


def given_lists(folder: DataFolder) -> list[DataFile]:
    """The lists that the options name."""
    splits: tuple[GivenSplit, ...] = ("train", "val")
    return [
        replace(file, split=split)
        for split in splits
        if (written := folder.options.text(f"{split}_list"))
        for file in folder.tree.matching(f"{split}_list", written)
    ]


def chosen_fold(folds: Collection[int], folder: DataFolder, notes: Notes) -> int | None:
    """The fold that the option asks for, or else the first."""
    listed = ", ".join(map(str, sorted(folds)))
    if (asked := folder.options.text(FOLD_OPTION.name)) is None:
        fold = min(folds, default=None)
    elif not asked.isdecimal() or (fold := int(asked)) not in folds:
        raise BadInputError(f"there is no fold {asked}. The lists have: {listed or 'none'}.")
    if len(folds) > 1:
        notes.reading.append(
            f"Fold {fold} of {listed} is used. For another: --data-option fold=NUMBER."
        )
    return fold


def one_a_split(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[DataFile]:
    """Of lists for several folds, or for videos, frames and flow, those to read."""
    fold = chosen_fold({it for it in map(_fold, files) if it is not None}, folder, notes)
    files = [file for file in files if _fold(file) in (fold, None)]
    chosen = []
    for split in dict.fromkeys(file.split for file in files):
        alike = [file for file in files if file.split == split]
        if split is None and any(file.split == "train" for file in files):
            continue  # all of the videos, or those that the fold leaves out
        if split == "test" and len(alike) > 1 and any(file.split == "val" for file in files):
            continue
        if len(alike) > 1:
            best = min(_rank(file, folder) for file in alike)
            alike = [file for file in alike if _rank(file, folder) == best]
        if (
            len(alike) > 1
            and len({frozenset(it[1:] for it in read_lines(one)) for one in alike}) > 1
        ):
            raise BadInputError(
                f"{folder.root} holds several lists ({some_of([it.name for it in alike])}). "
                "Choose: --data-option train_list=FILE --data-option val_list=FILE."
            )
        chosen.append(alike[0])
    return chosen


def _hmdb_key(file: DataFile) -> tuple[str, str]:
    return file.name.rpartition("/")[0], file.stem[-1]


def _with_split(file: DataFile) -> DataFile:
    says_split = not SPLIT_NAMES.keys().isdisjoint(words_of(file.stem))
    joined = re.search(r"(train|val|test)_?(videofolder|split|file)", file.stem.lower())
    split = (
        split_named(file.stem) if says_split else SPLIT_NAMES[joined[1]] if joined else file.split
    )
    return replace(file, split=split)


def _is_named_as_list(file: DataFile) -> bool:
    words = set(words_of(file.stem))
    is_own = not SPLIT_NAMES.keys().isdisjoint(words) or bool(words & _WHOLE_WORDS)
    return is_own or bool(_FOLD.search(file.stem)) or (bool(file.split) and "train" in file.stem)


def _names_videos(file: DataFile, finder: VideoFinder) -> bool:
    lines = first_lines(file)
    if not lines or any(line.has_more_columns for line in lines[:-1] or lines):
        return False
    first = lines[0]
    is_row = first.numbers or without_suffix(first.path) != first.path
    if file.suffix in (".csv", ".tsv") and not (is_row or finder.matches(first.path, file.split)):
        return False  # a header
    if not file.split and not (first.numbers or first.label or _fold(file) is not None):
        return False
    found = (line for line in lines if finder.matches(line.path, file.split))
    # `3 jump` names a class, though there may be a video 3.
    return any(file.split or not line.path.isdecimal() or line.numbers for line in found)


def _fold(file: DataFile) -> int | None:
    numbers = _FOLD.findall(file.name)
    return int(numbers[-1]) if numbers else None


def _rank(file: DataFile, folder: DataFolder) -> tuple[bool, bool]:
    words, videos = set(words_of(file.stem)), videos_in(folder).chosen
    is_for_frames = bool(words & (RGB_WORDS - {"rgb"}))
    return bool(
        words & (OTHER_WORDS - {"v", "label", "labels", "gt"} | {"audio"})
    ), is_for_frames != (bool(videos) and videos[0].is_frames)
