"""Matching the entries of COCO files to images."""

from collections.abc import Sequence
from contextlib import suppress

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.make_split import GivenSplit
from sweeper.data.layouts.names import split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.pairing import several_images, two_labels
from sweeper.data.layouts.tree import Found

from .annotations import Annotations, Entry
from .formats import coco


def coco_files(files: Sequence[Found], notes: Notes) -> list[coco.CocoFile]:
    """A broken file that is not about labels must not stand in the way."""

    def is_candidate(file: Found) -> bool:
        with suppress(OSError), file.path.open("rb") as opened:
            start = opened.read(2**16).replace(b"\0", b"")
            return len(start) > 2**14 or b'"images"' in start or b'"annotations"' in start
        return True

    return coco.read_all(list(filter(is_candidate, files)), notes)


def from_coco(
    files: Sequence[coco.CocoFile], finder: ImageFinder, options: DataOptions, notes: Notes
) -> Annotations:
    entries: dict[str, Entry] = {}
    splits: dict[str, GivenSplit] = {}
    named = [
        (
            it,
            it.file.split
            if "train_labels" in options
            else split_named(it.file.stem) or it.file.split,
        )
        for it in files
    ]
    # Validation last: an image that is also listed for training must not be trained on.
    for read, split in sorted(named, key=lambda it: it[1] == "val"):
        if split is None and {"train", "val"} <= {it for _, it in named}:
            notes.problem(f"{read.file.name} is not read, as its name gives no split.")
            continue
        for written, labels in read.images:
            found = finder.named(written, read.file, split, may_resplit=False)
            if len(found) > 1:
                raise several_images(f"{written} in {read.file.name}", found)
            if not found:
                notes.case("image", f"listed in {read.file.name} but not found", written)
                continue
            if before := entries.get((image := found[0]).name):
                if before.file == read.file:
                    raise BadInputError(
                        f"{read.file.name} lists {image.name} twice. Keep one entry."
                    )
                if (splits.get(image.name), split) != ("train", "val"):
                    raise two_labels(image, before.file, read.file)
                notes.listed_for_both(image.name)
            entries[image.name] = Entry(read.file, labels, written)
            if split:
                splits[image.name] = split
    if not entries:
        first = next(it for it in files if it.images)
        raise BadInputError(
            f"none of the images that {first.file.name} lists is there, such as "
            f"{first.images[0][0]}. Name their folder: --data-option images=FOLDER."
        )
    notes.reading.append(f"Read {some_of(sorted({it.file.name for it in entries.values()}), 4)}.")
    classes = list(dict.fromkeys(name for it in files for name in it.classes))
    return Annotations("coco", entries, None, classes, splits)
