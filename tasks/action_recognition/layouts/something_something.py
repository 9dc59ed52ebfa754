"""Something-Something and Jester: numbered videos, listed in JSON or in lines of `id;label`."""

import json
import re
from collections.abc import Iterator, Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.data.layouts.names import split_named, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.table import MAX_BYTES, first_text
from sweeper.data.layouts.tree import DataFile

from ..list_videos import Segment, downloaded_clips, note_lists, one_a_split
from ..listing import Listing
from ..video_finder import VideoFinder

_JSON_START = re.compile(r'\s*\[\s*\{(?=[^{}]*"id"\s*:)(?=[^{}]*"template"\s*:)')
_LINE = re.compile(r"\s*([0-9]+);([^;\n]*[^\W\d][^;\n]*)")


def _find(folder: DataFolder) -> list[DataFile] | None:
    files = folder.with_suffix(".json", ".csv")
    if not (lists := _labelled(folder, files)):
        return None
    homes = {file.path.parent for file in lists}
    others = (it for it in files if {"labels", "test", "testing"} & {*words_of(it.stem)})
    return lists + [file for file in others if file.path.parent in homes]


def _labelled(folder: DataFolder, files: Sequence[DataFile]) -> list[DataFile]:
    return [it for it in files if (folder.named or split_named(it.stem)) and _is_list(it)]


def _is_list(file: DataFile) -> bool:
    text = first_text(file.path)
    if file.suffix == ".json":
        return bool(_JSON_START.match(text))
    return bool(_LINE.fullmatch(text.strip().partition("\n")[0]))


def _read(folder: DataFolder, files: Sequence[DataFile], notes: Notes) -> Listing:
    lists = one_a_split(_labelled(folder, list(dict.fromkeys(files))))
    note_lists(lists.values(), notes)
    finder = VideoFinder(folder)
    segments = (
        Segment(number, finder.named(number, split), label, split)
        for split, file in lists.items()
        for number, label in (_from_json(file) if file.suffix == ".json" else _from_lines(file))
    )
    is_jester = any("jester" in file.location.lower() for file in lists.values())
    title = "Jester" if is_jester else "Something-Something"
    return Listing(title, downloaded_clips(segments, folder.root, notes))


def _from_json(file: DataFile) -> Iterator[tuple[str, str]]:
    """The class is the `template` without its brackets; `label` is one video's caption."""
    try:
        entries = json.loads(read_text(file.path, MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{file.path} is not valid JSON: {error}.") from None
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"id": str() | int() as name, "template": str(template)} if template.strip():
                yield str(name), re.sub(r"[\[\]]", "", template).strip()
            case _:
                raise BadInputError(f"{file.path}: entry {number} needs an `id` and a `template`.")


def _from_lines(file: DataFile) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(read_text(file.path, MAX_BYTES).split("\n"), 1):
        if match := _LINE.fullmatch(line):
            yield match[1], match[2].strip()
        elif line.strip():
            raise BadInputError(f"{file.path}, line {number}: expected `id;label`.")


LAYOUT = Layout(
    "something-something",
    "Something-Something or Jester",
    "train and validation lists: JSON with `id` and `template`, or lines of `id;label`",
    _find,
    _read,
)
