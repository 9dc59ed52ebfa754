"""A folder for each class, perhaps under train and val, as torchvision's ImageFolder reads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sweeper.base.errors import BadInputError
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.names import GivenSplit, common_start, label_key
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.registry import DataFolder, Layout
from sweeper.data.layouts.split_lists import listed_splits
from sweeper.data.layouts.tree import DataFile

from ...classes import note_nested_folders
from ..sheets import refuse_unknown_columns

_NO_CLASS = ("images", "imgs", "img")
_EXPECTED = "<class>/<image>.jpg, or a CSV list with the columns `path` and `label`"


def _read(folder: DataFolder, _: Sequence[DataFile], notes: Notes) -> list[ListedItem]:
    tree, request = folder.tree, folder.request
    files = tree.given("images", request.options) or tree.files
    images = [it for it in files if it.is_image]
    if not images:
        raise BadInputError(f"{request.path} holds no images. Expected {_EXPECTED}.")
    below = _class_folders(images)
    for file in files:
        if not file.is_image and below.get(file.split, {}).get(file.folders):
            notes.case("stray file", "ignored", file.name)
    splits = listed_splits(tree, images, request.options, "Main", notes)
    rows = in_class_folders(images, splits, notes)
    if len({row.label for row in rows}) < 2:
        refuse_unknown_columns(folder, images)
    if not rows:
        raise BadInputError(
            f"the images in {request.path} are not in class folders. Expected {_EXPECTED}."
        )
    return rows


def in_class_folders(
    images: list[DataFile], splits: Mapping[str, GivenSplit | None], notes: Notes
) -> list[ListedItem]:
    """Label the images by their folders. `splits` has each one's split, by name."""
    below = _class_folders(images)
    rows, deeper = [], []
    has_training_folder = any(it.split == "train" for it in images)
    for image in images:
        if has_training_folder and not (image.split or splits[image.name]):
            notes.leave_out(image.name, "in no split")
        elif folders := below[image.split].get(image.folders):
            rows.append(ListedItem(image.path, image.name, folders[0], split=splits[image.name]))
            if len(folders) > 1:
                deeper.append(rows[-1])
        else:
            notes.leave_out(image.name, "in no class folder")
    note_nested_folders(deeper, notes)
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(row.label for row in rows):
        if (first := spellings.setdefault(label_key(label), label)) != label:
            raise BadInputError(
                f"the class folders {first!r} and {label!r} differ only in spelling. Rename one."
            )
    return rows


def _class_folders(
    images: list[DataFile],
) -> dict[GivenSplit | None, dict[tuple[str, ...], tuple[str, ...]]]:
    """For each split, each folder's path from its class on: without wrappers or `images`."""
    by_split: dict[GivenSplit | None, set[tuple[str, ...]]] = defaultdict(set)
    for image in images:
        by_split[image.split].add(image.folders)
    found = {}
    for split, paths in by_split.items():
        named = {path: tuple(it for it in path if it.lower() not in _NO_CLASS) for path in paths}
        # A picture beside the class folders, such as a preview, must not hide their wrapper.
        parents = {it[:end] for it in named.values() for end in range(len(it))}
        inner = [it for it in named.values() if it not in parents]
        start = min(common_start(inner), max(0, *(len(it) - 1 for it in inner)))
        found[split] = {path: it[start:] for path, it in named.items()}
    return found


LAYOUT = Layout(
    "folders", "class folders", _EXPECTED, lambda it: None if it.named else [], _read, rank=2
)
