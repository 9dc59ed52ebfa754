"""The named layouts of a task's data, and the choice among those that recognise a folder."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOption
from sweeper.data.index import DataRequest
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import SKIP_OPTION, DataFile, FileTree, data_file

T = TypeVar("T")


class NoLayoutError(BadInputError):
    """No layout recognises the data. A task may have more to say."""


class DataFolder:
    """What `--data` names. If that is a file, it is `named`, and `root` is its folder."""

    def __init__(self, request: DataRequest, has_class_folders: bool = False) -> None:
        self.named = data_file(request.path) if request.path.is_file() else None
        self.root = request.path.parent if self.named else request.path
        self.request, self.options = replace(request, path=self.root), request.options
        self._has_class_folders = has_class_folders

    @functools.cached_property
    def tree(self) -> FileTree:
        """Listed only on demand, since a named list may lie in a home folder."""
        return FileTree(self.request, self._has_class_folders)

    def with_suffix(self, *suffixes: str) -> list[DataFile]:
        """The files of these kinds that may hold the labels: if one is named, only that."""
        files = [self.named] if self.named else self.tree.files
        return [file for file in files if file.suffix in suffixes]


@dataclass(frozen=True)
class Layout(Generic[T]):
    """One way in which data sets are laid out.

    `find` takes a quick look, and gives the files of labels and splits that `read` then gets, or
    None if the folder is not of this layout. Class folders are found with no file at all.
    """

    name: str  # as `--data-option layout=NAME` takes it
    title: str
    expects: str  # what `find` looks for, to follow "It expects"
    find: Callable[[DataFolder], Sequence[DataFile] | None]
    read: Callable[[DataFolder, Sequence[DataFile], Notes], T]
    rank: int = 0  # of layouts that find the same files or read the same, the lowest is used
    # How many items the files label. Where a task's layouts say, the fullest is the one used.
    coverage: Callable[[DataFolder, Sequence[DataFile]], int] | None = None


class Registry(Generic[T]):
    """A task's layouts: the `LAYOUT` of each module in a package."""

    def __init__(self, package: str, difference: Callable[[T, T], str | None]) -> None:
        """`difference` says how two readings of one folder disagree, if they do."""
        names = (it.name for it in pkgutil.iter_modules(importlib.import_module(package).__path__))
        modules = (importlib.import_module(f"{package}.{name}") for name in names)
        found: list[Layout[T]] = [it.LAYOUT for it in modules if hasattr(it, "LAYOUT")]
        self.layouts = {it.name: it for it in sorted(found, key=lambda it: (it.rank, it.name))}
        self._difference = difference

    @property
    def options(self) -> tuple[DataOption, ...]:
        """The data options that every task with layouts has."""
        return DataOption(
            "layout", "How the data is laid out", choices=(*self.layouts,)
        ), SKIP_OPTION

    def read(
        self, folder: DataFolder, notes: Notes, wanted: str | None = None
    ) -> tuple[Layout[T], T]:
        """Read the folder in the layout that is asked for, or else in the one that it has."""
        if wanted := folder.options.text("layout") or wanted:
            return self._read_as(self.layouts[wanted], folder, notes)
        found: list[tuple[Layout[T], Sequence[DataFile]]] = []
        for layout in self.layouts.values():
            try:
                files = layout.find(folder)
            except BadInputError:
                if not any(theirs for _, theirs in found):
                    raise
                continue  # a general layout may fail on a known set's files
            if files is not None and not any(_covers(theirs, files) for _, theirs in found):
                found.append((layout, files))
        if not found:
            titles = ", ".join(layout.title for layout in self.layouts.values())
            raise NoLayoutError(f"{folder.root} is in none of the known layouts ({titles}).")
        for _, files in found:
            notes.use(*files)
        if len(found) > 1:
            found.sort(key=lambda it: -it[0].coverage(folder, it[1]) if it[0].coverage else 0)
        (layout, files), *others = found
        content = layout.read(folder, files, notes)
        for other, files in [] if folder.request.is_stored else others:
            if why := self._disagreement(content, other, files, folder, notes):
                raise BadInputError(
                    f"{folder.root} can be read as {layout.title} or, from "
                    f"{some_of([it.name for it in files], 2)}, as {other.title}, and {why}. "
                    f"Choose one: --data-option layout={layout.name} or layout={other.name}."
                )
            notes.reading.append(f"The labels as {other.title} say the same.")
        return layout, content

    def _read_as(self, layout: Layout[T], folder: DataFolder, notes: Notes) -> tuple[Layout[T], T]:
        """A chosen layout also settles the files of the others."""
        if (files := layout.find(folder)) is None:
            raise BadInputError(
                f"{folder.root} is not laid out as {layout.title}. It expects {layout.expects}."
            )
        for other in self.layouts.values():
            try:
                notes.use(*(files if other is layout else other.find(folder) or ()))
            except BadInputError:
                continue  # a fault in files that the user has chosen not to read
        return layout, layout.read(folder, files, notes)

    def _disagreement(
        self,
        content: T,
        other: Layout[T],
        files: Sequence[DataFile],
        folder: DataFolder,
        notes: Notes,
    ) -> str | None:
        theirs = Notes(notes.noun)
        try:
            difference = self._difference(content, other.read(folder, files, theirs))
        except BadInputError as error:
            return f"the second cannot be compared: {str(error).rstrip('.')}"
        notes.used |= theirs.used
        return difference and f"the two disagree: {difference}"


def _covers(some: Sequence[DataFile], others: Sequence[DataFile]) -> bool:
    return {it.location for it in some} >= {it.location for it in others}
