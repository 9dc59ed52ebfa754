"""Shortens a loader's epochs, by making its sampler of batches give only some of them.

The sampler stays the same object of the same class, since Lightning and Accelerate rebuild loaders
around it. Its length shrinks too, so a schedule that counts `len(loader)` steps follows.
"""

from __future__ import annotations

import functools
import math
import threading
import weakref
from collections.abc import Iterator
from typing import Any

_cuts: dict[int, dict[str, Any]] = {}  # by the sampler's id
latest_lengths = [0, 0]  # of the training loader: whole, and cut
_patched: set[type] = set()
_inside = threading.local()  # a sampler's own code must see its whole length


def cut(sampler: Any, asked: dict[str, Any]) -> None:
    """Keeps a `share` of the sampler's batches, or so many `steps`."""
    if any(id(inner) in _cuts for inner in layers(sampler)):
        return
    try:
        _patch(type(sampler))
        weakref.finalize(sampler, _cuts.pop, id(sampler), None)
    except (TypeError, AttributeError):  # a plain list; its passes then show that it stayed whole
        return
    _cuts[id(sampler)] = asked
    if asked.get("loader"):
        latest_lengths[:] = whole_length(sampler), len(sampler)


def layers(sampler: Any) -> list[Any]:
    """A sampler and those that it wraps, the outermost first."""
    found = [sampler]
    while len(found) < 8:
        wrapped = (getattr(found[-1], name, None) for name in ("batch_sampler", "sampler"))
        inner = next((it for it in wrapped if it is not None), None)
        if inner is None:
            break
        found.append(inner)
    return found


def whole_length(sampler: Any) -> int:
    """A sampler's length as if nothing were cut."""
    return int(_uncut(len, sampler))


def _uncut(function: Any, *arguments: Any) -> Any:
    before, _inside.is_set = getattr(_inside, "is_set", False), True
    try:
        return function(*arguments)
    finally:
        _inside.is_set = before


def _asked_of(sampler: Any) -> dict[str, Any] | None:
    return None if getattr(_inside, "is_set", False) else _cuts.get(id(sampler))


def _kept(whole: int, asked: dict[str, Any]) -> int:
    return min(whole, asked.get("steps") or max(1, math.floor(whole * asked["share"] + 0.5)))


def _patch(kind: Any) -> None:
    if kind in _patched:
        return
    iterate, length = kind.__iter__, kind.__len__

    @functools.wraps(length)
    def cut_length(self: Any) -> Any:
        asked = _asked_of(self)
        return length(self) if asked is None else _kept(whole_length(self), asked)

    @functools.wraps(iterate)
    def cut_iterate(self: Any) -> Any:
        asked = _asked_of(self)
        if asked is None:
            return iterate(self)
        whole = whole_length(self)
        return _spread(_uncut(iterate, self), _kept(whole, asked), whole)

    kind.__iter__, kind.__len__ = cut_iterate, cut_length
    _patched.add(kind)


def _spread(batches: Iterator[Any], kept: int, whole: int) -> Iterator[Any]:
    """Evenly spaced batches, as the first ones of unshuffled data may all be of one class."""
    number, end = 0, object()
    while (batch := _uncut(next, batches, end)) is not end:
        if number * kept % max(1, whole) < kept:
            yield batch
        number += 1
