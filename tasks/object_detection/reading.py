"""Reads a folder of images and labels into checked boxes, split into training and validation.

`finding.py` detects the label format and matches its files to images, `formats/` parses them (add a
format there), and `boxes.py` checks the boxes and numbers their classes.
"""

from collections.abc import Sequence
from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.index import DataIndex, DataRequest
from sweeper.data.layouts.class_choice import CLASS_OPTIONS, NAMES_OPTION
from sweeper.data.layouts.finder import leave_out_unlabelled
from sweeper.data.layouts.image_groups import GROUP_OPTION
from sweeper.data.layouts.image_set import index_images, open_all
from sweeper.data.layouts.names import GivenSplit, common_start, says_mask
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.split_lists import LIST_OPTIONS, listed_splits
from sweeper.data.layouts.splits import assign_splits
from sweeper.data.layouts.tree import PATH_OPTIONS, DataFile, FileTree

from ..annotations.labels import Annotations
from ..classes import SPEC_CLASSES
from .boxes import boxed_images, open_labelled
from .finding import find_annotations
from .formats import FORMATS
from .items import BoxedImage

DATA_OPTIONS = (
    DataOption("format", "Which labels to read", choices=tuple(FORMATS)),
    *PATH_OPTIONS,
    *LIST_OPTIONS,
    NAMES_OPTION,
    *CLASS_OPTIONS,
    SPEC_CLASSES,
    DataOption("ignore", "Classes whose boxes are regions to ignore, or `none`", "list"),
    DataOption(
        "unlabelled", "What an image without a label file is", choices=("skip", "background")
    ),
    GROUP_OPTION,
)


def read_boxes(request: DataRequest) -> DataIndex[BoxedImage]:
    """Indexes the images and boxes at `request.path`: a folder, or a YOLO data set's YAML file."""
    notes, options, yaml = Notes("image"), request.options, None
    if request.path.is_file():
        if request.path.suffix.lower() not in (".yaml", ".yml"):
            raise BadInputError(
                f"{request.path} is a file. Pass the folder that holds the images as --data, and "
                "if need be this file as --data-option labels=FILE."
            )
        yaml, request = request.path, replace(request, path=request.path.parent)
    tree = FileTree(request)
    images = [it for it in tree.given("images", options) or tree.files if it.is_image]
    if not images:
        raise BadInputError(
            f"{request.path} holds no images. Name their folder: --data-option images=FOLDER."
        )
    images = _without_masks(images, tree.files)
    files = tree.given("labels", options) or tree.files
    everything = list({it.location: it for it in (*tree.files, *files)}.values())
    found = find_annotations(images, files, everything, options, yaml, notes)
    if "names" in options and found.format != "yolo":
        raise BadInputError(
            f"`names` is for YOLO's numbers. To rename classes of {FORMATS[found.format]}, use "
            "`class_map`."
        )
    images = [_with_split(image, found, options) for image in images]
    splits = listed_splits(tree, images, options, "Main", notes, found.lists)
    images = [_in_split(image, splits[image.name]) for image in images]
    used = _used_images(images, found, options, notes)
    used_splits = assign_splits({name: image.split for name, image in used.items()}, notes)
    opened = open_all(
        lambda name: open_labelled(used[name], found, request.kept),
        list(used_splits),
        request.on_progress,
        notes,
    )
    items, classes = boxed_images(opened, found, options, notes)
    data = index_images(request, FORMATS[found.format], items, used_splits, classes, notes)
    return replace(data, counted="boxes", folder=request.path)


def _without_masks(images: Sequence[DataFile], files: Sequence[DataFile]) -> list[DataFile]:
    """Drops masks, which VOC has under the images' stems. A folder about face masks has labels."""
    start = common_start(it.folders for it in images)
    masked = {it for it in {image.folders for image in images} if says_mask(it[start:])}
    masked -= {it.folders for it in files if it.suffix in (".xml", ".txt", ".json")}
    stems = {it.stem for it in images if it.folders not in masked}
    return [it for it in images if not (it.folders in masked and it.stem in stems)]


def _with_split(image: DataFile, found: Annotations, options: DataOptions) -> DataFile:
    """A data option's split wins, then the labels', then the folders' of the image and its file."""
    if image.split and "train_images" in options:
        return image
    entry = found.entries.get(image.name)
    split = found.splits.get(image.name) or image.split or (entry.file.split if entry else None)
    return _in_split(image, split)


def _in_split(image: DataFile, split: GivenSplit | None) -> DataFile:
    return image if split == image.split else replace(image, split=split)


def _used_images(
    images: Sequence[DataFile], found: Annotations, options: DataOptions, notes: Notes
) -> dict[str, DataFile]:
    """The labelled images, and those taken as empty: by default only in YOLO's format."""
    unlabelled = options.text("unlabelled")
    homes = {it.name.rpartition("/")[0] for it in images if it.name in found.entries}

    def is_background(image: DataFile) -> bool:
        if image.name.rpartition("/")[0] in homes:
            return unlabelled == "background" or (unlabelled is None and found.format == "yolo")
        return unlabelled == "background" and image.split != "test"

    used = {it.name: it for it in images if it.name in found.entries or is_background(it)}
    taken = "without a label file, taken to be empty (or pass --data-option unlabelled=skip)"
    for name in used.keys() - found.entries.keys() if unlabelled is None else ():
        notes.case("image", taken, name)
    lacking = "labels; --data-option unlabelled=background takes them as empty"
    leave_out_unlabelled(images, used, lacking, notes)
    return used
