"""The CSV layout: a row for each clip, which may be a span of a longer video."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.names import split_named, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ..clip_tables import list_clips, usable_lists
from ..list_videos import possible_lists
from ..listing import Listing


def _find(folder: DataFolder) -> list[DataFile] | None:
    if folder.named:
        return [folder.named]
    # Kaggle's sample submission has made-up labels for its test set.
    files = [it for it in folder.with_suffix(".csv", ".tsv") if "submission" not in it.name.lower()]
    found = usable_lists(folder, [file for file in files if "/" not in file.name])
    found = found or usable_lists(folder, [*filter(_is_among_lists, possible_lists(files))])
    splits = [split_named(file.stem) for file in found]
    if len(found) > 1 and (None in splits or len(set(splits)) < len(splits)):
        names = some_of([file.name for file in found])
        raise BadInputError(
            f"{folder.root} holds several lists ({names}). Pass one of them as --data."
        )
    return found or None


def _is_among_lists(file: DataFile) -> bool:
    """Whether a file is in a folder such as `annotations`, or is named for a split."""
    words = words_of(file.name.rpartition("/")[0])
    return bool(split_named(file.stem)) or not {"annotations", "labels", "lists"}.isdisjoint(words)


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    return Listing("CSV list", list_clips(folder, files, notes))


LAYOUT = Layout(
    "csv", "CSV list", "a CSV file with the columns `path` and `label`", _find, _read, rank=5
)
