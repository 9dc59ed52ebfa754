"""Listing items from CSV rows of a file and its class."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TypeVar

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import some_of
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit, label_key, split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.split_flags import Flagged
from sweeper.data.layouts.table import CsvRow, NoHeaderError, Table
from sweeper.data.layouts.tree import DataFile

LIST_COLUMNS = {
    "path": ("path", "file", "filename", "file_name", "filepath", "file_path"),
    "label": ("label", "class", "class_name", "classname", "category"),
    "group": ("group", "group_id", "subject", "subject_id", "person", "participant"),
    "split": ("split", "subset", "set", "partition"),
}


@dataclass(frozen=True)
class ListedItem:
    """An item as a data set lists it, before its file is opened."""

    path: Path
    name: str
    label: str
    group: str | None = None
    split: GivenSplit | None = None
    flagged: Flagged | None = field(default=None, kw_only=True)


ListedT = TypeVar("ListedT", bound=ListedItem)


def find_lists(folder: DataFolder, read: Callable[[Path], Table]) -> list[DataFile] | None:
    """The named list, or those at the top of the folder that `read` takes: one, or one a split."""
    if folder.named:
        return [folder.named]
    found = []
    for file in folder.with_suffix(".csv", ".tsv"):
        # Kaggle's sample submission has made-up labels for its test set.
        if "/" not in file.name and "submission" not in file.name.lower():
            with suppress(NoHeaderError):
                read(file.path)
                found.append(file)
    return without_rivals(folder, found)


def without_rivals(folder: DataFolder, found: list[DataFile]) -> list[DataFile] | None:
    """These lists, if there are any. Several are refused unless each is named for its own split."""
    splits = [split_named(file.stem) for file in found]
    if len(found) > 1 and (None in splits or len(set(splits)) < len(splits)):
        names = some_of([file.name for file in found])
        raise BadInputError(
            f"{folder.root} holds several lists ({names}). Pass one of them as --data."
        )
    return found or None


def clearest_column(name: str, columns: Sequence[Sequence[str]], usual: int) -> int | None:
    """Of columns that say the same, the path and not the name, or the class and not its number."""
    for at, cells in enumerate(columns):
        if name == "path" and at < usual:
            pairs = (it for other in columns[:usual] for it in zip(other, cells, strict=True))
            if all(part in whole for part, whole in pairs):
                return at
        elif name == "label" and not all(map(_is_number, filter(None, cells))):
            rivals = [other for other in columns[:usual] if other is not cells]
            if all(_numbers(other, cells) for other in rivals):
                return at
    if name == "path" and usual > 1:
        paths = [at for at in range(usual) if all(re.search(r"[/\\]", it) for it in columns[at])]
        return paths[0] if len(paths) == 1 else None
    return None


def _is_number(text: str) -> bool:
    return text.removeprefix("-").removesuffix(".0").isdecimal()


def _numbers(numbers: Sequence[str], names: Sequence[str]) -> bool:
    """Whether each name has a number of its own."""
    pairs = set(zip(numbers, names, strict=True))
    is_one_to_one = len(pairs) == len(set(numbers)) == len(set(names))
    return is_one_to_one and all(_is_number(number) for number, name in pairs if name)


def listed_difference(one: Sequence[ListedItem], other: Sequence[ListedItem]) -> str | None:
    """How two listings differ. Each may have its own names for the classes, such as numbers."""
    ours, theirs = ({item.name: item for item in items} for items in (one, other))
    if lacking := sorted(ours.keys() ^ theirs.keys()):
        return f"only one has {some_of(lacking)}"
    there, back = dict[str, str](), dict[str, str]()
    for name, item in ours.items():
        label, split = theirs[name].label, theirs[name].split
        is_renamed = item.label.isdecimal() or label.isdecimal()
        if (there.setdefault(item.label, label), back.setdefault(label, item.label)) != (
            label,
            item.label,
        ) or not (is_renamed or label_key(label) == label_key(item.label)):
            return f"{name} is {item.label!r} or {label!r}"
        if split != item.split:
            return f"{name} is in {item.split or 'no split'} or in {split or 'none'}"
    return None


def list_rows(
    tables: Sequence[Table], complete: Callable[[ListedItem, Table, CsvRow], ListedT], notes: Notes
) -> list[ListedT]:
    """Turn rows into items, refusing contradictions. `complete` adds a task's own columns."""
    seen: dict[str, tuple[ListedT, CsvRow]] = {}
    spellings: dict[str, tuple[str, CsvRow]] = {}
    for table in tables:
        unused = some_of(table.unused_headings, 6)
        ending = f"; columns not used: {unused}." if unused else "."
        notes.reading.append(f"Read {table.path.name}{ending}")
        file_split = split_named(table.path.stem) if len(tables) > 1 else None
        has_splits = any("split" in row.cells for row in table.rows)
        for row in table.rows:
            split = split_in(row) if has_splits else file_split
            listed = complete(_listed(table, row, split), table, row)
            spelt, spelt_at = spellings.setdefault(label_key(listed.label), (listed.label, row))
            if spelt != listed.label:
                raise row.error(
                    f"the label {listed.label!r} is spelt {spelt!r} at {spelt_at.where}. "
                    "Use one spelling."
                )
            first, first_row = seen.setdefault(listed.name, (listed, row))
            if first != listed:
                raise row.error(
                    f"{listed.name} is also listed, with another label, group or split, "
                    f"at {first_row.where}. Keep one."
                )
            if first_row is not row:
                notes.case("repeated row", "counted once", listed.name)
    return [listed for listed, _ in seen.values()]


def with_folder_splits(folder: DataFolder, items: list[ListedT]) -> list[ListedT]:
    """The items of a list that states no split, with that of the folders that they all lie in."""
    if folder.request.is_literal or any(item.split for item in items):
        return items
    splits = [_split_above(item.name.rpartition("/")[0], item.label) for item in items]
    if None in splits or "train" not in splits or len(set(splits)) < 2:
        return items
    return [replace(item, split=split) for item, split in zip(items, splits, strict=True)]


def with_flagged_splits(items: list[ListedT]) -> list[ListedT]:
    """The items with the splits of their flags, which may add one to those of folders and lists."""
    given = {item.split for item in items}

    def with_split(item: ListedT) -> ListedT:
        if item.flagged is None or item.split in item.flagged.splits:
            return item
        split, heading = item.flagged.splits[0], item.flagged.heading
        if item.split and split in given:
            raise BadInputError(
                f"{item.name} is in {item.split} by its folder or list, but in {split} by "
                f"`{heading}`. Remove that column, or take the split from it: "
                f"--data-option columns=split:{heading}."
            )
        return replace(item, split=split)

    return [with_split(item) for item in items]


def check_unlisted_splits(folder: DataFolder, items: Sequence[ListedItem], notes: Notes) -> None:
    """Stop where lists pass over all of training or of validation, unless that has no classes."""
    if folder.named or folder.request.is_stored or "layout" in folder.options:
        return
    listed = {it.split or _split_above(it.name.rpartition("/")[0], it.label) for it in items}
    lacking = set() if None in listed else {"train", "val"} - listed
    files = [it for it in folder.tree.files if it.split in lacking and it.is_media]
    labels = {item.label for item in items}
    if file := next((it for it in files if it.split == "train" or labels & {*it.folders}), None):
        raise BadInputError(
            f"no list names the {file.split} {notes.noun}s, such as {file.name}. Add their list, "
            "or take the classes from the folders: --data-option layout=folders."
        )
    if files:
        notes.problem(f"No list names the {files[0].split} {notes.noun}s, such as {files[0].name}.")


@functools.lru_cache(maxsize=2**12)
def _split_above(home: str, label: str) -> GivenSplit | None:
    names = (name for name in reversed(home.split("/")) if name != label)
    return next(filter(None, map(split_named, names)), None)


def _listed(table: Table, row: CsvRow, split: GivenSplit | None) -> ListedItem:
    written = str(PurePosixPath(row.cells["path"].replace("\\", "/")))
    group = row.cells.get("group")
    return ListedItem(
        path=_locate(table.path.parent, written),
        name=unicodedata.normalize("NFC", written),
        label=unicodedata.normalize("NFC", row.cells["label"]),
        group=group and unicodedata.normalize("NFC", group).casefold(),
        split=split,
        flagged=row.flagged,
    )


def _locate(folder: Path, written: str) -> Path:
    if written.isascii():
        return folder / written
    # macOS spells accented letters in two parts, and most other systems in one.
    forms = (written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written))
    return next((folder / form for form in forms if (folder / form).exists()), folder / written)


def split_in(row: CsvRow) -> GivenSplit:
    """The split that a row's `split` column names."""
    written = row.cells.get("split")
    if written is None:
        raise row.error("the `split` is empty, though other rows have one. Write train or val.")
    if written.lower() not in SPLIT_NAMES:
        raise row.error(str(unknown_name("split", written, set(SPLIT_NAMES.values()))))
    return SPLIT_NAMES[written.lower()]
