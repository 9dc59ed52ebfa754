"""Reads images with masks or outlines, in any of `layouts/`, checked and split in two.

A layout lists the labels. `mask_items.py` then opens mask files, with `legend.py` for class names
and `meaning.py` for what each value stands for; `drawn_items.py` opens outlines.
"""

from collections.abc import Sequence
from dataclasses import replace

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption
from sweeper.data.index import DataIndex, DataRequest
from sweeper.data.layouts.class_choice import CLASS_OPTIONS, NAMES_OPTION
from sweeper.data.layouts.finder import leave_out_unlabelled
from sweeper.data.layouts.image_groups import GROUP_OPTION
from sweeper.data.layouts.image_set import index_images, rarest
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Registry
from sweeper.data.layouts.split_lists import LIST_OPTIONS, listed_splits
from sweeper.data.layouts.splits import assign_splits
from sweeper.data.layouts.tree import PATH_OPTIONS, DataFile
from sweeper.data.layouts.unused import AsRead, refuse_unused

from ..classes import SPEC_CLASSES
from .drawn_items import drawn_images
from .finding import has_class_masks
from .items import MaskedImage
from .layouts import mask_files, vistas
from .legend import legend_of
from .listing import Listing, listing_difference
from .mask_items import masked_images
from .side_files import side_files

LAYOUTS = Registry(f"{__package__}.layouts", listing_difference)
DATA_OPTIONS = (
    *LAYOUTS.options,
    DataOption("void", "Values, colours or classes that mark unlabelled pixels, or `none`", "list"),
    *PATH_OPTIONS,
    *LIST_OPTIONS,
    NAMES_OPTION,
    DataOption("legend", "The file that names the classes' values or colours, or `none`"),
    vistas.VERSION_OPTION,
    *CLASS_OPTIONS,
    SPEC_CLASSES,
    DataOption("threshold", "Read masks as two classes: below this level, and from it"),
    GROUP_OPTION,
)
_HOW_TO_READ = (
    "Name a split's lists (--data-option train_list=FILE --data-option val_list=FILE) or a legend "
    "(--data-option legend=FILE)"
)


def read_masks(request: DataRequest) -> DataIndex[MaskedImage]:
    """Indexes the images and their labels at `request.path`, in whichever layout they are."""
    notes, folder = Notes("image"), DataFolder(request)
    if folder.named and folder.named.suffix not in (".yaml", ".yml"):
        raise BadInputError(
            f"{request.path} is a file. Pass the folder that holds images and their labels, or "
            "YOLO's YAML file."
        )
    request, options = folder.request, folder.options
    layout, listing = LAYOUTS.read(folder, notes, _preferred_layout(folder, notes))
    _refuse_idle_options(folder, layout.name, listing)
    images = listing.images_with_splits(keeps_own="train_images" in options)
    lists = listing.outlines.lists if listing.outlines else ()
    splits = listed_splits(folder.tree, images, options, "Segmentation", notes, lists)
    legend = None if listing.outlines else legend_of(folder, notes, listing.legend)
    used = _labelled(images, listing, notes)
    notes.use(*side_files(folder.tree.files, list(used.values())))
    refuse_unused(folder, (AsRead(*it) for it in splits.items()), notes, _HOW_TO_READ)
    unused = [replace(it, split=splits[it.name]) for it in images if it.name not in used]
    leave_out_unlabelled(unused, used, "labels" if listing.outlines else "mask", notes)
    used_splits = assign_splits({name: splits[name] for name in used}, notes)
    used, title = {name: used[name] for name in used_splits}, layout.title
    if listing.outlines:
        items, classes = drawn_images(used, listing, request, notes)
    else:
        items, meaning = masked_images(used, listing.masks, legend, request, notes)
        classes, title = meaning.classes, title.replace("masks", f"{meaning.kind} masks")
    labels = rarest([list(it.class_counts(classes)) for it in items])
    items = [replace(item, label=label) for item, label in zip(items, labels, strict=True)]
    # Not by class: a resized copy may lose a few pixels of one, and must get the same split.
    data = index_images(request, title, items, used_splits, classes, notes, is_stratified=False)
    return replace(data, counted="pixels", folder=folder.root if folder.named else None)


def _preferred_layout(folder: DataFolder, notes: Notes) -> str | None:
    """Mask files come before outlines, from which their makers usually drew them."""
    if "layout" in folder.options:
        return None
    if folder.named:
        return "yolo"
    found = [it for it in LAYOUTS.layouts.values() if it.find(folder) is not None]
    if vistas.LAYOUT in found:
        return vistas.LAYOUT.name
    if found == [mask_files.LAYOUT] or not has_class_masks(folder.tree, folder.options):
        return None
    notes.reading.append(
        f"The mask files are read. --data-option layout={found[0].name} draws masks from the "
        "other labels instead."
    )
    return mask_files.LAYOUT.name


def _refuse_idle_options(folder: DataFolder, layout: str, listing: Listing) -> None:
    idle = {} if layout == "vistas" else {"version": "Mapillary Vistas"}
    if listing.outlines:
        idle |= dict.fromkeys(("legend", "threshold"), "mask files")
        idle |= {} if layout == "yolo" else {"names": "mask files and YOLO; `class_map` renames"}
    for name, purpose in idle.items():
        if name in folder.options:
            raise BadInputError(
                f"the data is read as {LAYOUTS.layouts[layout].title}, and the data option "
                f"`{name}` is for {purpose}."
            )


def _labelled(images: Sequence[DataFile], listing: Listing, notes: Notes) -> dict[str, DataFile]:
    """The images with labels. In YOLO's format, those beside them are all background."""
    found = listing.outlines
    labelled = found.entries if found else listing.masks
    is_yolo = found and found.format == "yolo"
    homes = {name.rpartition("/")[0] for name in labelled} if is_yolo else set()
    used = {
        it.name: it for it in images if it.name in labelled or it.name.rpartition("/")[0] in homes
    }
    for name in used.keys() - labelled.keys():
        notes.case("image", "without a label file, taken to be all background", name)
    return used
