"""Reads a folder of images and labels into checked boxes, split into training and validation.

`sources.py` lists the images and label files, one of `layouts/` reads them, `comparing.py` holds a
second format against it, and `boxes.py` checks the boxes and numbers their classes.
"""

from collections.abc import Sequence
from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.index import DataIndex, DataRequest
from sweeper.data.layouts.class_choice import CLASS_OPTIONS, NAMES_OPTION
from sweeper.data.layouts.finder import leave_out_unlabelled
from sweeper.data.layouts.image_groups import GROUP_OPTION
from sweeper.data.layouts.image_set import index_images, open_all
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout, NoLayoutError, Registry
from sweeper.data.layouts.split_lists import LIST_OPTIONS
from sweeper.data.layouts.splits import assign_splits
from sweeper.data.layouts.table import COLUMNS_OPTION
from sweeper.data.layouts.tree import PATH_OPTIONS, DataFile
from sweeper.data.layouts.unused import AsRead, refuse_unused

from ..annotations import coco
from ..annotations.labels import Annotations
from ..classes import SPEC_CLASSES
from .boxes import boxed_images, open_labelled
from .comparing import difference
from .items import BoxedImage
from .sources import YAML_SUFFIXES, LabelledSet, sources_of

LAYOUTS = Registry(f"{__package__}.layouts", difference)
_LABEL_SUFFIXES = (".xml", ".txt", ".json", ".csv", ".tsv")
DATA_OPTIONS = (
    *LAYOUTS.options,
    DataOption("format", "The same as `layout`", choices=(*LAYOUTS.layouts,)),
    COLUMNS_OPTION,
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
    """Indexes the images and boxes at `request.path`: a folder, or a file of labels at its top."""
    notes, folder, options = Notes("image"), DataFolder(request), request.options
    layout, labelled = _read_layout(folder, notes)
    request, found = folder.request, labelled.annotations
    if "names" in options and found.format != "yolo":
        raise BadInputError(
            f"`names` is for YOLO's numbers. To rename classes of {layout.title}, use `class_map`."
        )
    images = labelled.split_images(notes)
    # Whoever names the labels or the splits has chosen among the files.
    if not any(it.name in options for it in PATH_OPTIONS if it.name != "images"):
        notes.use(*filter(coco.is_other_kind, folder.tree.files))
        refuse_unused(folder, (AsRead(it.name, it.split) for it in images), notes)
    used = _used_images(images, found, options, notes)
    used_splits = assign_splits({name: image.split for name, image in used.items()}, notes)
    opened = open_all(
        lambda name: open_labelled(used[name], found, request.kept),
        list(used_splits),
        request.on_progress,
        notes,
    )
    items, classes = boxed_images(opened, labelled, layout.title, options, notes)
    data = index_images(request, layout.title, items, used_splits, classes, notes)
    return replace(data, counted="boxes", folder=request.path)


def _read_layout(folder: DataFolder, notes: Notes) -> tuple[Layout[LabelledSet], LabelledSet]:
    if folder.named and folder.named.suffix not in (*YAML_SUFFIXES, *_LABEL_SUFFIXES):
        raise BadInputError(
            f"{folder.named.path} is not a file of labels. Pass the folder that holds the images "
            "as --data."
        )
    sources = sources_of(folder)
    try:
        return LAYOUTS.read(folder, notes, folder.options.text("format"))
    except NoLayoutError:
        titles = ", ".join(layout.title for layout in LAYOUTS.layouts.values())
        seen = [it.name for it in sources.files if it.suffix in _LABEL_SUFFIXES]
        examples = f"; there is {some_of(seen)}" if seen else ""
        advice = "If they are elsewhere: --data-option labels=FOLDER."
        if any(name.lower().endswith((".csv", ".tsv")) for name in seen):
            advice = (
                "To name a list's columns: --data-option "
                "columns=path:NAME,label:NAME,xmin:NAME,ymin:NAME,xmax:NAME,ymax:NAME."
            )
        raise BadInputError(
            f"found {counted(len(sources.images), 'image')}, such as {sources.images[0].name}, but "
            f"no labels for them ({titles}). A label file has its image's stem, or lists many "
            f"images{examples}. {advice}"
        ) from None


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
