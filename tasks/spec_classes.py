"""Classes as another trainer's settings name them, which may list some that the data lacks."""

from collections.abc import Collection

from sweeper.base.text import some_of
from sweeper.config.data_options import DataOption, DataOptions
from sweeper.data.layouts.names import plain
from sweeper.data.layouts.notes import Notes

SPEC_CLASSES = DataOption(
    "spec_classes", "Each class of the labels, and what it is trained as; --spec sets it", "mapping"
)


def present_classes(written: Collection[str], options: DataOptions, notes: Notes) -> dict[str, str]:
    """By the name in the labels. Empty if the data's own classes are to be trained."""
    table = {plain(name): it for name, it in options.mapping(SPEC_CLASSES.name).items()}
    present = {name: table[plain(name)] for name in written if plain(name) in table}
    if table and not present:
        note_unfit(options, notes)
    elif absent := sorted({*table.values()} - {*present.values()}):
        notes.problem(f"Classes of the spec that the data lacks: {some_of(absent, 8)}.")
    return present


def note_unfit(options: DataOptions, notes: Notes) -> None:
    names = some_of(list(dict.fromkeys(options.mapping(SPEC_CLASSES.name).values())), 8)
    notes.problem(f"The spec's classes ({names}) do not fit this data, so its own are trained.")
