"""Step 2 of a reader: matching label files, and names in lists, to images."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from sweeper.data.layouts.make_split import GivenSplit
from sweeper.data.layouts.names import Place, place_of, split_named, storable, telling_words
from sweeper.data.layouts.tree import Found
from sweeper.data.media.images import is_image

_MOST_SUFFIXES = 2


class ImageFinder:
    """Searches images by name. A search returns all best matches, so several mean it is unclear."""

    def __init__(self, images: Sequence[Found]) -> None:
        self._images = images
        self._by_name = {image.name: image for image in images}
        self._by_stem = _Lookup(images, str.casefold)
        self._splits = {image.split for image in images}

    @functools.cached_property
    def _by_words(self) -> "_Lookup":
        return _Lookup(self._images, telling_words)

    def labelled_by(self, label: Found, allows_suffix: bool = False) -> list[Found]:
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
        self, written: str, origin: Found, split: GivenSplit | None, may_resplit: bool = True
    ) -> list[Found]:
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

    def __init__(self, images: Sequence[Found], key_of: Callable[[str], Hashable]) -> None:
        self._key_of = key_of
        self._namesakes: dict[Hashable, dict[Place, list[Found]]] = defaultdict(dict)
        self._places_with: dict[tuple[str, ...], set[Place]] = defaultdict(set)
        self._homes: dict[Place, set[Place] | None] = {}
        for image in images:
            place = place_of(image.folders)
            self._namesakes[key_of(image.stem)].setdefault(place, []).append(image)
            for folder in place:
                self._places_with[folder].add(place)

    def nearest(self, stem: str, place: Place, split: GivenSplit | None) -> list[Found]:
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
