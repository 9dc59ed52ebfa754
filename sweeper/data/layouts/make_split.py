"""Making a validation split where the data set has none."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

VAL_SHARE = 0.25

GivenSplit = Literal["train", "val", "test"]
SPLIT_NAMES: dict[str, GivenSplit] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def choose_val_groups(labels: Sequence[str], groups: Sequence[str], seed: int) -> set[str]:
    """Whole groups that hold about `VAL_SHARE` of each class, and never all of one.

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
