"""Clips listed in CSV files."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from sweeper.core.errors import BadInputError, unknown_name
from sweeper.core.text import counted, some_of
from sweeper.data.split import SPLIT_NAMES, GivenSplit
from sweeper.data.table import Row, Table, read_table

from .listing import ListedClip, Listing, Span

_SECOND_UNITS = ("s", "sec", "secs", "second", "seconds", "time", "time_s", "timestamp")


def _span_columns(end: str, *words: str) -> dict[str, list[str]]:
    def headings(units: Sequence[str]) -> list[str]:
        pairs = [(word, unit) for word in words for unit in units]
        return [glue.join(it) for pair in pairs for it in (pair, pair[::-1]) for glue in ("_", "")]

    return {
        f"{end}_frame": headings(("frame", "frames")),
        f"{end}_s": headings(_SECOND_UNITS),
        end: list(words),
    }


_COLUMNS = {
    "path": (
        *("path", "file", "filename", "file_name", "filepath", "file_path"),
        *("video", "video_path", "video_file", "video_name", "clip", "clip_path"),
    ),
    "label": ("label", "class", "class_name", "classname", "action", "category", "activity"),
    "group": ("group", "group_id", "subject", "subject_id", "person", "actor", "participant"),
    "split": ("split", "subset", "set", "partition"),
    **_span_columns("start", "start", "begin", "first"),
    **_span_columns("end", "end", "stop"),
}


def read_clip_table(path: Path) -> Table:
    table = read_table(path, _COLUMNS, required=("path", "label"))
    sides = {column.partition("_")[0] for column in table.columns} & {"start", "end"}
    if len(sides) == 1:
        # Else a column such as `duration` is ignored, and each clip runs on into other actions.
        (lacking,) = {"start", "end"} - sides
        unused = f" Not understood: {some_of(table.unused_headings, 6)}." * bool(
            table.unused_headings
        )
        raise BadInputError(
            f"{path} gives the {sides.pop()} of each clip but not its {lacking}. "
            f"Add `{lacking}_frame` or `{lacking}_s`.{unused}"
        )
    return table


def split_in_name(path: Path) -> GivenSplit | None:
    """`val` for `val.csv` or `clips_val.csv`."""
    words = re.findall("[a-z]+", path.stem.lower())
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def list_tables(tables: Sequence[Table]) -> Listing:
    listing = Listing("CSV list")
    seen: dict[str, tuple[ListedClip, Row]] = {}
    spellings: dict[str, tuple[str, Row]] = {}
    repeated = []
    for table in tables:
        unused = some_of(table.unused_headings, 6)
        listing.reading.append(
            f"Read {table.path.name}" + (f"; columns not used: {unused}." if unused else ".")
        )
        file_split = split_in_name(table.path) if len(tables) > 1 else None
        has_splits = any("split" in row.cells for row in table.rows)
        for row in table.rows:
            clip = _clip(table, row, _split(row) if has_splits else file_split)
            _refuse_other_spelling(clip.label, row, spellings)
            first, first_row = seen.setdefault(clip.name, (clip, row))
            if first_row is row:
                listing.clips.append(clip)
            elif first == clip:
                repeated.append(clip.name)
            else:
                raise row.error(
                    f"{clip.name} is also listed, with another label, group or split, "
                    f"at {first_row.where}. Keep one."
                )
    if repeated:
        listing.problems.append(
            f"{counted(len(repeated), 'repeated row')} counted once: {some_of(repeated)}"
        )
    if any(clip.span for clip in listing.clips):
        listing.reading.append("Spans count from 0; the start is included and the end is not.")
    return listing


def _clip(table: Table, row: Row, split: GivenSplit | None) -> ListedClip:
    written = PurePosixPath(row.cells["path"].replace("\\", "/"))
    span = _span(row, has_decimal_commas=table.delimiter != ",")
    group = row.cells.get("group")
    return ListedClip(
        path=_locate(table.path.parent, str(written)),
        name=unicodedata.normalize("NFC", f"{written}{span or ''}"),
        label=unicodedata.normalize("NFC", row.cells["label"]),
        group=group and unicodedata.normalize("NFC", group).casefold(),
        split=split,
        span=span,
    )


def _locate(folder: Path, written: str) -> Path:
    if written.isascii():
        return folder / written
    # macOS spells accented letters in two parts, and most other systems in one.
    forms = (written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written))
    return next((folder / form for form in forms if (folder / form).exists()), folder / written)


def _split(row: Row) -> GivenSplit:
    written = row.cells.get("split")
    if written is None:
        raise row.error("the `split` is empty, though other rows have one. Write train or val.")
    if written.lower() not in SPLIT_NAMES:
        raise row.error(str(unknown_name("split", written, set(SPLIT_NAMES.values()))))
    return SPLIT_NAMES[written.lower()]


def _refuse_other_spelling(label: str, row: Row, spellings: dict[str, tuple[str, Row]]) -> None:
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,; ")
    first, first_row = spellings.setdefault(plain, (label, row))
    if first != label:
        raise row.error(
            f"the label {label!r} is spelt {first!r} at {first_row.where}. Use one spelling."
        )


def _span(row: Row, has_decimal_commas: bool) -> Span | None:
    cells = row.cells
    if "start_frame" in cells or "end_frame" in cells:
        start, end = (_frame(row, column) for column in ("start_frame", "end_frame"))
        in_seconds = False
    else:
        bare = [cells[column] for column in ("start", "end") if column in cells]
        if bare and not any(re.search("[:s]", text) for text in bare):
            raise row.error(
                f"is {bare[0]} a frame or a second? Name the columns `start_frame` and "
                "`end_frame`, or `start_s` and `end_s`."
            )
        start, end = (
            _seconds(row, cells.get(f"{side}_s", cells.get(side)), has_decimal_commas)
            for side in ("start", "end")
        )
        in_seconds = True
    for side, value in (("start", start), ("end", end)):
        if value is None and (side in cells or f"{side}_s" in cells):
            raise row.error("give the start and the end in the same unit, frames or seconds.")
    if end is not None and end <= (start or 0):
        raise row.error(f"the end {end:g} is not after the start {start or 0:g}.")
    return None if start is None and end is None else Span(start or 0, end, in_seconds)


def _frame(row: Row, column: str) -> float | None:
    if (text := row.cells.get(column)) is None:
        return None
    # "1.000" could be a thousand.
    if not re.fullmatch(r"[0-9]{1,12}([.,]00?)?", text):
        raise row.error(f"`{column}` must be a whole number in plain digits, not {text!r}.")
    return float(text.replace(",", "."))


def _seconds(row: Row, text: str | None, has_decimal_commas: bool) -> float | None:
    if text is None:
        return None
    if not has_decimal_commas and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise row.error(f"{text!r} could be a decimal or thousands. Write it without the comma.")
    number = r"(?:\d{1,9}:){0,2}(?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?"
    if not (match := re.fullmatch(rf"({number}) ?s?", text)):
        raise row.error(f"{text!r} is not a time. Write seconds (12.5) or a clock time (1:02.5).")
    parts = match[1].replace(",", ".").split(":")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))))
