"""Files that come with sets of masks and can change neither their labels nor their split."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sweeper.data.layouts.names import MASK_WORDS, SPLIT_NAMES, split_named, words_of
from sweeper.data.layouts.tree import DataFile

from ..annotations.coco import is_other_kind

_SPLIT_WORDS = frozenset((*SPLIT_NAMES, "split", "splits", "fold", "folds", "trainval", "set"))
_RUNS = re.compile("rle|encoded_?pixels")
_MOST_BYTES, _MOST_FILES = 2**24, 50
_NEARLY_ALL = 0.9


def side_files(files: Sequence[DataFile], images: Sequence[DataFile]) -> Iterator[DataFile]:
    """Tables about every image that state no split (Oxford Pets' breeds, ADE20K's scenes), and the
    masks again as runs (Carvana's). Also other tasks' labels: COCO's captions, Kvasir's boxes."""
    yield from (it for it in files if is_other_kind(it) or it.stem.lower().endswith("boxes"))
    stems = {it.stem for it in images}
    tables = [it for it in files if it.suffix in (".txt", ".csv") and it.stem not in stems]
    for file in tables[:_MOST_FILES]:
        with suppress(OSError), file.path.open("rb") as opened:
            text = opened.read(_MOST_BYTES).decode(errors="replace").lower()
            lines, cells = text.splitlines(), set(re.split(r"[\s,;\"/]+", text))
            if not lines or cells & _SPLIT_WORDS or "fold" in lines[0]:
                continue
            is_about_all = len(lines) >= _NEARLY_ALL * len(images)
            says_more = {*words_of(file.stem)} & (_SPLIT_WORDS | MASK_WORDS)
            if (is_about_all and not says_more) or (
                _RUNS.search(lines[0]) and split_named(file.stem) != "val"
            ):
                yield file
