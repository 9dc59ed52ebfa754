"""Step 2 of a reader: giving each image one label file, and noting what is left over."""

from collections.abc import Iterable, Mapping, Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import Found


def one_each(
    matches: Iterable[tuple[Found, Sequence[Found]]], noun: str, notes: Notes
) -> dict[str, Found]:
    """Map image names to label files, given each label file with the images that it matches."""
    paired: dict[str, Found] = {}
    for label, images in matches:
        if len(images) > 1:
            raise several_images(label.name, images)
        if not images:
            notes.case(noun, "without an image", label.name)
        elif (first := paired.setdefault(images[0].name, label)) != label:
            raise two_labels(images[0], first, label)
    return paired


def several_images(label: str, images: Sequence[Found]) -> BadInputError:
    """Build the error for a label that matches more than one image."""
    return BadInputError(
        f"{label} could be for {some_of([it.name for it in images])}. Name the images: "
        "--data-option images=FOLDER, or a pattern such as 'photos/*.jpg'."
    )


def two_labels(image: Found, one: Found, other: Found) -> BadInputError:
    """Build the error for an image that has more than one label file."""
    return BadInputError(
        f"{image.name} has labels in both {one.name} and {other.name}. Name those to read: "
        "--data-option labels=FOLDER, a file, or a pattern such as 'gt/*_ids.png'. Labels that "
        "are kept class by class must be merged first."
    )


def leave_out_unlabelled(
    images: Sequence[Found], labelled: Mapping[str, object], noun: str, notes: Notes
) -> None:
    """Note the images without labels. For a test split that is usual, and no problem."""
    tests = 0
    for image in (it for it in images if it.name not in labelled):
        if image.split == "test":
            tests += 1
        else:
            notes.leave_out(image.name, f"no {noun}")
    if tests:
        notes.reading.append(f"Test images without labels ({tests:,}) are left out.")
