"""The last step of a reader: refusing to pass over a file that looks like labels or a split."""

import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.names import (
    SPLIT_NAMES,
    GivenSplit,
    label_key,
    split_named,
    stem_of,
    words_of,
)
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.tree import DataFile

_TEXT = (".csv", ".tsv", ".txt", ".lst", ".list", ".json", ".jsonl", ".xml")
_BINARY = (".mat", ".parquet", ".xlsx", ".xls", ".ods", ".pkl", ".npy", ".npz", ".h5")
_SPLIT_WORDS = frozenset(("split", "splits", "fold", "folds", "setid", "trainval"))
_LABEL_WORDS = frozenset(
    ("labels", "label", "imagelabels", "annotations", "annotation", "annos", "truth", "groundtruth")
)
_HARMLESS_WORDS = frozenset(
    (
        *("license", "licence", "licenses", "readme", "credits", "attribution", "attributions"),
        *("md", "sha", "checksum", "checksums", "submission", "urls", "log", "logs", "notes"),
        *("config", "args", "params", "stats", "results", "predictions", "requirements"),
        *("loss", "losses", "acc", "accuracy", "metrics", "history"),
    )
)
_NAME_COLUMNS = (
    "To read a list, pass it as --data and name its columns (--data-option "
    "columns=path:NAME,label:NAME)"
)
_HEAD_BYTES = 2**20
_MOST_OF_A_FOLDER = 20  # files of one kind that are looked into
_CELL = re.compile(r"""[^,;\t|"'<>{}\[\]]+""")
# How a file of links, a training curve and a detector's predictions begin.
_NO_LIST = re.compile(r'\s*https?://\S+$|\W*(epoch|step)\b|\s*\[\s*\{[^{}]*"score"', re.I | re.M)
_SHORT_NUMBER = re.compile(r"[0-9]{1,4}")


class AsRead(NamedTuple):
    """What the reader made of one image or video. Boxes and masks have no one `label`."""

    name: str
    split: GivenSplit | None  # the data set's own
    label: str | None = None


def refuse_unused(
    folder: DataFolder, items: Iterable[AsRead], notes: Notes, advice: str = _NAME_COLUMNS
) -> None:
    """Stop at a list that nothing has read, unless it only repeats what was read.

    A stored sweep has made its choice, and so has a user who names a list as `--data`.
    """
    if folder.named or folder.request.is_stored:
        return
    files = folder.tree.files
    media = [it for it in files if it.is_media]
    read: dict[str, list[AsRead]] = defaultdict(list)
    for item in items:
        read[stem_of(item.name)].append(item)
    # A list of the test images alone changes nothing.
    stems = {it.stem for it in media if it.split != "test"} | read.keys()
    stems -= {stem for stem, alike in read.items() if all(it.split == "test" for it in alike)}
    candidates = _candidates(files, {it.stem for it in media} | read.keys(), notes)
    unused = [it.name for it in candidates if _is_missed(it, stems, read, bool(notes.used))]
    if unused:
        looks, them = ("looks", "it") if len(unused) == 1 else ("look", "them")
        raise BadInputError(
            f"{some_of(unused)} in {folder.root} {looks} like labels or a split, and nothing reads "
            f"{them}, so the classes or the split could be wrong. {advice}, or see the "
            f"layouts in docs/data.md. To go on without {them}: --data-option "
            f"skip_files={shlex.quote(_patterns(unused))}."
        )


def _candidates(files: list[DataFile], item_stems: set[str], notes: Notes) -> Iterator[DataFile]:
    """Files that may be lists: not one item's own, nor a used file in another format."""
    twins = {location.rpartition(".")[0] for location in notes.used}
    seen = Counter[tuple[str, str]]()
    for file in files:
        if file.suffix not in _TEXT + _BINARY or file.location.rpartition(".")[0] in twins:
            continue
        if file.stem.partition(".")[0] in item_stems or file.stem in item_stems:
            continue
        seen[kind := (file.name.rpartition("/")[0], file.suffix)] += 1
        if seen[kind] <= _MOST_OF_A_FOLDER and _HARMLESS_WORDS.isdisjoint(words_of(file.stem)):
            yield file


def _is_missed(
    file: DataFile, stems: set[str], read: Mapping[str, list[AsRead]], has_lists: bool
) -> bool:
    words = set(words_of(file.stem))
    split = split_named(file.stem)
    says_split = split in ("train", "val") or bool(words & _SPLIT_WORDS)
    says_labels = split != "test" and bool(words & _LABEL_WORDS) and not has_lists
    if file.suffix in _BINARY:
        return says_split or says_labels
    lines = _first_lines(file)
    rows = [(named, line) for line in lines if (named := _named_in(line, stems))]
    classes = {item.label for alike in read.values() for item in alike}
    if len(found := {stem for named, _ in rows for stem in named}) >= 2:
        shows_classes = len(rows) == len(classes) and found.isdisjoint(read) and "meta" in words
        return not (shows_classes or _repeats(rows, split, read))
    if not lines or _NO_LIST.match("\n".join(lines[:20])):
        return False
    # A file of one line, or one mention, a class only names them.
    mentions = Counter(cell for line in lines for cell in _cells(line) if cell in classes)
    names_classes = len(mentions) == len(classes) and max(mentions.values(), default=0) == 1
    return says_split or (says_labels and len(lines) > 2 * len(classes) + 2 and not names_classes)


def _first_lines(file: DataFile) -> list[str]:
    with suppress(OSError), file.path.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
        text = head.decode(json.detect_encoding(head), "replace")
        return [line for line in text.splitlines() if line.strip()]
    return []


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in _CELL.findall(line) if cell.strip()]


def _named_in(line: str, stems: set[str]) -> set[str]:
    """The items that a line names. A short number alone may be anything."""
    parts = {part for cell in _cells(line) for part in (cell, *cell.split())}
    return {stem_of(part) for part in parts if not _SHORT_NUMBER.fullmatch(part)} & stems


def _repeats(
    rows: list[tuple[set[str], str]], split: GivenSplit | None, read: Mapping[str, list[AsRead]]
) -> bool:
    """Whether each line gives its item the split that was read, and its class or nothing more."""
    numbered: set[tuple[str, str | None]] = set()
    for named, line in rows:
        cells = [cell for cell in _cells(line) if stem_of(cell) not in named]
        rest = [word for cell in cells for word in cell.split() if stem_of(word) not in named]
        stated = next((SPLIT_NAMES[it] for it in map(str.lower, rest) if it in SPLIT_NAMES), split)
        rest = [word for word in rest if word.lower() not in SPLIT_NAMES]
        alike = [it for stem in named for it in read.get(stem, ()) if stated in (None, it.split)]
        alike = [it for it in alike if it.name in line.replace("\\", "/")] or alike
        if not alike:
            return False
        said = {label_key(text) for text in (*cells, *rest)}
        if rest and not any(it.label and label_key(it.label) in said for it in alike):
            if len(rest) > 1 or not rest[0].isdecimal():
                return False
            numbered.add((rest[0], alike[0].label))
    numbers, labels = {it[0] for it in numbered}, {it[1] for it in numbered}
    # Numbers of the classes, or of the lines.
    return len(numbers) == len(numbered) and len(numbers) in (len(labels), len(rows))


def _patterns(names: list[str]) -> str:
    """A value of `skip_files` for these: all of a kind in a folder, where there are many."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for name in names:
        home, slash, file = name.rpartition("/")
        kinds[f"{home}{slash}*.{file.rpartition('.')[2]}"].append(name)
    chosen = (alike if len(alike) <= 3 else [pattern] for pattern, alike in kinds.items())
    return ",".join(re.sub("[,:]", "?", name) for alike in chosen for name in alike)
