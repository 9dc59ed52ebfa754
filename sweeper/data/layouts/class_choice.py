"""From the classes that labels name to those that are trained: merged, ignored or left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.layouts.names import plain
from sweeper.data.layouts.notes import Notes

NAMES_OPTION = DataOption("names", "The names of classes 0, 1, 2 and so on", "list")
CLASS_OPTIONS = (
    DataOption("class_map", "Classes to rename or merge, such as {Van: Car}", "mapping"),
    DataOption("classes", "The only classes to train, after `class_map`, in this order", "list"),
)


@dataclass(frozen=True)
class ClassChoice:
    classes: list[str]
    numbers: dict[str, int]  # by the name in the labels; without what is not trained


def choose_classes(
    written: Sequence[str], ignored: Collection[str], options: DataOptions, notes: Notes
) -> ClassChoice:
    """`written` is in the order that classes should have. Options match in any letter case."""
    spelt: dict[str, str] = {}
    for name in written:
        if (first := spelt.setdefault(plain(name), name)) != name:
            notes.problem(f"The class {name!r} is taken to be {first!r}.")
    renamed = dict(spelt)
    for source, target in options.mapping("class_map").items():
        renamed[known(source, spelt, "class_map")] = spelt.get(plain(target), target)
    if changes := [f"{spelt[key]} as {it}" for key, it in renamed.items() if it != spelt[key]]:
        notes.reading.append(f"Classes are mapped: {some_of(changes, 8)}.")
    usable = [name for name in written if name not in ignored]
    targets = {plain(it): it for it in (renamed[plain(name)] for name in usable)}
    chosen = [known(name, targets, "classes") for name in options.names("classes")] or list(targets)
    places = {key: at for at, key in enumerate(dict.fromkeys(chosen))}
    if dropped := [name for key, name in targets.items() if key not in places]:
        notes.reading.append(f"Not among the chosen classes: {some_of(dropped, 8)}.")
    if not places:
        raise BadInputError("the labels hold no class to train.")
    numbers = {
        name: places[key] for name in usable if (key := plain(renamed[plain(name)])) in places
    }
    return ClassChoice([targets[key] for key in places], numbers)


def known(name: str, spelt: dict[str, str], option: str) -> str:
    """The key of a class that an option names."""
    if plain(name) not in spelt:
        raise BadInputError(
            f"the data option `{option}`: {unknown_name('class', name, spelt.values())}"
        )
    return plain(name)
