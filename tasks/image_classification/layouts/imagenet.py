"""Training images in class folders, and held-out ones in one folder with a list of their classes.

ImageNet comes so from Kaggle and from its authors, and so does Tiny ImageNet.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.names import GivenSplit, stem_of, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import CsvRow, heading_key
from sweeper.data.layouts.tree import DataFile

from ..class_numbers import SYNSET, names_of_numbers
from ..listing import (
    files_called,
    has_class_folders,
    home_of,
    images_of,
    listed_items,
    one_list_a_split,
    split_of,
    table_of,
    text_lines,
)
from ..matlab import read_variable
from ..sheets import is_submission, sheets_of
from .class_folders import in_class_folders
from .csv_list import is_plain_list

_IMAGENET_VAL = re.compile(r"ILSVRC[0-9]{4}_val_([0-9]{8})")
_DEVKIT = "ground_truth"  # ends the name of the list whose numbers are those of meta.mat
_LIST_WORDS = frozenset(("labels", "annotations", "solution", "truth"))


class _Images(NamedTuple):
    train: list[DataFile]
    held_out: list[DataFile]
    split: GivenSplit  # of those


def _images(folder: DataFolder) -> _Images:
    images = images_of(folder)
    split: GivenSplit = "val" if any(it.split == "val" for it in images) else "test"
    train, held_out = ([it for it in images if it.split == own] for own in ("train", split))
    return _Images(train, held_out, split)


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = [] if folder.named else folder.with_suffix(".csv", ".tsv", ".jsonl", ".txt")
    # ImageSets numbers its lines, which would pass for classes.
    files = [it for it in files if not is_submission(it) and "ImageSets/" not in it.name]
    if not files:
        return None
    images = _images(folder)
    if len({home_of(it) for it in images.held_out}) != 1 or not has_class_folders(images.train):
        return None
    if any(split_of(it) == "train" and _is_training_list(it, folder) for it in files):
        return None
    stems = {image.stem for image in images.held_out}
    others = {image.stem for image in images.train} - stems
    found = []
    for file in (it for it in files if it.stem not in stems):
        says_labels = not _LIST_WORDS.isdisjoint(words_of(file.stem))
        if split_of(file) == images.split or (split_of(file) is None and says_labels):
            with suppress(BadInputError):
                listed = {stem_of(row.cells["path"]) for row in _rows(file, folder, images)}
                if listed & stems and not listed & others:
                    found.append(file)
    return found or None


def _is_training_list(file: DataFile, folder: DataFolder) -> bool:
    """Whether another layout reads the training images from this file."""
    if file.suffix == ".txt":
        return file.stem == "train" and any(" " in line for _, line in text_lines(file))
    return is_plain_list(file, folder.options)


def _rows(file: DataFile, folder: DataFolder, images: _Images) -> list[CsvRow]:
    """Each listed image with its class, as it is written."""
    if file.suffix != ".txt":
        for sheet in sheets_of([file]):
            places, keys = sheet.places(folder.options), [*map(heading_key, sheet.headings)]
            if "predictionstring" in keys and "path" in places:  # a class and a box, repeated
                table = sheet.table(places | {"label": keys.index("predictionstring")})
                return [
                    CsvRow(
                        it.where, {"path": it.cells["path"], "label": it.cells["label"].split()[0]}
                    )
                    for it in table.rows
                    if {"path", "label"} <= it.cells.keys()
                ]
            if {"path", "label"} <= places.keys():
                return [row for row in sheet.table(places).rows if "path" in row.cells]
        return []
    lines = [
        (where, line.split("\t" if "\t" in line else None)) for where, line in text_lines(file)
    ]
    if "blacklist" not in file.stem and all(
        len(cells) == 1 and _is_class_alone(cells[0]) for _, cells in lines
    ):
        matches = (_IMAGENET_VAL.fullmatch(image.stem) for image in images.held_out)
        stems = {int(match[1]): match[0] for match in matches if match}
        lines = [
            (where, [stems[at], *it]) for at, (where, it) in enumerate(lines, 1) if at in stems
        ]
    return [CsvRow(where, {"path": it[0], "label": it[1]}) for where, it in lines if len(it) > 1]


def _is_class_alone(text: str) -> bool:
    return text.isdecimal() or bool(SYNSET.fullmatch(text))


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    images = _images(folder)
    items = in_class_folders(images.train, {it.name: it.split for it in images.train}, notes)
    classes = {item.label for item in items}
    readings = [_named(file, folder, images, classes, notes) for file in files]
    labels = [
        {stem_of(it.cells["path"]): it.cells.get("label") for it in rows} for rows in readings
    ]
    if any(own.get(stem, label) != label for own in labels for stem, label in labels[0].items()):
        one_list_a_split(folder, files)
    held_out = listed_items(folder, [(files[0], table_of(files[0], readings[0]))], notes)
    listed = {item.name for item in held_out}
    for image in (it for it in images.held_out if it.name not in listed):
        notes.leave_out(image.name, f"not in {files[0].name}")
    notes.use(*filter(_is_of_no_use, folder.with_suffix(".txt", ".csv", ".mat")))
    return items + held_out


def _is_of_no_use(file: DataFile) -> bool:
    """Boxes, and the rest of ImageNet's development kit."""
    is_boxes = file.stem.endswith("_boxes") or file.stem == "LOC_train_solution"
    return is_boxes or "ImageSets/" in file.name or "devkit" in file.name


def _named(
    file: DataFile, folder: DataFolder, images: _Images, classes: Collection[str], notes: Notes
) -> list[CsvRow]:
    """The list's rows, with each class as its folder names it."""
    rows = _rows(file, folder, images)
    written = {row.cells["label"] for row in rows if "label" in row.cells}
    if not all(label.isdecimal() for label in written) or written <= set(classes):
        return rows
    if all(name.isdecimal() for name in classes):
        names = {str(int(name)): name for name in classes}
    elif file.stem.endswith(_DEVKIT):
        meta = files_called(folder, "meta.mat")
        synsets = read_variable(meta[0], "synsets") if meta else []
        names = {str(it.get("ILSVRC2012_ID")): it["WNID"] for it in synsets}
    else:
        names = names_of_numbers(folder, written, notes)
        is_whole = written == set(map(str, range(len(classes))))
        if not names and is_whole and all(map(SYNSET.fullmatch, classes)):
            notes.reading.append(f"The numbers in {file.name} count the synsets in their order.")
            names = {str(number): name for number, name in enumerate(sorted(classes))}
    if not written <= names.keys() or set(classes).isdisjoint(names.values()):
        key = "the devkit's meta.mat" if file.stem.endswith(_DEVKIT) else "a classes.txt"
        raise BadInputError(
            f"{file.path} gives classes by number, and nothing says which folder "
            f"({some_of(sorted(classes))}) each stands for. Put {key} beside it, which names them "
            "in order."
        )
    return [
        CsvRow(row.where, row.cells | {"label": names[row.cells["label"]]})
        for row in rows
        if "label" in row.cells
    ]


LAYOUT = Layout(
    "imagenet",
    "class folders with a validation list",
    "train/<class>/, a flat val/, and a list such as LOC_val_solution.csv or val_annotations.txt",
    _find,
    _read,
)
