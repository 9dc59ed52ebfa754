"""HMDB51 and JHMDB: a file for each class and fold, which marks each video's split."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.names import GivenSplit
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.tree import DataFile

from ..listing import ListedClip, Listing
from ..text_lists.choice import chosen_fold, is_hmdb
from ..text_lists.lines import read_lines
from ..text_lists.reading import unlisted_clips
from ..video_finder import VideoFinder

_MARKS: dict[tuple[int, ...], GivenSplit] = {(1,): "train", (2,): "test"}


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = [file for file in folder.with_suffix(".txt") if is_hmdb(file)]
    return files if len(set(map(_label, files))) > 1 else None


def _label(file: DataFile) -> str:
    return file.stem.rpartition("_test_split")[0]


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    fold = chosen_fold({int(file.stem[-1]) for file in files}, folder, notes)
    finder, classes = VideoFinder(folder, with_copies=False), set(map(_label, files))
    clips, unused = dict[str, ListedClip](), set[str]()
    for file in (file for file in files if int(file.stem[-1]) == fold):
        for line in read_lines(file):
            named = f"{_label(file)}/{line.path}"
            video, split = finder.named(named, None, classes), _MARKS.get(line.numbers)
            if video and split:
                clip = ListedClip(video.path, video.name, _label(file), split=split)
                if clips.setdefault(clip.name, clip) != clip:
                    raise line.error(f"{clip.name} is also listed with another class or split.")
            elif video:
                unused.add(video.name)
            elif split:
                notes.case("listed video", "left out (not found)", named)
    if not clips:
        raise BadInputError(f"{files[0].path} and its like name none of the videos.")
    if unused:
        notes.reading.append(f"Videos that the lists mark 0, for unused: {len(unused):,}.")
    unlisted_clips(folder, clips.keys() | unused, [None], notes)
    return Listing(LAYOUT.title, list(clips.values()))


LAYOUT: Layout[Listing] = Layout(
    "hmdb51", "HMDB51's lists", "a <class>_test_split1.txt for each class", _find, _read, rank=2
)
