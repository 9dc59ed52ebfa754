"""What the layouts share: finding the images that a list names, and the files beside it."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, read_text, some_of
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.lists import ListedItem, list_rows, with_flagged_splits
from sweeper.data.layouts.names import IMAGE_WORDS, GivenSplit, split_named, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.table import MAX_BYTES, CsvRow, Table
from sweeper.data.layouts.tree import DataFile

from .sheets import is_submission, sheets_of

ONE_CLASS = "image_classification gives each image one class"
_SEVERAL = re.compile(r"\[.*,.*\]")


def images_of(folder: DataFolder) -> list[DataFile]:
    """The images that the options name, or else all."""
    files = folder.tree.given("images", folder.options) or folder.tree.files
    return [file for file in files if file.is_image]


def home_of(file: DataFile) -> str:
    """Its folder, from the data's."""
    return file.name.rpartition("/")[0]


def split_of(file: DataFile) -> GivenSplit | None:
    """The split that a list's name states, or else its folder."""
    return split_named(file.stem) or file.split


@functools.lru_cache(maxsize=2**16)
def class_part(home: str) -> str:
    """A folder's path without its splits, and names such as `images_part_1`."""
    names = (it for it in home.split("/") if IMAGE_WORDS.isdisjoint(words_of(it)))
    return "/".join(name for name in names if name and not split_named(name))


def has_class_folders(images: Iterable[DataFile]) -> bool:
    """Whether images lie in several folders that are not just splits, or parts of a download."""
    return len({class_part(home_of(it)) for it in images if it.split != "test"} - {""}) > 1


def files_called(folder: DataFolder, *names: str) -> list[DataFile] | None:
    """A file of each name, for a data set whose files always have the same ones."""
    suffixes = {Path(name).suffix for name in names}
    found: dict[str, list[DataFile]] = defaultdict(list)
    for file in folder.with_suffix(*suffixes):
        found[file.stem + file.suffix].append(file)
    if not all(found[name] for name in names):
        return None
    return [min(found[name], key=lambda it: it.name.count("/")) for name in names]


def text_lines(file: DataFile) -> Iterator[tuple[str, str]]:
    """Each line of a text list that is no comment, after the place that its errors name."""
    for number, line in enumerate(read_text(file.path, MAX_BYTES).split("\n"), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield f"{file.path}, line {number}", line


def table_of(file: DataFile, rows: Iterable[CsvRow]) -> Table:
    return Table(file.path, ",", ["path", "label"], [], list(rows), {})


def one_list_a_split(folder: DataFolder, files: Sequence[DataFile]) -> None:
    """Refuse lists that compete."""
    keys = [split_of(file) for file in files]
    if len(files) > 1 and (None in keys or len(set(keys)) < len(keys)):
        raise BadInputError(
            f"{folder.root} holds several lists ({some_of([it.name for it in files], 6)}). Pass "
            "over those that are not to be read: --data-option skip_files=NAME."
        )


def use_unlabelled_tests(folder: DataFolder, notes: Notes) -> None:
    """Note a competition's list of test images, which may lie among the training images."""
    files = folder.with_suffix(".csv", ".tsv", ".jsonl")
    tests = (it for it in files if split_of(it) == "test" and not is_submission(it))
    notes.use(*(it.file for it in sheets_of(tests) if "label" not in it.places(folder.options)))


def listed_items(
    folder: DataFolder, lists: Sequence[tuple[DataFile, Table]], notes: Notes
) -> list[ListedItem]:
    """The items of lists. A split that no row states is the list's, or else the image's folder's.

    A part of a download may lack images, so those are left out and counted.
    """
    images = images_of(folder)
    finder, by_name = ImageFinder(images), {image.name: image for image in images}
    # Where each split numbers its images anew, a namesake must not stand in for a missing one.
    may_resplit = len({(it.stem, it.split) for it in images}) == len({it.stem for it in images})
    tables, found = [], dict[str, DataFile]()
    for file, table in lists:
        rows, missing, split, home = [], [], split_of(file), home_of(file)
        for row in _labelled(table.rows, split, notes):
            beside = by_name.get(posixpath.join(home, row.cells["path"]))
            if image := beside or _image_of(row, file, split, finder, may_resplit):
                found[row.where] = image
                rows.append(row)
            else:
                missing.append(row.cells["path"])
        if missing and not rows and split != "test":
            raise BadInputError(
                f"none of the images that {file.path} lists ({some_of(missing)}) is in "
                f"{folder.root}. Unpack them there, or name their folder: --data-option "
                "images=FOLDER."
            )
        if missing:
            lacking = f"{counted(len(missing), 'image')} of {file.name} cannot be found"
            notes.problem_with(lacking, missing)
        tables.append(replace(table, rows=rows))
    splits = {file.path: split_of(file) for file, _ in lists}

    def located(listed: ListedItem, table: Table, row: CsvRow) -> ListedItem:
        image = found[row.where]
        split = listed.split or splits[table.path] or image.split
        return replace(listed, path=image.path, name=image.name, split=split)

    told = len(notes.reading)
    items = with_flagged_splits(list_rows(tables, located, notes))
    notes.reading[told:] = dict.fromkeys(notes.reading[told:])  # each split's list has one name
    return items


def note_unlisted(folder: DataFolder, items: Sequence[ListedItem], notes: Notes) -> None:
    """Tell of training and validation images that no row names, as when a split lacks its list."""
    told = {it.rpartition("/")[2] for it in notes.skipped}
    listed = {item.name for item in items}
    for image in images_of(folder):
        is_told = image.stem in told or image.name.rpartition("/")[2] in told
        if image.split in ("train", "val") and image.name not in listed and not is_told:
            notes.leave_out(image.name, "in no list")


def _labelled(rows: Iterable[CsvRow], split: GivenSplit | None, notes: Notes) -> Iterator[CsvRow]:
    for row in rows:
        if "path" not in row.cells:
            raise row.error("the `path` is empty. Fill it in, or remove the row.")
        path, label = row.cells["path"], row.cells.get("label")
        if label and _SEVERAL.fullmatch(label):
            raise row.error(f"{path} has several labels, {label}, and {ONE_CLASS}.")
        is_test = split == "test" or path.startswith("test/") or row.cells.get("split") == "test"
        if label and not (is_test and label == "-1"):
            yield row
        elif not is_test:
            notes.leave_out(path, "no label")


def _image_of(
    row: CsvRow, origin: DataFile, split: GivenSplit | None, finder: ImageFinder, may_resplit: bool
) -> DataFile | None:
    written = row.cells["path"]
    may_resplit = may_resplit and origin.split is None
    split = split or split_named(row.cells.get("split", ""))
    found = finder.named(written, origin, split or "train", may_resplit)
    if len(found) > 1:
        raise row.error(
            f"{written} could be {some_of([it.name for it in found])}. "
            "Name their folder: --data-option images=FOLDER."
        )
    return found[0] if found else None
