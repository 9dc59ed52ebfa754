"""Step 1 of a reader, after `table`: listing items from CSV rows of a file and its class."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeVar

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import some_of
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit, label_key, split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.table import CsvRow, NoHeaderError, Table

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


ListedT = TypeVar("ListedT", bound=ListedItem)
T = TypeVar("T")


def from_lists_or_folders(
    path: Path,
    read: Callable[[Path], Table],
    from_lists: Callable[[Sequence[Table]], T],
    from_folders: Callable[[], T],
    notes: Notes,
) -> T:
    """Call `from_lists` if `path` is a list, or holds one or one a split; else `from_folders`."""
    if path.is_file():
        return from_lists([read(path)])
    tables, others = [], []
    for file in sorted(path.glob("[!.]*.[cCtT][sS][vV]")):
        if "submission" in file.name.lower():  # Kaggle's, with made-up labels for its test set
            continue
        try:
            tables.append(read(file))
        except NoHeaderError:
            others.append(file.name)
    splits = [split_named(table.path.stem) for table in tables]
    if len(tables) > 1 and (None in splits or len(set(splits)) < len(splits)):
        names = some_of([table.path.name for table in tables])
        raise BadInputError(f"{path} holds several lists ({names}). Pass one of them as --data.")
    unread = f"{some_of(others)} was not used: it has no header naming `path` and `label`."
    try:
        found = from_lists(tables) if tables else from_folders()
    except BadInputError as error:
        raise BadInputError(f"{error} {unread}") if others else error from None
    if others:
        notes.problem(unread)
    return found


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
            split = _split(row) if has_splits else file_split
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


def _listed(table: Table, row: CsvRow, split: GivenSplit | None) -> ListedItem:
    written = str(PurePosixPath(row.cells["path"].replace("\\", "/")))
    group = row.cells.get("group")
    return ListedItem(
        path=_locate(table.path.parent, written),
        name=unicodedata.normalize("NFC", written),
        label=unicodedata.normalize("NFC", row.cells["label"]),
        group=group and unicodedata.normalize("NFC", group).casefold(),
        split=split,
    )


def _locate(folder: Path, written: str) -> Path:
    if written.isascii():
        return folder / written
    # macOS spells accented letters in two parts, and most other systems in one.
    forms = (written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written))
    return next((folder / form for form in forms if (folder / form).exists()), folder / written)


def _split(row: CsvRow) -> GivenSplit:
    written = row.cells.get("split")
    if written is None:
        raise row.error("the `split` is empty, though other rows have one. Write train or val.")
    if written.lower() not in SPLIT_NAMES:
        raise row.error(str(unknown_name("split", written, set(SPLIT_NAMES.values()))))
    return SPLIT_NAMES[written.lower()]
