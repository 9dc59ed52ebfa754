"""Hugging Face's `videofolder`: a metadata.csv beside the videos, or one in each split's folder."""

from collections.abc import Sequence

from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import first_headings
from sweeper.data.layouts.tree import DataFile

from ..clip_tables import list_clips, usable_lists
from ..listing import Listing


def _find(folder: DataFolder) -> list[DataFile] | None:
    # A lone one at the top is a CSV list like any other.
    files = [it for it in folder.with_suffix(".csv") if it.name.endswith("/metadata.csv")]
    files = [file for file in files if "file_name" in first_headings(file.path)]
    return usable_lists(folder, files) or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    return Listing("Hugging Face videofolder", list_clips(folder, files, notes))


LAYOUT = Layout(
    "videofolder",
    "Hugging Face videofolder",
    "<split>/metadata.csv with the columns `file_name` and `label`",
    _find,
    _read,
    rank=4,
)
