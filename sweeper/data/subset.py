"""Seeded, stratified subsets of a data set, for searching and for confirming."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from sweeper.config.plan import Portions, kept
from sweeper.data.index import DataIndex, ItemT


def search_part(data: DataIndex[ItemT], portions: Portions, seed: int) -> DataIndex[ItemT]:
    """The subset that every trial trains and is validated on. It keeps every class."""
    train = _take(data.train, seed, lambda n: slice(kept(n, portions.train, portions.train_floor)))
    val = _take(data.val, seed, lambda n: slice(kept(n, portions.val)))
    return replace(data, train=train, val=val)


def confirming_part(data: DataIndex[ItemT], portions: Portions, seed: int) -> DataIndex[ItemT]:
    """The search's subset, but validated on the held-out items if there are any."""
    part = search_part(data, portions, seed)
    if not portions.held_out:
        return part

    def unseen(count: int) -> slice:
        return slice(kept(count, portions.val), kept(count, portions.val + portions.held_out))

    return replace(part, val=_take(data.val, seed, unseen), all_classes=data.classes)


def _take(items: Sequence[ItemT], seed: int, of_class: Callable[[int], slice]) -> list[ItemT]:
    """Slice each class, shuffled by a hash so that a seed means the same after any upgrade."""
    by_class: dict[str, list[tuple[bytes, int]]] = defaultdict(list)
    for index, item in enumerate(items):
        digest = hashlib.sha256(f"{seed} {item.name!a}".encode()).digest()
        by_class[item.label].append((digest, index))
    taken = [it for ranked in by_class.values() for _, it in sorted(ranked)[of_class(len(ranked))]]
    return [items[index] for index in sorted(taken)]
