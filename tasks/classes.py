"""What the readers share about classes: a TAO spec's own (`--spec`), and checks on the data's."""

from collections.abc import Collection, Sequence
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.layouts.lists import ListedItem
from sweeper.data.layouts.names import label_key
from sweeper.data.layouts.notes import Notes

SPEC_CLASSES = DataOption(
    "spec_classes", "Each class of the labels, and what it is trained as; --spec sets it", "mapping"
)


def present_classes(written: Collection[str], options: DataOptions, notes: Notes) -> dict[str, str]:
    """The class to train for each name in the labels; empty to train the data's own classes."""
    table = {label_key(name): it for name, it in options.mapping(SPEC_CLASSES.name).items()}
    present = {name: table[label_key(name)] for name in written if label_key(name) in table}
    if table and not present:
        note_unfit(options, notes)
    elif absent := sorted({*table.values()} - {*present.values()}):
        notes.problem(f"Classes of the spec that the data lacks: {some_of(absent, 8)}.")
    return present


def note_unfit(options: DataOptions, notes: Notes) -> None:
    """Tells the user that the spec's classes are not used."""
    names = some_of(list(dict.fromkeys(options.mapping(SPEC_CLASSES.name).values())), 8)
    notes.problem(f"The spec's classes ({names}) do not fit this data, so its own are trained.")


def require_two_classes(classes: Collection[str], path: Path) -> None:
    """Refuses data with nothing to tell apart."""
    if len(classes) < 2:
        raise BadInputError(f"{path} has only the class {min(classes)!r}. At least two are needed.")


def note_nested_folders(nested: Sequence[ListedItem], notes: Notes) -> None:
    """Warns of items that lie deeper than their class folder, as their class may be misread."""
    if nested:
        notes.problem(
            f"{counted(len(nested), notes.noun)} in subfolders of a class: {nested[0].name} is "
            f"read as class {nested[0].label!r}. If that is wrong, use a CSV list."
        )
