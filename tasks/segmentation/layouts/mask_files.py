"""The general layout: a mask file for each image, paired by name."""

from collections.abc import Sequence

from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ..finding import find_pairs
from ..listing import Listing


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    return Listing(*find_pairs(folder.tree, folder.options, notes))


LAYOUT = Layout(
    "masks", "images with masks", "a mask file for each image", lambda _: [], _read, rank=2
)
