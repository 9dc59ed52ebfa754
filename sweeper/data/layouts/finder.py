"""Matching label files, and names in lists, to images."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.layouts.names import GivenSplit, Place, key_words, place_of, split_named, storable
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.images import is_image

_MOST_SUFFIXES = 2


class ImageFinder:
    """Searches images by name. A search returns all best matches, so several mean it is unclear."""

    def __init__(self, images: Sequence[DataFile]) -> None:
        self._images = images
        self._by_name = {image.name: image for image in images}
        self._by_stem = _Lookup(images, str.casefold)
        self._splits = {image.split for image in images}

    @functools.cached_property
    def _by_words(self) -> "_Lookup":
        return _Lookup(self._images, key_words)

    def labelled_by(self, label: DataFile, allows_suffix: bool = False) -> list[DataFile]:
        """Find a label file's image by stem, and among namesakes by the most similar folder."""
        stem = label.stem.rpartition(".")[0] if is_image(label.stem) else label.stem
        place = place_of(label.folders)
        found = self._by_stem.nearest(stem, place, label.split)
        if allows_suffix:
            for shortened in (stem.rsplit("_", cuts)[0] for cuts in range(_MOST_SUFFIXES + 1)):
                found = found or self._by_stem.nearest(shortened, place, label.split)
                found = found or self._by_words.nearest(shortened, place, label.split)
        return found

    def named(
        self, written: str, origin: DataFile, split: GivenSplit | None, may_resplit: bool = True
    ) -> list[DataFile]:
        """Find the image that the file `origin` calls `written`: a stem, or any machine's path.

        With `may_resplit`, an image may lie in the folder of another split.
        """
        *folders, file = parts = posixpath.normpath(storable(written).replace("\\", "/")).split("/")
        home = origin.name.split("/")[:-1]
        for start in range(len(parts) - bool(folders)):
            for depth in range(len(home), -1 if folders else len(home) - 1, -1):
                if image := self._by_name.get("/".join(home[:depth] + parts[start:])):
                    return [image]
        stem = file.rpartition(".")[0] if is_image(file) else file
        place = place_of(tuple(folders) or origin.folders)
        if folders:
            split = next(filter(None, map(split_named, reversed(folders))), split)
        found = self._by_stem.nearest(stem, place, split)
        if may_resplit or split not in self._splits:
            # KITTI validates on a part of `training`, and `testing` has the same stems.
            found = found or self._by_stem.nearest(stem, place, "train")
            found = found or self._by_stem.nearest(stem, place, None)
        return [it for it in found if it.name.rpartition("/")[2] == file] or found


class _Lookup:
    """Images by a key of their stem, and then by their folders."""

    def __init__(self, images: Sequence[DataFile], key_of: Callable[[str], Hashable]) -> None:
        self._key_of = key_of
        self._namesakes: dict[Hashable, dict[Place, list[DataFile]]] = defaultdict(dict)
        self._places_with: dict[tuple[str, ...], set[Place]] = defaultdict(set)
        self._homes: dict[Place, set[Place] | None] = {}
        for image in images:
            place = place_of(image.folders)
            self._namesakes[key_of(image.stem)].setdefault(place, []).append(image)
            for folder in place:
                self._places_with[folder].add(place)

    def nearest(self, stem: str, place: Place, split: GivenSplit | None) -> list[DataFile]:
        namesakes = self._namesakes.get(self._key_of(stem), {})
        homes = self._homes_of(place)
        places = namesakes.keys() if homes is None else namesakes.keys() & homes
        fitting = [
            image
            for candidate in sorted(places)
            for image in namesakes[candidate]
            if split is None or image.split in (None, split)
        ]
        if len(fitting) < 2:
            return fitting
        ranks = [(it.split == split, _similarity(place, place_of(it.folders))) for it in fitting]
        best = max(ranks)
        return [image for image, rank in zip(fitting, ranks, strict=True) if rank == best]

    def _homes_of(self, place: Place) -> set[Place] | None:
        """A label below `cam1` is for an image below `cam1`, even if only `cam2` has its stem."""
        if place not in self._homes:
            shared = sorted(filter(None, map(self._places_with.get, place)), key=len)
            self._homes[place] = (set.intersection(*shared) or shared[0]) if shared else None
        return self._homes[place]


def _similarity(one: Place, other: Place) -> tuple[int, int]:
    words, others = ({word for folder in it for word in folder} for it in (one, other))
    return len(words & others), -len(words ^ others)


def pair_labels(
    matches: Iterable[tuple[DataFile, Sequence[DataFile]]], noun: str, notes: Notes
) -> dict[str, DataFile]:
    """Map image names to label files, given each label file with the images that it matches."""
    paired: dict[str, DataFile] = {}
    for label, images in matches:
        if len(images) > 1:
            raise several_images(label.name, images)
        if not images:
            notes.case(noun, "without an image", label.name)
        elif (first := paired.setdefault(images[0].name, label)) != label:
            raise two_labels(images[0], first, label)
    return paired


def several_images(label: str, images: Sequence[DataFile]) -> BadInputError:
    """Build the error for a label that matches more than one image."""
    return BadInputError(
        f"{label} could be for {some_of([it.name for it in images])}. Name the images: "
        "--data-option images=FOLDER, or a pattern such as 'photos/*.jpg'."
    )


def two_labels(image: DataFile, one: DataFile, other: DataFile) -> BadInputError:
    """Build the error for an image that has more than one label file."""
    return BadInputError(
        f"{image.name} has labels in both {one.name} and {other.name}. Name those to read: "
        "--data-option labels=FOLDER, a file, or a pattern such as 'gt/*_ids.png'. Labels that "
        "are kept class by class must be merged first."
    )


def leave_out_unlabelled(
    images: Sequence[DataFile], labelled: Mapping[str, object], noun: str, notes: Notes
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
