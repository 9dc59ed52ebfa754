"""Listing every file once, with the split that its folders give it."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.index import DataRequest
from sweeper.data.layouts.names import GivenSplit, split_named, storable
from sweeper.data.media.images import IMAGE_SUFFIXES
from sweeper.data.media.video import VIDEO_SUFFIXES

SHEET_SUFFIX = ".contact-sheet.png"
DRAWN_SUFFIX, MASK_SUFFIX = ".predicted.jpg", ".predicted-mask.png"
_OUR_IMAGES = SHEET_SUFFIX, DRAWN_SUFFIX, MASK_SUFFIX
SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "lost+found", "__pycache__")
# These mark a folder of results, which may lie inside the data's.
_OUR_OWN = ("journal.db", "mlflow.db", "sweeper-mlflow.db")
_MAX_DEPTH = 16
_PATH = "a folder, a file or a pattern such as gt/*_ids.png, from the data's folder"
PATH_OPTIONS = tuple(
    DataOption(f"{prefix}{kind}", f"The {prefix.replace('_', ' ')}{kind}: {_PATH}")
    for prefix in ("", "train_", "val_")
    for kind in ("images", "labels")
)
SKIP_OPTION = DataOption(
    "skip_files", "Files or folders to pass over, by name or by a pattern such as old/*.txt", "list"
)


@dataclass(frozen=True, slots=True)
class DataFile:
    """One file of a data set. `location` is its whole path."""

    location: str
    name: str  # from the data's folder
    folders: tuple[str, ...]  # below the folder that was listed
    stem: str
    suffix: str  # in lower case
    split: GivenSplit | None

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def is_image(self) -> bool:
        return self.suffix in IMAGE_SUFFIXES

    @property
    def is_media(self) -> bool:
        return self.is_image or self.suffix in VIDEO_SUFFIXES


def data_file(path: Path) -> DataFile:
    """A file that is named on its own, as the only one of its folder."""
    name = storable(path.name)
    return DataFile(str(path), name, (), storable(path.stem), path.suffix.lower(), None)


class FileTree:
    """The visible `files` below a data set's folder, and the search for those that options name."""

    def __init__(self, request: DataRequest, has_class_folders: bool = False) -> None:
        """With `has_class_folders`, a folder called `train` may be a class and not a split."""
        self.root, self._on_progress = request.path, request.on_progress
        self._has_class_folders, self._count = has_class_folders, 0
        self.files = list(self._walk(self.root))
        for written in request.options.names(SKIP_OPTION.name):
            self._skip(storable(written).replace("\\", "/").removeprefix("./").rstrip("/"))

    def given(self, kind: str, options: DataOptions) -> list[DataFile] | None:
        """The `images` or `labels` that the options name; None if they name none."""
        splits: dict[str, GivenSplit] = {f"train_{kind}": "train", f"val_{kind}": "val"}
        named = {name: text for name in (kind, *splits) if (text := options.text(name))}
        if kind in named and len(named) > 1:
            raise BadInputError(f"give `{kind}`, or else `train_{kind}` and `val_{kind}`.")
        if list(named) == [f"val_{kind}"]:
            raise BadInputError(f"`val_{kind}` is given, so give `train_{kind}` too.")
        files: dict[str, DataFile] = {}
        for name, text in named.items():
            for found in self.matching(name, text):
                # One folder may hold both splits' images, which their labels then tell apart.
                split = None if found.name in files else splits.get(name) or found.split
                files[found.name] = replace(found, split=split)
        return list(files.values()) or None

    def matching(self, option: str, written: str) -> list[DataFile]:
        """The files that an option's value names: a folder, a file or a pattern."""
        path = self.root / Path(written.replace("\\", "/")).expanduser()
        if path.is_dir():
            found = list(self._walk(path))
        elif path.exists():
            found = list(self._files(path.parent, (), [path.name], self._split_above(path.parent)))
        else:
            parts = (path.relative_to(self.root) if self._holds(path) else path).parts
            fixed = next((at for at, it in enumerate(parts) if set(it) & set("*?[")), None)
            base = self.root.joinpath(*parts[:fixed])
            pattern = "/".join(parts[fixed:])
            inside = self._walk(base) if fixed is not None and base.is_dir() else ()
            # A star also stands for folders, which is what people mean by `gt/*.png`.
            found = [it for it in inside if fnmatchcase(it.location[len(str(base)) + 1 :], pattern)]
        if not found:
            raise BadInputError(f"the data option `{option}` finds no file at {path}.")
        return found

    def _skip(self, pattern: str) -> None:
        """A pattern that fits nothing is no fault: the file may have been removed since."""
        pattern = pattern.removeprefix(f"{self.root}/")
        self.files = [
            file
            for file in self.files
            if file.name != pattern
            and not fnmatchcase(file.name, pattern)
            and not fnmatchcase(file.name, f"{pattern}/*")
        ]

    def _holds(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def _walk(self, base: Path) -> Iterator[DataFile]:
        return self._descend(base, (), self._split_above(base), ())

    def _split_above(self, folder: Path) -> GivenSplit | None:
        parts = folder.relative_to(self.root).parts if self._holds(folder) else ()
        return next(filter(None, map(split_named, reversed(parts))), None)

    def _descend(
        self,
        folder: Path,
        folders: tuple[str, ...],
        split: GivenSplit | None,
        above: tuple[Path, ...],
    ) -> Iterator[DataFile]:
        if (real := folder.resolve()) in above or len(above) > _MAX_DEPTH:
            return  # a link that leads back up
        try:
            with os.scandir(folder) as listing:
                entries = sorted((it.name, it.is_dir()) for it in listing if _is_visible(it.name))
        except OSError as error:
            raise BadInputError(f"cannot read {folder}: {error.strerror}.") from None
        files = [name for name, is_folder in entries if not is_folder]
        if above and any(name in files for name in _OUR_OWN):
            return
        yield from self._files(folder, folders, files, split)
        inner = [name for name, is_folder in entries if is_folder]
        splits = self._splits_of(folder, inner, split)
        for name, own in zip(inner, splits, strict=True):
            below = (*folders, storable(name))
            if own and self._has_class_folders:  # which are either above it or below it
                below = () if _holds_classes(folder / name) else folders
            yield from self._descend(folder / name, below, own or split, (*above, real))

    def _splits_of(
        self, folder: Path, names: list[str], split: GivenSplit | None
    ) -> list[GivenSplit | None]:
        splits = [split_named(name) for name in names]
        if not self._has_class_folders or None not in splits:
            return splits
        are_several = splits.count(None) <= 2 and len({*splits} - {None}) > 1
        holds_classes = any(
            own and _holds_classes(folder / name) for name, own in zip(names, splits, strict=True)
        )
        is_among_few = split is None and splits.count(None) <= 2
        return splits if are_several or (is_among_few and holds_classes) else [None] * len(names)

    def _files(
        self, folder: Path, folders: tuple[str, ...], names: list[str], split: GivenSplit | None
    ) -> Iterator[DataFile]:
        inside = os.path.relpath(folder, self.root) if self._holds(folder) else str(folder)
        location, prefix = f"{folder}/", "" if inside == "." else f"{storable(inside)}/"
        for name in names:
            stem, dot, suffix = (safe := storable(name)).rpartition(".")
            suffix = sys.intern(f".{suffix.lower()}") if dot else ""
            yield DataFile(location + name, prefix + safe, folders, stem or safe, suffix, split)
        self._count += len(names)
        self._on_progress(self._count or 1, 0)


def _is_visible(name: str) -> bool:
    return not (name.startswith(".") or name.lower() in SYSTEM_NAMES or name.endswith(_OUR_IMAGES))


def _holds_classes(folder: Path) -> bool:
    """Whether a folder has several subfolders that are not just splits."""
    with suppress(OSError), os.scandir(folder) as listing:
        names = [it.name for it in listing if it.is_dir() and _is_visible(it.name)]
        return len(names) > 1 and not all(map(split_named, names))
    return False
