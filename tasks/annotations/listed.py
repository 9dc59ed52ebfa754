"""Label files that each list many images, and the search for those images."""

from collections.abc import Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.finder import ImageFinder, several_images, two_labels
from sweeper.data.layouts.names import GivenSplit, split_named
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile

from .labels import Annotations, Labels, LabelSource


@dataclass(frozen=True)
class ListedImages:
    """The labels in one file, or in one subset of it, not yet matched to image files."""

    format: str
    file: DataFile
    classes: list[str]  # in the order in which they are declared
    images: list[tuple[str, Labels]]  # by their names as written
    subset: str = ""

    def split(self, by_option: bool) -> GivenSplit | None:
        """With `by_option`, a data option has given the file its split."""
        stated = split_named(self.subset) or split_named(self.file.stem)
        return self.file.split if by_option else stated or self.file.split


def match_images(
    files: Sequence[ListedImages], finder: ImageFinder, options: DataOptions, notes: Notes
) -> Annotations:
    """Finds the image file for each entry of these files, and the split that their names give."""
    entries: dict[str, LabelSource] = {}
    splits: dict[str, GivenSplit] = {}
    named = [(read, read.split("train_labels" in options)) for read in files]
    stated = {split for _, split in named if split}
    is_divided = "train" in stated and len(stated) > 1
    # Validation last: an image that is also listed for training must not be trained on.
    for read, split in sorted(named, key=lambda it: it[1] == "val"):
        if split is None and not read.subset and is_divided:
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
            entries[image.name] = LabelSource(read.file, labels, written)
            if split:
                splits[image.name] = split
    if not entries:
        if (first := next((it for it in files if it.images), None)) is None:
            raise BadInputError(f"{files[0].file.name} lists no images.")
        raise BadInputError(
            f"none of the images that {first.file.name} lists is there, such as "
            f"{first.images[0][0]}. Name their folder: --data-option images=FOLDER."
        )
    notes.reading.append(f"Read {some_of(sorted({it.file.name for it in entries.values()}), 4)}.")
    classes = list(dict.fromkeys(name for it in files for name in it.classes))
    return Annotations(files[0].format, entries, None, classes, splits)
