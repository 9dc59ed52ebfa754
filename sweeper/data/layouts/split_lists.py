"""Text files that list a split's images, as VOC's `ImageSets` do."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text, some_of
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.names import SPLIT_NAMES, GivenSplit, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.table import MAX_BYTES
from sweeper.data.layouts.tree import DataFile, FileTree

LIST_OPTIONS = tuple(
    DataOption(f"{split}_list", f"A text file that names the {split} images, one a line")
    for split in ("train", "val")
)
_FILLERS = frozenset(
    "list files set ids images split names default autosplit fold".split()  # noqa: SIM905
)
_SUFFIXES = (".txt", ".lst", ".list")
_SEPARATOR = re.compile(r"[\s,;]+")


def listed_splits(
    tree: FileTree,
    images: Sequence[DataFile],
    options: DataOptions,
    voc_folder: str,
    notes: Notes,
    named: Sequence[DataFile] = (),
) -> dict[str, GivenSplit | None]:
    """Each image's split, by name: from lists where there are any, else from its folders.

    `named` are lists that the data set's own settings name.
    """
    splits = {image.name: image.split for image in images}
    lists = _given_lists(tree, options) or list(named)
    is_given = bool(lists)
    if not is_given and not any(f"{split}_images" in options for split in ("train", "val")):
        lists = _found_lists(tree, images, voc_folder)
    # Beside the lists that are read lie those of other folds, classes and tasks.
    homes = {_home(file) for file in lists}
    notes.use(*lists, *(it for it in tree.files if it.suffix in _SUFFIXES and _home(it) in homes))
    if not lists:
        return splits
    finder, listed, used = ImageFinder(images), dict[str, GivenSplit](), []
    # Validation last: an image that is also listed for training must not be trained on.
    for file in sorted(lists, key=lambda it: ("test", "train", "val").index(it.split or "train")):
        assert file.split is not None
        found, unknown = _images_in(file, finder)
        if not found and is_given:
            raise BadInputError(f"{file.path} names none of the images ({some_of(unknown)}).")
        for line in unknown:
            notes.case("line", f"of {file.name} naming no one image", line)
        if found:
            used.append(file.name)
        for image in found:
            if (listed.get(image.name), file.split) == ("train", "val"):
                notes.listed_for_both(image.name)
            listed[image.name] = file.split
    kinds = set(listed.values())
    if kinds & {"train", "val"} == {"train"} and (vals := list(filter(_is_filled_val_list, lists))):
        raise BadInputError(
            f"{vals[0].path} names none of the images, or each fits several. Mend or remove it."
        )
    if not used or (kinds == {"train"} and not is_given):
        return splits
    notes.reading.append(f"Splits are listed in {some_of(used, 4)}.")
    if "train" in kinds:
        return {
            name: listed.get(name, None if is_given or split == "train" else split)
            for name, split in splits.items()
        }
    return splits | listed


def _home(file: DataFile) -> str:
    """VOC's `ImageSets`, or else the list's own name without its split and its number."""
    before, found, _ = file.name.partition("ImageSets/")
    folder = file.name.rpartition("/")[0]
    words = (it for it in words_of(file.stem) if it not in SPLIT_NAMES and not it.isdigit())
    return before + found if found else f"{folder}/{[it for it in words if it != 'trainval']}"


def _is_filled_val_list(file: DataFile) -> bool:
    return file.split == "val" and file.path.stat().st_size > 2


def _given_lists(tree: FileTree, options: DataOptions) -> list[DataFile]:
    splits: tuple[GivenSplit, ...] = ("train", "val")
    return [
        replace(file, split=split)
        for split in splits
        if (written := options.text(f"{split}_list"))
        for file in tree.matching(f"{split}_list", written)
    ]


def _found_lists(tree: FileTree, images: Sequence[DataFile], voc_folder: str) -> list[DataFile]:
    """Find split lists by name, preferring `voc_folder`: VOC has them for each task and class."""
    stems = {image.stem for image in images}
    lists: list[DataFile] = []
    wholes: list[DataFile] = []
    for file in tree.files:
        is_text = file.suffix in _SUFFIXES
        if is_text and file.stem not in stems and not file.stem[:1].isdigit():
            words = [it for it in words_of(file.stem) if it not in _FILLERS and not it.isdigit()]
            if len(words) == 1 and words[0] in SPLIT_NAMES:
                lists.append(replace(file, split=SPLIT_NAMES[words[0]]))
            elif file.stem.lower() == "trainval":
                wholes.append(replace(file, split="train"))
    with_lists = {it.folders for it in lists if it.split in ("train", "val")}
    lists += [it for it in wholes if it.folders not in with_lists]
    own = [it for it in lists if it.folders[-1:] == (voc_folder,)]
    vals = [it.name for it in own or lists if it.split == "val"]
    if len({re.sub("[0-9]+(?=[^/]*$)", "", it) for it in vals}) < len(vals):
        raise BadInputError(
            f"{some_of(vals)} look like folds. Choose one: --data-option train_list=FILE "
            "--data-option val_list=FILE."
        )
    return own or lists


def _images_in(file: DataFile, finder: ImageFinder) -> tuple[list[DataFile], list[str]]:
    found, unknown = [], []
    for line in read_text(file.path, MAX_BYTES).split("\n"):
        if (line := line.strip()) and not line.startswith("#"):
            # A line may go on with a mask or a class.
            images = finder.named(line.strip('"'), file, file.split) or finder.named(
                _SEPARATOR.split(line)[0].strip('"'), file, file.split
            )
            if len(images) == 1:
                found += images
            else:
                unknown.append(line[:80])
    return found, unknown
