"""What a layout makes of a folder: its images, with mask files or with outlines to draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sweeper.data.layouts.finder import ImageFinder
from sweeper.data.layouts.registry import DataFolder
from sweeper.data.layouts.tree import DataFile

from ..annotations.labels import Annotations, Labels
from .finding import masks_among

_SNIFFED_FILES = 20


@dataclass(frozen=True)
class Listing:
    """A data set's images and their labels, with no image opened yet."""

    images: Sequence[DataFile]
    masks: dict[str, DataFile] = field(default_factory=dict)  # by the image's name
    legend: DataFile | None = None  # if the layout has its own
    outlines: Annotations | None = None
    is_stacked: bool = False  # whether outlines are listed from the lowest to the topmost

    def images_with_splits(self, keeps_own: bool) -> list[DataFile]:
        """Each image with the split that its labels state, or else its own folder, or theirs."""
        stated = self.outlines.splits if self.outlines else {}
        entries = self.outlines.entries if self.outlines else {}
        files = self.masks | {name: entry.file for name, entry in entries.items()}
        images = []
        for image in self.images:
            split = (image.split if keeps_own else None) or stated.get(image.name) or image.split
            split = split or (files[image.name].split if image.name in files else None)
            images.append(image if split == image.split else replace(image, split=split))
        return images

    def labels_of(self, name: str) -> Labels:
        """An image's outlines; none if it has no label file."""
        if not self.outlines or not (entry := self.outlines.entries.get(name)):
            return Labels()
        read_file = self.outlines.read_file
        return read_file(entry.file.path) if read_file else entry.labels or Labels()


def photographs(folder: DataFolder) -> list[DataFile]:
    """The images that outlines may be for, without any masks that have their stems."""
    if given := folder.tree.given("images", folder.options):
        return [it for it in given if it.is_image]
    pictures = [it for it in folder.tree.files if it.is_image]
    masks = {it.name for it in masks_among(pictures)}
    stems = {it.stem for it in pictures if it.name not in masks}
    return [it for it in pictures if it.name not in masks or it.stem not in stems]


def label_files(folder: DataFolder, suffix: str) -> list[DataFile]:
    """The files of this kind among those that the options name, or else among all."""
    files = folder.tree.given("labels", folder.options) or folder.tree.files
    return [it for it in files if it.suffix == suffix]


def own_label_files(folder: DataFolder, suffix: str) -> list[DataFile]:
    """Those of `label_files` that have an image's stem."""
    if not (files := label_files(folder, suffix)):
        return []
    images = folder.tree.given("images", folder.options) or folder.tree.files
    stems = {it.stem.casefold() for it in images if it.is_image}
    return [
        it for it in files if {it.stem.casefold(), it.stem.casefold().rpartition(".")[0]} & stems
    ]


def shared_label_files(folder: DataFolder, suffix: str) -> list[DataFile]:
    """Those of `label_files` that may label many images."""
    own = {it.name for it in own_label_files(folder, suffix)}
    return [it for it in label_files(folder, suffix) if it.name not in own]


def sample_of(files: Sequence[DataFile]) -> Sequence[DataFile]:
    """Enough files to tell their format by."""
    return files[:: 1 + len(files) // _SNIFFED_FILES]


def matched(
    files: Sequence[DataFile], images: Sequence[DataFile]
) -> list[tuple[DataFile, list[DataFile]]]:
    """Each label file with the images that it fits."""
    finder = ImageFinder(images)
    return [(it, finder.labelled_by(it)) for it in files]


def listing_difference(one: Listing, other: Listing) -> str | None:
    """How two readings differ in an image's split or in the classes of its objects, if they do."""
    if not (one.outlines and other.outlines):
        return "one has mask files"
    splits = {it.name: it.split for it in other.images_with_splits(keeps_own=False)}
    for image in one.images_with_splits(keeps_own=False):
        ours, theirs = ({*it.labels_of(image.name).names} for it in (one, other))
        if ours != theirs:
            return f"{image.name} has {sorted(ours)} in one and {sorted(theirs)} in the other"
        if splits.get(image.name, image.split) != image.split:
            return f"{image.name} is in different splits"
    return None
