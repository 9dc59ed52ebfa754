"""Taking or making the validation split, and checking for leaks."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.data.index import DataRequest, ItemT, Split
from sweeper.data.layouts.names import GivenSplit
from sweeper.data.layouts.notes import Notes

VAL_SHARE = 0.25


@dataclass(frozen=True)
class Groups:
    """Which items show the same subject or scene."""

    names: Sequence[str]  # each item's group
    origin: str  # how they were found, in words


def assign_splits(given: Mapping[str, GivenSplit | None], notes: Notes) -> dict[str, Split | None]:
    """Map the data set's own splits to training and validation, by item name.

    Unused items, such as a test split's, are left out. All are None if a split has to be made.
    """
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
    used: dict[GivenSplit | None, Split] = {train: "train", val: "val"}
    return {name: used[split] for name, split in given.items() if split in used}


def split_items(
    request: DataRequest,
    items: Sequence[ItemT],
    splits: Mapping[str, Split | None],
    groups: Groups,
    contents: Sequence[str],
    notes: Notes,
    is_stratified: bool = True,
) -> tuple[list[ItemT], list[ItemT]]:
    """Return the training and validation items, as `splits` gives them or by a seeded split.

    `contents` is equal for identical files. A copy of a training file is left out of validation.
    """
    noun = notes.noun
    resumed = request.resumed_split or {}
    if any(splits.values()):
        in_val = [splits[item.name] == "val" for item in items]
        notes.reading.append("The split is the data set's own.")
        advice = f": no validation {noun} is usable"
    else:
        joined = _joined_by_content(groups.names, contents)
        labels = [item.label if is_stratified else "" for item in items]
        chosen = _choose_val_groups(labels, joined, request.seed)
        in_val = [group in chosen for group in joined]
        if resumed.keys() == {item.name for item in items}:
            in_val = [resumed[item.name] == "val" for item in items]
        stratified = "class by class, " if is_stratified else ""
        notes.reading.append(
            f"The split was made with seed {request.seed}, {stratified}"
            f"keeping each of {counted(len(set(joined)), 'group')} on one side. "
            f"Groups come from {groups.origin}."
        )
        advice = (
            f": no class has {noun}s from two groups (groups come from {groups.origin}). "
            f"Add {noun}s, or give a split"
        )
    train = [item for item, is_val in zip(items, in_val, strict=True) if not is_val]
    val = list(itertools.compress(items, in_val))
    if not train:
        raise BadInputError(f"{request.path} has validation {noun}s but none for training.")
    if not val:
        raise BadInputError(f"{request.path} cannot be split{advice}.")

    def in_both_splits(keys: Sequence[str]) -> set[str]:
        placed = set(zip(keys, in_val, strict=True))
        return {key for key, is_val in placed if (key, not is_val) in placed}

    copied = in_both_splits(contents)
    notes.problem_with(
        "Groups on both sides of the split, which flatters the score", in_both_splits(groups.names)
    )
    copies = {
        item.name
        for item, content, is_val in zip(items, contents, in_val, strict=True)
        if is_val and content in copied and item.name not in resumed and not request.is_literal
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
        return split_items(request, train, unsplit, groups, contents, notes, is_stratified)
    if repeated := len(items) - len(set(zip(contents, in_val, strict=True))):
        notes.reading.append(f"Copies of another file on the same side: {counted(repeated, noun)}.")
    return train, val


def note_missing_classes(train: set[str], val: set[str], notes: Notes) -> None:
    """Note the classes that only one split has. Splits that share none are bad input."""
    if train.isdisjoint(val):
        raise BadInputError(
            f"validation has none of the classes of training, only {some_of(sorted(val))}. If it "
            "is unlabelled, pass the training folder alone as --data."
        )
    noun = notes.noun
    notes.problem_with(f"Classes with no training {noun}, which cannot be learnt", val - train)
    notes.problem_with(f"Classes with no validation {noun}, which the score ignores", train - val)


def _choose_val_groups(labels: Sequence[str], groups: Sequence[str], seed: int) -> set[str]:
    """Greedily pick whole groups that hold about `VAL_SHARE` of each class, and never all of one.

    The order comes from a hash, not a library's generator, so that a seed means the same split
    after any upgrade.
    """
    totals = Counter(labels)
    members: dict[str, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        members[group][label] += 1
    order = sorted(members, key=lambda group: hashlib.sha256(f"{seed} {group!a}".encode()).digest())
    chosen: set[str] = set()
    held: Counter[str] = Counter()

    def miss(label: str, count: int) -> float:
        return abs(count / totals[label] - VAL_SHARE)

    def take_if(group: str, is_wanted: bool) -> None:
        counts = members[group]
        if is_wanted and all(held[label] + counts[label] < totals[label] for label in counts):
            chosen.add(group)
            held.update(counts)

    for group in order:
        change = sum(
            miss(label, held[label] + count) - miss(label, held[label])
            for label, count in members[group].items()
        )
        take_if(group, change < 0)
    # A class with only large groups is better over-represented than absent.
    for group in sorted(order, key=lambda group: members[group].total()):
        take_if(group, any(not held[label] for label in members[group]))
    return chosen


def _joined_by_content(groups: Sequence[str], contents: Sequence[str]) -> list[str]:
    """Merge the groups that hold an identical file, by union-find."""
    parents: dict[str, str] = {}

    def root(group: str) -> str:
        while group in parents:
            group = parents[group]
        return group

    first: dict[str, str] = {}
    for group, content in zip(groups, contents, strict=True):
        if (own := root(group)) != (other := root(first.setdefault(content, group))):
            parents[own] = other
    return [root(group) for group in groups]
