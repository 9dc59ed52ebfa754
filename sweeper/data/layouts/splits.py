"""Putting items on the two sides of a split, given or made, and checking what leaks across."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.data.index import DataRequest, ItemT, Split
from sweeper.data.layouts.make_split import GivenSplit, choose_val_groups
from sweeper.data.layouts.notes import Notes


@dataclass(frozen=True)
class Groups:
    """Which items show the same subject or scene."""

    names: Sequence[str]  # an item each
    origin: str  # in words


def sides_of(given: Mapping[str, GivenSplit | None], notes: Notes) -> dict[str, Split | None]:
    """By name, without what is left out. All are None where a split has to be made."""
    counts = Counter(given.values())
    val: GivenSplit = "val" if counts["val"] else "test"
    if len(counts) == 1 or not counts[val]:
        if counts["val"] or counts["test"]:
            notes.reading.append(f"All {notes.noun}s are in the {val} split, which is divided.")
        return dict.fromkeys(given)
    train: GivenSplit | None = "train" if counts["train"] else None
    if not counts[train]:
        raise BadInputError(f"there are validation and test {notes.noun}s, but none for training.")
    if val == "test":
        notes.reading.append("There is no val split, so the test split is used for validation.")
    elif counts["test"]:
        notes.reading.append(f"The test split ({counted(counts['test'], notes.noun)}) is left out.")
    for name in (name for name, split in given.items() if train and split is None):
        notes.leave_out(name, "in no split")
    return {
        name: "val" if it == val else "train" for name, it in given.items() if it in (train, val)
    }


def divide(
    request: DataRequest,
    items: Sequence[ItemT],
    sides: Mapping[str, Split | None],
    groups: Groups,
    contents: Sequence[str],
    notes: Notes,
    is_stratified: bool = True,
) -> tuple[list[ItemT], list[ItemT]]:
    """Training and validation items. `contents` is equal for identical files."""
    noun = notes.noun
    settled = request.settled_split or {}
    if any(sides.values()):
        in_val = [sides[item.name] == "val" for item in items]
        notes.reading.append("The split is the data set's own.")
        advice = ""
    else:
        joined = _joined_by_content(groups.names, contents)
        labels = [item.label * is_stratified for item in items]
        chosen = choose_val_groups(labels, joined, request.seed)
        in_val = [group in chosen for group in joined]
        if settled.keys() == {item.name for item in items}:
            in_val = [settled[item.name] == "val" for item in items]
        notes.reading.append(
            f"The split was made with seed {request.seed}, {'class by class, ' * is_stratified}"
            f"keeping each of {counted(len(set(joined)), 'group')} on one side. "
            f"Groups come from {groups.origin}."
        )
        advice = (
            f": no class has {noun}s from two groups (groups come from {groups.origin}). "
            f"Add {noun}s, or give a split"
        )
    train, val = (
        [it for it, side in zip(items, in_val, strict=True) if side == wanted]
        for wanted in (False, True)
    )
    if not train:
        raise BadInputError(f"{request.path} has validation {noun}s but none for training.")
    if not val:
        raise BadInputError(
            f"{request.path} cannot be split{advice or f': no validation {noun} is usable'}."
        )

    def on_both_sides(keys: Sequence[str]) -> set[str]:
        placed = set(zip(keys, in_val, strict=True))
        return {key for key, side in placed if (key, not side) in placed}

    copied = on_both_sides(contents)
    notes.problem_with(
        "Groups on both sides of the split, which flatters the score", on_both_sides(groups.names)
    )
    copies = {
        item.name
        for item, content, is_val in zip(items, contents, in_val, strict=True)
        if is_val and content in copied and item.name not in settled
    }
    for name in sorted(copies):
        notes.leave_out(name, f"a validation {noun} that is a copy of a training {noun}")
    val = [item for item in val if item.name not in copies]
    if not val:
        notes.reading.append(
            f"Its validation {noun}s are all copies of training {noun}s, so that split is not used."
        )
        kept = [at for at, is_val in enumerate(in_val) if not is_val]
        groups = Groups([groups.names[at] for at in kept], groups.origin)
        unsplit = dict.fromkeys(item.name for item in train)
        contents = [contents[at] for at in kept]
        return divide(request, train, unsplit, groups, contents, notes, is_stratified)
    if repeated := len(items) - len(set(zip(contents, in_val, strict=True))):
        notes.reading.append(f"Copies of another file on the same side: {counted(repeated, noun)}.")
    return train, val


def note_missing_classes(train: set[str], val: set[str], notes: Notes) -> None:
    if train.isdisjoint(val):
        raise BadInputError(
            f"validation has none of the classes of training, only {some_of(sorted(val))}. If it "
            "is unlabelled, pass the training folder alone as --data."
        )
    notes.problem_with(
        f"Classes with no training {notes.noun}, which cannot be learnt", val - train
    )
    notes.problem_with(
        f"Classes with no validation {notes.noun}, which the score ignores", train - val
    )


def _joined_by_content(groups: Sequence[str], contents: Sequence[str]) -> list[str]:
    """Groups that hold the same file become one."""
    leaders: dict[str, str] = {}

    def leader(group: str) -> str:
        while group in leaders:
            group = leaders[group]
        return group

    first: dict[str, str] = {}
    for group, content in zip(groups, contents, strict=True):
        if (own := leader(group)) != (other := leader(first.setdefault(content, group))):
            leaders[own] = other
    return [leader(group) for group in groups]
