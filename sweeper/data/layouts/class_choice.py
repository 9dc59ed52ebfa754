"""Choosing the classes to train, which options may merge or leave out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.layouts.names import label_key
from sweeper.data.layouts.notes import Notes

NAMES_OPTION = DataOption("names", "The names of classes 0, 1, 2 and so on", "list")
CLASS_OPTIONS = (
    DataOption("class_map", "Classes to rename or merge, such as {Van: Car}", "mapping"),
    DataOption("classes", "The only classes to train, after `class_map`, in this order", "list"),
)


@dataclass(frozen=True)
class ClassChoice:
    """The classes to train, and which of them each name in the labels stands for."""

    classes: list[str]
    numbers: dict[str, int]  # by the name in the labels; without what is not trained


def choose_classes(
    written: Sequence[str], ignored: Collection[str], options: DataOptions, notes: Notes
) -> ClassChoice:
    """Apply `class_map` and `classes`, in any letter case, to `written`, keeping its order."""
    spelt: dict[str, str] = {}
    for name in written:
        if (first := spelt.setdefault(label_key(name), name)) != name:
            notes.problem(f"The class {name!r} is taken to be {first!r}.")
    renamed = dict(spelt)
    for source, target in options.mapping("class_map").items():
        renamed[known_class(source, spelt, "class_map")] = spelt.get(label_key(target), target)
    if changes := [f"{spelt[key]} as {it}" for key, it in renamed.items() if it != spelt[key]]:
        notes.reading.append(f"Classes are mapped: {some_of(changes, 8)}.")
    usable = [name for name in written if name not in ignored]
    targets = {label_key(it): it for it in (renamed[label_key(name)] for name in usable)}
    chosen = [known_class(name, targets, "classes") for name in options.names("classes")] or list(
        targets
    )
    places = {key: at for at, key in enumerate(dict.fromkeys(chosen))}
    if dropped := [name for key, name in targets.items() if key not in places]:
        notes.reading.append(f"Not among the chosen classes: {some_of(dropped, 8)}.")
    if not places:
        raise BadInputError("the labels hold no class to train.")
    numbers = {
        name: places[key]
        for name in usable
        if (key := label_key(renamed[label_key(name)])) in places
    }
    return ClassChoice([targets[key] for key in places], numbers)


def known_class(name: str, spelt: dict[str, str], option: str) -> str:
    """The key in `spelt` of a class that a data option names. An unknown one is bad input."""
    if label_key(name) not in spelt:
        unknown = unknown_name("class", name, spelt.values())
        raise BadInputError(f"the data option `{option}`: {unknown}")
    return label_key(name)
