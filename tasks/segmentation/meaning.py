"""Decides which class, or void, each value in a data set's masks stands for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.config.data_options import DataOptions
from sweeper.config.knobs import parse_integer
from sweeper.data.index import DataRequest
from sweeper.data.layouts.class_choice import choose_classes
from sweeper.data.layouts.notes import Notes

from ..classes import SPEC_CLASSES, note_unfit
from .legend import Legend
from .masks import (
    VOID,
    MaskHistogram,
    MaskKind,
    are_indices,
    common_values,
    kind_of,
    threshold_of,
    value_text,
)
from .void import is_ade_without_void, void_values

_RARE_COLOUR = 2e-5


@dataclass(frozen=True)
class MaskClasses:
    """A data set's classes, and the mask values that stand for each."""

    kind: MaskKind
    classes: list[str]
    numbers: dict[int, int]  # each value's class, or VOID

    def numbers_in(self, mask: MaskHistogram) -> dict[int, int]:
        """The class number for each value that this file stores."""
        return {own: self.numbers[it] for own, it in common_values(mask, self.kind).items()}


def interpret(
    masks: Sequence[MaskHistogram], legend: Legend | None, request: DataRequest, notes: Notes
) -> MaskClasses:
    """Works out the classes from the masks' values, the legend and the data options."""
    options = request.options
    kind, counts = kind_of(masks, legend), Counter[int]()
    for mask in masks:
        for own, value in common_values(mask, kind).items():
            counts[value] += mask.counts[own]
    threshold = threshold_of(kind, counts, any(it.is_lossy for it in masks), options)
    merged = {value: value if threshold is None else int(value >= threshold) for value in counts}
    if threshold is not None:
        kind = "grey-level"
        notes.reading.append(
            f"Masks are read as black and white: levels from {threshold} up are class 1."
        )
        counts = Counter({0: 1, 1: 1})
    elif kind == "grey-level" and are_indices(counts):
        kind = "index"
    if listed := _spec_classes(kind, counts, options, notes):
        classes = list(dict.fromkeys(options.mapping(SPEC_CLASSES.name).values()))
        numbers = {own: classes.index(listed[value]) for own, value in merged.items()}
        return MaskClasses(kind, classes, numbers)
    names = _class_names(kind, counts, legend, options, notes)
    if is_ade_without_void(masks, names):
        notes.reading.append("ADE20K's masks count its classes from 1, and the names from 0.")
        names = {value + 1: name for value, name in names.items()}
    unscored = {value for value, name in names.items() if legend and name in legend.unscored}
    void = void_values(masks, kind, counts, names, unscored, request, notes)
    written = {
        value: names.get(value) or value_text(value, kind) for value in [*names, *sorted(counts)]
    }
    if len(written) - len(void) > VOID and "classes" not in options:
        raise BadInputError(
            f"the masks hold {len(written):,} values, and up to {VOID} classes are read. If their "
            "edges are blended, name the real colours in a legend (--data-option legend=FILE), or "
            "for two classes pass --data-option threshold=128."
        )
    labelled = [name for value, name in written.items() if value not in void]
    choice = choose_classes(labelled, (), options, notes)
    numbers = {
        value: VOID if value in void else choice.numbers.get(name, VOID)
        for value, name in written.items()
    }
    seen = {numbers[value] for value in counts} - {VOID}
    if not 2 <= len(seen) <= len(choice.classes) <= VOID:
        values = some_of([value_text(it, kind) for it in sorted(counts)], 8)
        raise BadInputError(
            f"the masks hold {values}. Without what is void or not in `classes`, that leaves "
            f"{counted(len(seen), 'class')}, and 2 to {VOID} are needed. To merge some into a "
            "background, use `class_map`."
        )
    few = _RARE_COLOUR * counts.total()
    rare = [value for value, count in counts.items() if count < few]
    if kind in ("RGB", "grey-level") and not names and len(rare) > 2:
        examples = some_of([value_text(it, kind) for it in rare])
        notes.problem(
            f"{len(rare)} classes have hardly any pixels, as blended edges would: {examples}. "
            "--data-option classes=... keeps only some."
        )
    return MaskClasses(kind, choice.classes, {value: numbers[it] for value, it in merged.items()})


def _spec_classes(
    kind: MaskKind, counts: Counter[int], options: DataOptions, notes: Notes
) -> dict[int, str]:
    """Each value's class as in TAO's UNet: none is void, and the unlisted are the first."""
    if not (given := options.mapping(SPEC_CLASSES.name)):
        return {}
    table = {parse_integer(value, "a mask's value", 0): name for value, name in given.items()}
    if {*table} == {0, 1} and {*counts} == {0, 255}:
        table[255] = table[1]
    unlisted = sorted({*counts} - {*table})
    listed = {value: table.get(value, table[min(table)]) for value in counts}
    is_mostly_unlisted = 2 * sum(counts[it] for it in unlisted) > counts.total()
    if kind == "RGB" or is_mostly_unlisted or not 2 <= len({*listed.values()}) <= VOID:
        note_unfit(options, notes)
        return {}
    notes.reading.append("Classes are the spec's, and no value is void.")
    if unlisted:
        notes.problem(
            f"Mask values that the spec does not list count as {table[min(table)]}, as in TAO: "
            f"{some_of([str(it) for it in unlisted], 8)}."
        )
    return listed


def _class_names(
    kind: MaskKind, counts: Counter[int], legend: Legend | None, options: DataOptions, notes: Notes
) -> dict[int, str]:
    """Each value's name, from the option `names` or else the legend, in the order of classes."""
    if given := options.names("names"):
        legend = Legend("the data option `names`", dict(enumerate(given)), {})
    if legend is None:
        return {}
    if kind == "RGB" and (shared := sorted(legend.shared_colours & {*counts})):
        raise BadInputError(
            f"the masks hold colours, and {legend.origin} gives {value_text(shared[0], kind)} to "
            "several classes. Use the masks that hold class numbers, as they were published."
        )
    names = legend.colours if kind == "RGB" else dict(sorted(legend.numbers.items()))
    if kind == "grey-level" and not {*counts} <= {*names}:  # named in rising order
        fits = len(names) == len(counts)
        names = dict(zip(sorted(counts), names.values(), strict=True)) if fits else {}
    if not names:
        what = "colours" if kind == "RGB" else f"{len(counts)} levels"
        unfit = f"{legend.origin} does not name the masks' {what}."
        if given or "legend" in options:
            raise BadInputError(
                f"{unfit} Name them one by one: --data-option "
                f"'class_map={{{value_text(max(counts), kind)}: road}}'."
            )
        notes.problem(unfit)
    else:
        notes.reading.append(f"Class names are from {legend.origin}.")
    return names
