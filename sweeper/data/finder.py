"""Which image a label file, or a name in a list, is about."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from sweeper.data.images import is_image
from sweeper.data.names import place_of, split_named, storable, telling_words
from sweeper.data.split import GivenSplit
from sweeper.data.tree import Found

_MOST_SUFFIXES = 2


class ImageFinder:
    """Each search gives every image that fits best: one, unless there is none or it is unclear."""

    def __init__(self, images: Sequence[Found]) -> None:
        self._images = images
        self._by_name = {image.name: image for image in images}
        self._by_stem = _Lookup(images, str.casefold)
        self._places = {(place_of(it.folders), it.split) for it in images}

    @functools.cached_property
    def _by_words(self) -> "_Lookup":
        return _Lookup(self._images, telling_words)

    def labelled_by(self, label: Found, allows_suffix: bool = False) -> list[Found]:
        """By stem. Where several images have it, the one in the most similar folder."""
        stem = label.stem.rpartition(".")[0] if is_image(label.stem) else label.stem
        place = place_of(label.folders)
        found = self._by_stem.nearest(stem, place, label.split)
        if allows_suffix:
            for shortened in (stem.rsplit("_", cuts)[0] for cuts in range(_MOST_SUFFIXES + 1)):
                found = found or self._by_stem.nearest(shortened, place, label.split)
                found = found or self._by_words.nearest(shortened, place, label.split)
        if (place, label.split) in self._places:  # or a stray label would take another's image
            found = [it for it in found if place_of(it.folders)[: len(place)] == place]
        return found

    def named(self, written: str, origin: Found, split: GivenSplit | None) -> list[Found]:
        """`origin` has `written` in it: a stem, or a path from anywhere, on any machine."""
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
        found = self._by_stem.nearest(stem, place, split) or self._by_stem.nearest(
            stem, place, None
        )
        return [it for it in found if it.name.rpartition("/")[2] == file] or found


class _Lookup:
    def __init__(self, images: Sequence[Found], key_of: Callable[[str], Hashable]) -> None:
        self._key_of = key_of
        self._anywhere: dict[Hashable, list[Found]] = defaultdict(list)
        self._at_place: dict[Hashable, list[Found]] = defaultdict(list)
        for image in images:
            self._anywhere[key_of(image.stem)].append(image)
        for key, namesakes in self._anywhere.items():
            for image in namesakes if len(namesakes) > 1 else ():
                self._at_place[key, place_of(image.folders)].append(image)

    def nearest(self, stem: str, place: tuple[str, ...], split: GivenSplit | None) -> list[Found]:
        key = self._key_of(stem)
        for images in (self._at_place.get((key, place), ()), self._anywhere.get(key, ())):
            if fitting := [it for it in images if split is None or it.split in (None, split)]:
                break
        if len(fitting) < 2:
            return fitting
        ranks = [(it.split == split, _likeness(place, place_of(it.folders))) for it in fitting]
        best = max(ranks)
        return [image for image, rank in zip(fitting, ranks, strict=True) if rank == best]


def _likeness(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[int, int]:
    return len({*one} & {*other}), -len({*one} ^ {*other})
