"""Seeded, stratified parts of a data set."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from sweeper.config.plan import Portions, kept
from sweeper.data.index import DataIndex, ItemT


def search_part(data: DataIndex[ItemT], portions: Portions, seed: int) -> DataIndex[ItemT]:
    """What every trial trains and is validated on. It has every class that the whole has."""
    return replace(
        data,
        train=_take(
            data.train, seed, lambda it: slice(kept(it, portions.train, portions.train_floor))
        ),
        val=_take(data.val, seed, lambda it: slice(kept(it, portions.val))),
    )


def confirming_part(data: DataIndex[ItemT], portions: Portions, seed: int) -> DataIndex[ItemT]:
    """The search's part, with the validation items that it never saw, if some were held out."""
    part = search_part(data, portions, seed)
    if not portions.held_out:
        return part

    def unseen(count: int) -> slice:
        return slice(kept(count, portions.val), kept(count, portions.val + portions.held_out))

    return replace(part, val=_take(data.val, seed, unseen), all_classes=data.classes)


def _take(items: Sequence[ItemT], seed: int, of_class: Callable[[int], slice]) -> list[ItemT]:
    """The order comes from a hash, so that a seed means the same part after any upgrade."""
    by_class: dict[str, list[tuple[bytes, int]]] = defaultdict(list)
    for index, item in enumerate(items):
        by_class[item.label].append(
            (hashlib.sha256(f"{seed} {item.name!a}".encode()).digest(), index)
        )
    taken = [it for ranked in by_class.values() for _, it in sorted(ranked)[of_class(len(ranked))]]
    return [items[index] for index in sorted(taken)]
