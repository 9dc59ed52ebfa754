"""A text file for each split with a line for each video: MMAction2, PySlowFast, VideoMAE, ARID."""

from collections.abc import Sequence

from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ..listing import Listing
from ..text_lists.choice import UCF_LIST, given_lists, one_a_split, text_lists
from ..text_lists.reading import read_lists


def _find(folder: DataFolder) -> list[DataFile] | None:
    found = text_lists(folder)
    own = [file for file in found if not UCF_LIST.fullmatch(file.stem)]
    if len(own) < len(found) and not any(file.split == "train" for file in own):
        own = []  # an aside to UCF101's lists
    return given_lists(folder) + own or None


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    chosen = given_lists(folder) or one_a_split(folder, files, notes)
    return Listing(LAYOUT.title, read_lists(folder, chosen, notes))


LAYOUT: Layout[Listing] = Layout(
    "text",
    "text lists",
    "files such as train.txt and val.txt with lines of `video.mp4 CLASS` or `folder FRAMES CLASS`",
    _find,
    _read,
    rank=3,
)
