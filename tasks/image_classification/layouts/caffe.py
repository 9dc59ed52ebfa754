"""Caffe's lists, train.txt and val.txt, of an image and its class's number a line."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.names import SPLIT_NAMES, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.images import is_image

from ..class_numbers import names_of_numbers
from ..listing import (
    class_part,
    home_of,
    images_of,
    listed_items,
    one_list_a_split,
    split_of,
    table_of,
    text_lines,
)

_LINE = re.compile(r'"?(.+?)"?[\s,;]+(-?[0-9]+)')
_FILLERS = frozenset(("list", "labels", "label", "map", "set", "images", "files"))


def _is_list(file: DataFile, is_named: bool) -> bool:
    words = [word for word in words_of(file.stem) if word not in _FILLERS]
    if is_named or (len(words) == 1 and words[0] in SPLIT_NAMES):
        with suppress(BadInputError, StopIteration):
            match = _LINE.fullmatch(next(text_lines(file))[1])
            return bool(match and is_image(match[1]))
    return False


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = [it for it in folder.with_suffix(".txt") if _is_list(it, bool(folder.named))]
    if folder.named:
        return files or None
    if "train" not in map(split_of, files) or "train_list" in folder.options:
        return None
    if "layout" not in folder.options and _repeat_folders(folder, files):
        return None  # class folders are read with such lists
    return files


def _repeat_folders(folder: DataFolder, files: Sequence[DataFile]) -> bool:
    """Whether the numbers only count the class folders or the lines, in validation too."""
    held_out = "val" if "val" in map(split_of, files) else "test"
    homes = {image.name.rpartition("/")[2]: home_of(image) for image in images_of(folder)}
    for file in (it for it in files if split_of(it) in ("train", held_out)):
        pairs = []
        for match in filter(None, (_LINE.fullmatch(line) for _, line in text_lines(file))):
            written, _, name = match[1].replace("\\", "/").rpartition("/")
            if name in homes:
                pairs.append((class_part(written) or class_part(homes[name]), match[2]))
        counts_lines = len({it[1] for it in pairs}) == len(pairs) > len({it[0] for it in pairs}) > 1
        if pairs and not (counts_lines or _is_one_to_one(set(pairs))):
            return False
    return True


def _class_folder(item: ListedItem) -> str:
    return class_part(item.name.rpartition("/")[0]).rpartition("/")[2]


def _is_one_to_one(pairs: Collection[tuple[str, str]]) -> bool:
    return len({it[0] for it in pairs}) == len({it[1] for it in pairs}) == len(pairs) > 1


def _rows(file: DataFile) -> list[CsvRow]:
    rows = []
    for where, line in text_lines(file):
        if not (match := _LINE.fullmatch(line)):
            raise BadInputError(f"{where}: expected an image and its class's number, not {line!r}.")
        rows.append(CsvRow(where, {"path": match[1], "label": str(int(match[2]))}))
    return rows


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    one_list_a_split(folder, files)
    lists = [(file, table_of(file, _rows(file))) for file in files]
    # ImageNet's test.txt gives every image the class 0.
    lists = [
        (file, table)
        for file, table in lists
        if split_of(file) != "test" or len({row.cells["label"] for row in table.rows}) > 1
    ]
    items = listed_items(folder, lists, notes)
    pairs = {(_class_folder(it), it.label) for it in items if it.split in ("train", None)}
    names = names_of_numbers(folder, {item.label for item in items}, notes)
    if not names and _is_one_to_one(pairs):
        names = {number: name for name, number in pairs}
    return [replace(item, label=names.get(item.label, item.label)) for item in items]


LAYOUT = Layout(
    "caffe", "Caffe lists", "train.txt, with an image and a number on each line", _find, _read
)
