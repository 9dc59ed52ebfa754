"""Tells masks from images, and pairs them."""

from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.finder import ImageFinder, pair_labels
from sweeper.data.layouts.names import MASK_WORDS, common_start, says_mask, words_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile, FileTree

_NOT_CLASSES = frozenset(
    ("instance", "instances", "object", "vis", "visualization", "viz", "panoptic", "depth")
)
# Of several masks of one image, the first of these: as in Cityscapes, VOC and SBD.
_PREFERRED = ("labeltrainids", "labelids", "segmentationclass/")

_Matches = list[tuple[DataFile, list[DataFile]]]  # masks, each with the images that it fits


class NoPairsError(BadInputError):
    """No image has a mask file."""


def find_pairs(
    tree: FileTree, options: DataOptions, notes: Notes
) -> tuple[list[DataFile], dict[str, DataFile]]:
    """The data set's images, and the mask for each image's name."""
    pictures = [it for it in tree.files if it.is_image]
    images, masks = (
        given and [it for it in given if it.is_image]
        for given in (tree.given("images", options), tree.given("labels", options))
    )
    is_chosen = masks is not None
    if masks is None:
        masks = masks_among(pictures)
    if images is None:
        guessed = {it.location for it in (*masks, *(masks_among(pictures) if is_chosen else ()))}
        images = [it for it in pictures if it.location not in guessed]
    else:
        taken = {it.location for it in masks}
        images = [it for it in images if it.location not in taken]
    if not pictures and not images:
        raise BadInputError(f"{tree.root} holds no images.")
    finder = ImageFinder(images)
    matches = [(it, finder.labelled_by(it, allows_suffix=True)) for it in masks]
    if not any(found for _, found in matches):
        example = f", such as {masks[0].name} and {images[0].name}" if masks and images else ""
        raise NoPairsError(
            f"found {counted(len(masks), 'mask')} and {counted(len(images), 'image')}{example}, "
            "and no pair of them. A mask is an image file with its image's stem, perhaps with a "
            "suffix. Polygons are read in the formats of COCO, YOLO, CVAT and LabelMe. "
            "Name the folders: --data-option images=FOLDER "
            "--data-option labels=FOLDER."
        )
    chosen = matches if is_chosen else _preferred_masks(matches, notes)
    return images, pair_labels(chosen, "mask", notes)


def has_class_masks(tree: FileTree, options: DataOptions) -> bool:
    """Whether any image has a mask file of classes, and not only one of instances or depth."""
    try:
        masks = find_pairs(tree, options, Notes("image"))[1].values()
    except NoPairsError:
        return False
    is_chosen = "labels" in options or "train_labels" in options
    return is_chosen or any(not _words_in(mask) & _NOT_CLASSES for mask in masks)


def _words_in(mask: DataFile) -> set[str]:
    return {word for name in (*mask.folders, mask.stem) for word in words_of(name)}


def masks_among(pictures: Sequence[DataFile]) -> list[DataFile]:
    """Guesses the masks: by folder names, else by file names, else a PNG beside a JPEG."""
    start = common_start(it.folders for it in pictures)
    by_folder = {it: says_mask(it[start:]) for it in {picture.folders for picture in pictures}}
    if len(set(by_folder.values())) > 1:
        return [it for it in pictures if by_folder[it.folders]]
    # `target1` is an image if there is a `target1_mask`.
    masked = {
        (file.folders, file.stem.rpartition("_")[0])
        for file in pictures
        if says_mask(file.stem.split("_")[-1:])
    }
    named = [
        file
        for file in pictures
        if MASK_WORDS.intersection(words_of(file.stem)) and (file.folders, file.stem) not in masked
    ]
    if 0 < len(named) < len(pictures):
        return named
    photos = {(it.folders, it.stem) for it in pictures if it.suffix != ".png"}
    return [it for it in pictures if it.suffix == ".png" and (it.folders, it.stem) in photos]


def _preferred_masks(matches: _Matches, notes: Notes) -> _Matches:
    """Keeps one kind of mask for each image, since many data sets have several."""

    def rank(mask: DataFile) -> int:
        name = mask.name.lower()
        preferred = next((at for at, it in enumerate(_PREFERRED) if it in name), len(_PREFERRED))
        return preferred + (10 if _words_in(mask) & _NOT_CLASSES else 0)

    ranks = [rank(mask) for mask, _ in matches]
    if len(set(ranks)) == 1:
        return matches
    best, least = dict[str, int](), min(ranks)
    for (_, found), mask_rank in zip(matches, ranks, strict=True):
        for image in found:
            best[image.name] = min(best.get(image.name, mask_rank), mask_rank)
    kept = [
        (mask, found)
        for (mask, found), mask_rank in zip(matches, ranks, strict=True)
        if mask_rank == (best[found[0].name] if found else least)
    ]
    if len(kept) < len(matches):
        notes.reading.append(
            f"There are several kinds of mask; those like {kept[0][0].name} are read "
            "(--data-option labels=PATTERN chooses others)."
        )
    return kept
