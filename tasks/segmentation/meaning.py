"""What the values of a data set's masks stand for: classes, or void."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sweeper.core.data_options import DataOptions
from sweeper.core.errors import BadInputError
from sweeper.core.knobs import parse_integer
from sweeper.core.text import some_of
from sweeper.data.class_choice import choose_classes
from sweeper.data.names import plain
from sweeper.data.notes import Notes

from .legend import Legend
from .masks import GREY, VOID, Census

Kind = Literal["index", "palette", "grey-level", "RGB"]

_VOID_NAMES = ("void", "ignore", "ignored", "unlabeled", "unlabelled", "__ignore__")
_VOC_VOID = 0xE0E0C0
_MOST_UNNAMED = 0.05  # of all pixels, in colours that the legend lacks
_RARE_COLOUR = 2e-5


@dataclass(frozen=True)
class Meaning:
    kind: Kind
    classes: list[str]
    numbers: dict[int, int]  # each value's class, or VOID

    def numbers_in(self, mask: Census) -> dict[int, int]:
        """By the file's own values."""
        return {own: self.numbers[it] for own, it in _common_values(mask, self.kind).items()}


def interpret(
    masks: Sequence[Census], legend: Legend | None, options: DataOptions, notes: Notes
) -> Meaning:
    kind, counts = _kind(masks, legend), Counter[int]()
    for mask in masks:
        for own, value in _common_values(mask, kind).items():
            counts[value] += mask.counts[own]
    threshold = _threshold(kind, counts, any(it.is_lossy for it in masks), options)
    merged = {value: value if threshold is None else int(value >= threshold) for value in counts}
    if threshold is not None:
        kind = "grey-level"
        notes.reading.append(
            f"Masks are read as black and white: levels from {threshold} up are class 1."
        )
        counts = Counter({0: 1, 1: 1})
    elif kind == "grey-level" and _are_indices(counts):
        kind = "index"
    names = _names(kind, counts, legend, options, notes)
    void = _void(kind, counts, names, options, notes)
    written = {
        value: names.get(value) or _spelt(value, kind) for value in [*names, *sorted(counts)]
    }
    if len(written) - len(void) > VOID and "classes" not in options:
        raise BadInputError(
            f"the masks hold {len(written):,} values, and up to {VOID} classes are read. If their "
            "edges are blended, name the real colours in a legend (--data-option legend=FILE), or "
            "for two classes pass --data-option threshold=128."
        )
    choice = choose_classes(
        [name for value, name in written.items() if value not in void], (), options, notes
    )
    numbers = {
        value: VOID if value in void else choice.numbers.get(name, VOID)
        for value, name in written.items()
    }
    seen = {numbers[value] for value in counts} - {VOID}
    if not 2 <= len(seen) <= len(choice.classes) <= VOID:
        values = some_of([_spelt(it, kind) for it in sorted(counts)], 8)
        raise BadInputError(
            f"the masks hold {values}, which makes {len(seen)} of the 2 to {VOID} classes that are "
            "needed."
        )
    rare = [value for value, count in counts.items() if count < _RARE_COLOUR * counts.total()]
    if kind in ("RGB", "grey-level") and not names and len(rare) > 2:
        notes.problem(
            f"{len(rare)} classes have hardly any pixels, as blended edges would: "
            f"{some_of([_spelt(it, kind) for it in rare])}. --data-option classes=... keeps only "
            "some."
        )
    return Meaning(kind, choice.classes, {value: numbers[it] for value, it in merged.items()})


def _kind(masks: Sequence[Census], legend: Legend | None) -> Kind:
    """A palette's numbers count only if all files agree: optimisers give each its own."""
    pairs = {pair for it in masks for pair in (it.palette or {}).items()}
    colours = {colour for _, colour in pairs}.union(
        *(it.counts for it in masks if it.channel == "colour")
    )
    is_grey = all(it == (it & 0xFF) * GREY for it in colours)
    has_one_palette = all(it.palette for it in masks) and len(pairs) == len(
        {number for number, _ in pairs}
    )
    if legend and legend.colours and len(colours & {*legend.colours}) > 1:
        return "RGB"
    if has_one_palette and not (is_grey and len(colours) == len(pairs)):
        return "palette"
    return "grey-level" if is_grey else "RGB"


def _common_values(mask: Census, kind: Kind) -> dict[int, int]:
    """From a file's own values to those of the whole data set."""
    if kind == "palette":
        return {it: it for it in mask.counts}
    if mask.palette is None and mask.channel != "colour":
        return {it: it * GREY if kind == "RGB" else it for it in mask.counts}
    colours = mask.palette or {it: it for it in mask.counts}
    return colours if kind == "RGB" else {own: it & 0xFF for own, it in colours.items()}


def _threshold(
    kind: Kind, counts: Counter[int], is_lossy: bool, options: DataOptions
) -> int | None:
    """For black and white that compression or resizing has blurred."""
    if (text := options.text("threshold")) is not None:
        if kind == "RGB":
            raise BadInputError("`threshold` is for grey masks, and these are in colour.")
        return parse_integer(text, "threshold", 1)
    if kind == "grey-level" and max(counts) <= 255:
        extreme = sum(count for value, count in counts.items() if not 12 < value < 243)
        has_ramp = sum(200 <= value < 255 for value in counts) >= 8
        if (has_ramp or is_lossy) and extreme > 0.85 * counts.total() and max(counts) > 200:
            return 128
    if is_lossy:
        raise BadInputError(
            "some masks are JPEG files, whose compression has changed their values. Export them "
            "as PNG, or if they have two classes pass --data-option threshold=LEVEL."
        )
    return None


def _are_indices(counts: Counter[int]) -> bool:
    """As opposed to levels that were spread out to be seen, such as 0, 128 and 255."""
    values = sorted(it for it in counts if it not in (255, 2**16 - 1))
    return len(values) > 1 and (
        values[-1] < 32 or min(b - a for a, b in itertools.pairwise(values)) <= 2
    )


def _names(
    kind: Kind, counts: Counter[int], legend: Legend | None, options: DataOptions, notes: Notes
) -> dict[int, str]:
    """By value, in the order of the classes."""
    if given := options.names("names"):
        legend = Legend("the data option `names`", dict(enumerate(given)), {})
    if legend is None:
        return {}
    names = legend.colours if kind == "RGB" else dict(sorted(legend.numbers.items()))
    if kind == "grey-level" and not {*counts} <= {*names}:  # named in rising order
        names = (
            dict(zip(sorted(counts), names.values(), strict=False))
            if len(names) == len(counts)
            else {}
        )
    if not names:
        unfit = f"{legend.origin} does not name the masks' {'colours' if kind == 'RGB' else f'{len(counts)} levels'}."
        if given or "legend" in options:
            raise BadInputError(
                f"{unfit} Name them one by one: --data-option "
                f"'class_map={{{_spelt(max(counts), kind)}: road}}'."
            )
        notes.problem(unfit)
    else:
        notes.reading.append(f"Class names are from {legend.origin}.")
    return names


def _void(
    kind: Kind, counts: Counter[int], names: dict[int, str], options: DataOptions, notes: Notes
) -> set[int]:
    unnamed = {*counts} - {*names} if names else set()
    if asked := options.names("void"):
        void = (
            set()
            if asked == ["none"]
            else {it for text in asked for it in _values_called(text, kind, names)}
        )
        if absent := void - {*counts} - {*names}:
            notes.problem(
                f"No mask has the void value {some_of([_spelt(it, kind) for it in absent])}."
            )
        why = "as you set it"
    else:
        void = {value for value, name in names.items() if plain(name) in _VOID_NAMES}
        void, why = void if len(names) - len(void) > 1 else set(), "by its name"
        if usual := _usual_void(kind, counts) - {*names}:
            void, why = void | usual, "by convention; --data-option void=none makes it a class"
    if void:
        listed = some_of([names.get(it) or _spelt(it, kind) for it in sorted(void)], 8)
        share = sum(counts[it] for it in void) / counts.total()
        notes.reading.append(
            f"Void, so neither trained on nor scored: {listed} ({share:.1%} of pixels), {why}."
        )
    elif asked or names or len(counts) <= 2:
        notes.reading.append("No value is void.")
    else:
        example = _spelt(min(counts) if kind == "RGB" else max(counts), kind)
        notes.problem(
            f"Every mask value is read as a class. If one marks unlabelled pixels, as {example} "
            f"might, pass --data-option void={example.lstrip('#') if kind == 'RGB' else example}; "
            "if none does, void=none."
        )
    if not (unnamed := unnamed - void):
        return void
    listed, share = (
        some_of([_spelt(it, kind) for it in sorted(unnamed)]),
        sum(counts[it] for it in unnamed) / counts.total(),
    )
    if kind != "RGB" or share > _MOST_UNNAMED:
        notes.problem(
            f"Values without a name are classes of their own ({share:.1%} of pixels; see the data "
            f"option `void`): {listed}"
        )
        return void
    notes.problem(f"Colours without a name are void ({share:.2%} of pixels): {listed}")
    return void | unnamed


def _usual_void(kind: Kind, counts: Counter[int]) -> set[int]:
    if kind == "RGB":
        return {_VOC_VOID} & {*counts} if len(counts) > 2 else set()
    return {255, 2**16 - 1} & {max(counts)} if kind != "grey-level" and len(counts) > 2 else set()


def _values_called(text: str, kind: Kind, names: dict[int, str]) -> list[int]:
    if named := [value for value, name in names.items() if plain(name) == plain(text)]:
        return named
    if kind == "RGB" and (colour := re.fullmatch("#?([0-9a-fA-F]{6})", text)):
        return [int(colour[1], 16)]
    if kind != "RGB" and re.fullmatch("-?[0-9]{1,9}", text):
        return [int(text)]
    form = "a colour such as e0e0c0" if kind == "RGB" else "a value such as 11"
    raise BadInputError(f"the data option `void`: {text!r} is neither a class's name nor {form}.")


def _spelt(value: int, kind: Kind) -> str:
    return f"#{value:06x}" if kind == "RGB" else str(value)
