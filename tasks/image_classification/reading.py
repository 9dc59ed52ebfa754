"""Reads labelled images in any of `layouts/`, checked and split into training and validation."""

from sweeper.base.errors import BadInputError
from sweeper.data.index import DataIndex, DataRequest, natural_key
from sweeper.data.layouts.image_groups import GROUP_OPTION
from sweeper.data.layouts.image_set import ImageItem, index_images, open_all
from sweeper.data.layouts.lists import listed_difference
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Registry
from sweeper.data.layouts.split_lists import LIST_OPTIONS
from sweeper.data.layouts.splits import assign_splits
from sweeper.data.layouts.table import COLUMNS_OPTION
from sweeper.data.layouts.tree import PATH_OPTIONS
from sweeper.data.layouts.unused import AsRead, refuse_unused
from sweeper.data.media.image_file import open_image

from ..classes import require_two_classes

LAYOUTS = Registry(f"{__package__}.layouts", listed_difference)
_IMAGE_PATH_OPTIONS = [it for it in PATH_OPTIONS if it.name.endswith("images")]
DATA_OPTIONS = (*LAYOUTS.options, COLUMNS_OPTION, *_IMAGE_PATH_OPTIONS, *LIST_OPTIONS, GROUP_OPTION)


def read_images(request: DataRequest) -> DataIndex[ImageItem]:
    """Indexes the images at `request.path`, in whichever layout they are."""
    notes, folder = Notes("image"), DataFolder(request, has_class_folders=True)
    layout, rows = LAYOUTS.read(folder, notes)
    if not rows:
        raise BadInputError(f"{request.path} lists no images.")
    refuse_unused(folder, (AsRead(it.name, it.split, it.label) for it in rows), notes)
    listed = {it.name: it for it in rows}
    splits = assign_splits({it.name: it.split for it in rows}, notes)
    images = open_all(
        lambda name: open_image(listed[name].path, request.kept),
        list(splits),
        request.on_progress,
        notes,
    )
    items = [ImageItem(name, listed[name].label, it.checksum, it) for name, it in images.items()]
    classes = sorted({item.label for item in items}, key=natural_key)
    require_two_classes(classes, request.path)
    groups = {it.name: it.group for it in rows if it.group}
    return index_images(request, layout.title, items, splits, classes, notes, groups)
