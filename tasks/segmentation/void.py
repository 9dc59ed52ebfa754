"""Finds the void: the mask values that mark pixels which nobody labelled."""

import re
from collections import Counter
from collections.abc import Sequence

from sweeper.base.errors import BadInputError
from sweeper.base.text import some_of
from sweeper.data.index import DataRequest
from sweeper.data.layouts.names import label_key
from sweeper.data.layouts.notes import Notes

from .masks import MaskHistogram, MaskKind, common_values, value_text

VOID_NAMES = ("void", "ignore", "ignored", "unlabeled", "unlabelled", "__ignore__")
_VOC_VOID = 0xE0E0C0
_ADE, _ADE_CLASSES = r"^ADE_(train|val)_", 150
# Public sets, by their files' names.
_KNOWN = {
    r"_gt(Fine|Coarse)_labelIds\.png$": {*range(7), 9, 10, 14, 15, 16, 18, 29, 30},
    _ADE: {0},
}
_MOST_UNNAMED = 0.05  # of all pixels, in colours that the legend lacks


def void_values(
    masks: Sequence[MaskHistogram],
    kind: MaskKind,
    counts: Counter[int],
    names: dict[int, str],
    unscored: set[int],
    request: DataRequest,
    notes: Notes,
) -> set[int]:
    """The void values: those that the user, the legend or a class's name says, or a convention.

    Where a wrong guess is likely and would spoil the score, it refuses the data and asks.
    """

    def described(values: set[int]) -> str:
        listed = some_of([names.get(it) or value_text(it, kind) for it in sorted(values)], 8)
        return f"{listed} ({_share(values, counts):.1%} of pixels)"

    options = request.options
    asked = options.names("void")
    given = {it for text in asked if text != "none" for it in _values_named(text, kind, names)}
    found = {"as you set it": given}  # by the reason that the user is told
    if absent := given - {*counts} - {*names}:
        notes.problem(f"No mask has the void value {described(absent)}.")
    if "none" not in asked:
        found["as the legend says"] = unscored
        named = {value for value, name in names.items() if label_key(name) in VOID_NAMES}
        found["by its name"] = named if len(names) - len(named) > 1 else set()
        meant = {*options.mapping("class_map"), *options.names("classes")}
        unnamed = _conventional(masks, kind, counts) - {*names}
        usual = {value for value in unnamed if value_text(value, kind) not in meant}
        found["by convention (--data-option void=none for no void)"] = usual
        if usual and not asked:
            _refuse_two_whites(masks, kind, counts)
    void: set[int] = set()
    for why, values in found.items():
        if new := values - void:
            notes.reading.append(
                f"Void, so neither trained on nor scored: {described(new)}, {why}."
            )
        void |= values
    if names and not asked and {*counts} - {*names} - void == {len(names)}:
        _refuse_if_shifted(names)
    if not void and (asked or names or len(counts) <= 2):
        notes.reading.append("No value is void.")
    elif not void:
        is_new = request.resumed_split is None and not request.is_stored
        if is_new and not ("classes" in options or "class_map" in options):
            _refuse_likely_void(masks, kind, counts)
        lowest, highest = (value_text(end(counts), kind) for end in (min, max))
        likely = (
            f"black: --data-option void={lowest[1:]}"
            if kind == "RGB"
            else f"the lowest or highest: --data-option void={highest}"
        )
        notes.problem(
            f"Every mask value is read as a class. Name any that marks unlabelled pixels, which "
            f"is often {likely}. If none does, pass void=none."
        )
    if not (unnamed := {*counts} - {*names} - void if names else set()):
        return void
    if kind == "RGB" and _share(unnamed, counts) <= _MOST_UNNAMED:
        notes.problem(f"Colours without a name are void: {described(unnamed)}")
        return void | unnamed
    notes.problem(
        f"Values without a name are classes, unless `void` names them: {described(unnamed)}"
    )
    return void


def is_ade_without_void(masks: Sequence[MaskHistogram], names: dict[int, str]) -> bool:
    """Whether these are ADE20K's masks, with names that leave out its 0, as Hugging Face's do."""
    is_ade = re.search(_ADE, masks[0].file.path.name)
    return bool(is_ade) and [*names] == [*range(_ADE_CLASSES)] and names[0] == "wall"


def _share(values: set[int], counts: Counter[int]) -> float:
    return sum(counts[it] for it in values) / counts.total()


def _conventional(masks: Sequence[MaskHistogram], kind: MaskKind, counts: Counter[int]) -> set[int]:
    if len(counts) <= 2:
        return set()
    name = masks[0].file.path.name
    known = (values for pattern, values in _KNOWN.items() if re.search(pattern, name))
    usual = {_VOC_VOID} if kind == "RGB" else next(known, set())
    if not usual and kind != "grey-level":
        usual = {255, 2**16 - 1} & {max(counts)}
    return usual & {*counts}


def _refuse_likely_void(
    masks: Sequence[MaskHistogram], kind: MaskKind, counts: Counter[int]
) -> None:
    """Asks about a value that looks void: black or the highest, and either set apart from the
    others or filling small gaps in nearly every mask. So may a class; only the user knows."""
    suspect = 0 if kind == "RGB" else max(counts)
    present = sum(suspect in common_values(mask, kind).values() for mask in masks) / len(masks)
    fills_gaps = len(counts) >= 6 and present >= 0.9 and _share({suspect}, counts) <= 0.1
    others = set(counts) - {suspect}
    is_apart = kind != "RGB" and others == set(range(len(others))) and suspect > len(others)
    if fills_gaps or is_apart:
        written = value_text(suspect, kind).removeprefix("#")
        raise BadInputError(
            f"the mask value {written} ({_share({suspect}, counts):.1%} of pixels, in "
            f"{present:.0%} of masks) may mark unlabelled pixels. If so, pass --data-option "
            f"void={written}. If it is a class, pass --data-option void=none."
        )


def _refuse_if_shifted(names: dict[int, str]) -> None:
    """The masks have one value more than there are names: is it the first or the last?"""
    if 0 in names and label_key(names[0]).strip("_") not in ("background", "bg", *VOID_NAMES):
        raise BadInputError(
            f"there are {len(names)} class names, and the masks go up to {len(names)}. If 0 is the "
            f"background and not {names[0]}, put `background` first among the names. If "
            f"{len(names)} is void, pass --data-option void={len(names)}; else void=none."
        )


def _refuse_two_whites(
    masks: Sequence[MaskHistogram], kind: MaskKind, counts: Counter[int]
) -> None:
    if {*counts} == {0, 1, 255} and not any(
        {1, 255} <= {*common_values(mask, kind).values()} for mask in masks
    ):
        raise BadInputError(
            "some masks hold 1 and others 255. If both mean the same, pass --data-option "
            "threshold=1; else void=255, or void=none for a class of its own."
        )


def _values_named(text: str, kind: MaskKind, names: dict[int, str]) -> list[int]:
    if named := [value for value, name in names.items() if label_key(name) == label_key(text)]:
        return named
    if kind == "RGB" and (colour := re.fullmatch("#?([0-9a-fA-F]{6})", text)):
        return [int(colour[1], 16)]
    if kind != "RGB" and re.fullmatch("-?[0-9]{1,9}", text):
        return [int(text)]
    form = "a colour such as e0e0c0" if kind == "RGB" else "a value such as 11"
    raise BadInputError(f"the data option `void`: {text!r} is neither a class's name nor {form}.")
