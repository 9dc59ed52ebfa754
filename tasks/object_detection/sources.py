"""The images and label files of a folder, matched once for all layouts to look at."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.finder import ImageFinder, pair_labels
from sweeper.data.layouts.names import GivenSplit, common_start, says_mask
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.split_lists import listed_splits
from sweeper.data.layouts.tree import DataFile

from ..annotations.labels import Annotations, LabelSource, Resize
from ..annotations.yolo import is_name_file

SNIFFED_FILES = 20  # that are looked into, to tell the format of all
YAML_SUFFIXES = (".yaml", ".yml")
_PER_IMAGE = (".xml", ".txt", ".json")

# A label file's content for resized images, each by the name that the file has for it.
Rewrite = Callable[[Path, Mapping[str, Resize]], bytes]


class Sources:
    """A data set's `images`, and the `files` that may label them. Get it with `sources_of`."""

    def __init__(self, folder: DataFolder) -> None:
        tree, options, named = folder.tree, folder.options, folder.named
        images = [it for it in tree.given("images", options) or tree.files if it.is_image]
        if not images:
            raise BadInputError(
                f"{folder.root} holds no images. Name their folder: --data-option images=FOLDER."
            )
        self.images, self.kept = _without_masks(images, tree.files), folder.request.kept
        self.tree, self.options = tree, options
        self.finder = ImageFinder(self.images)
        self.yaml = named.path if named and named.suffix in YAML_SUFFIXES else None
        given = tree.given("labels", options)
        self.files = given or ([named] if named and not self.yaml else tree.files)
        self.everything = list({it.location: it for it in (*tree.files, *self.files)}.values())

    @functools.cached_property
    def images_of(self) -> dict[DataFile, list[DataFile]]:
        """The images that each label file is named after, if any is."""
        files = (it for it in self.files if it.suffix in _PER_IMAGE)
        return {file: images for file in files if (images := self.finder.labelled_by(file))}

    def per_image(self, suffix: str) -> list[DataFile]:
        return [file for file in self.images_of if file.suffix == suffix]

    def lone(self, *suffixes: str) -> list[DataFile]:
        """The files that are named after no image, and so may label many."""
        return [it for it in self.files if it.suffix in suffixes and it not in self.images_of]

    def with_strays(self, files: Sequence[DataFile]) -> list[DataFile] | None:
        """These label files, and those beside them whose image is missing."""
        homes = {(file.folders, file.suffix) for file in files if file.folders}
        strays = (it for it in self.lone(*_PER_IMAGE) if (it.folders, it.suffix) in homes)
        return [*files, *itertools.filterfalse(is_name_file, strays)] or None

    def paired(self, files: Iterable[DataFile], notes: Notes) -> dict[str, LabelSource]:
        """Each image's label file, by the image's name."""
        matches = ((file, self.images_of.get(file, ())) for file in files)
        paired = pair_labels(matches, "label file", notes)
        return {name: LabelSource(file) for name, file in paired.items()}


@dataclass(frozen=True)
class LabelledSet:
    """What a layout reads. `rewrite` is None if its labels fit an image of any size."""

    sources: Sources
    annotations: Annotations
    rewrite: Rewrite | None

    def split_images(self, notes: Notes) -> list[DataFile]:
        """All images, each in the split that the data set gives it, if it gives one."""
        tree, options, found = self.sources.tree, self.sources.options, self.annotations
        images = [_with_split(image, found, options) for image in self.sources.images]
        splits = listed_splits(tree, images, options, "Main", notes, found.lists)
        return [_in_split(image, splits[image.name]) for image in images]


def _with_split(image: DataFile, found: Annotations, options: DataOptions) -> DataFile:
    """A data option's split wins, then the labels', then the folders' of the image and its file."""
    if image.split and "train_images" in options:
        return image
    entry = found.entries.get(image.name)
    split = found.splits.get(image.name) or image.split or (entry.file.split if entry else None)
    return _in_split(image, split)


def _in_split(image: DataFile, split: GivenSplit | None) -> DataFile:
    return image if split == image.split else replace(image, split=split)


_MATCHED: WeakKeyDictionary[DataFolder, Sources] = WeakKeyDictionary()


def sources_of(folder: DataFolder) -> Sources:
    """The folder's sources, which are kept as long as it is."""
    if folder not in _MATCHED:
        _MATCHED[folder] = Sources(folder)
    return _MATCHED[folder]


def images_labelled(folder: DataFolder, files: Sequence[DataFile]) -> int:
    """The `coverage` of a layout with a label file for each image."""
    images_of = sources_of(folder).images_of
    return len({image.name for file in files for image in images_of.get(file, ())})


def find_per_image(
    folder: DataFolder, suffix: str, is_own: Callable[[Path], bool]
) -> list[DataFile] | None:
    """The label files of a format that has its suffix to itself, if a sample bears it out."""
    sources = sources_of(folder)
    files = sources.per_image(suffix)
    spread = (*files[:: 1 + len(files) // SNIFFED_FILES], *files[:SNIFFED_FILES])
    return sources.with_strays(files) if any(is_own(it.path) for it in spread) else None


def _without_masks(images: Sequence[DataFile], files: Sequence[DataFile]) -> list[DataFile]:
    """Drops masks, which VOC has under the images' stems. A folder about face masks has labels."""
    start = common_start(it.folders for it in images)
    masked = {it for it in {image.folders for image in images} if says_mask(it[start:])}
    masked -= {it.folders for it in files if it.suffix in _PER_IMAGE}
    stems = {it.stem for it in images if it.folders not in masked}
    return [it for it in images if not (it.folders in masked and it.stem in stems)]
