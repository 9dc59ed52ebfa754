"""Configurations as rows of numbers, for the models."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sweeper.config.space import Choice, Domain, Range
from sweeper.search.surrogate.gaussian_process import Array

Params = Mapping[str, Any]
_Columns = Callable[[Any], Sequence[float]]  # from a knob's value, or None where it is absent

_ONE_HOT = math.sqrt(0.5)  # two different names are as far apart as a range's ends
_REMEMBERED_ROWS = 20_000


class Encoder:
    """Encodes knobs as columns, in groups. A model learns how much each group matters.

    A value outside a range counts as lying at most `reach` times its span beyond it.
    """

    def __init__(self, domains: Mapping[str, Domain], reach: float = 0.0) -> None:
        self._names = list(domains)
        self._parts = [
            (index, columns)
            for index, domain in enumerate(domains.values())
            for columns in _groups_of(domain, reach)
        ]
        widths = [len(columns(None)) for _, columns in self._parts]
        self.groups = np.repeat(np.arange(len(widths)), widths)
        ranges = [isinstance(domains[self._names[index]], Range) for index, _ in self._parts]
        self.of_ranges = np.repeat(np.array(ranges, bool), widths)  # the middle of each is zero
        self.range_count = sum(ranges)
        self._row = functools.lru_cache(_REMEMBERED_ROWS)(self._new_row)

    def encode(self, configurations: Sequence[Params]) -> Array:
        rows = [self._row(tuple(map(values.get, self._names))) for values in configurations]
        return np.array(rows, np.float64).reshape(len(rows), len(self.groups))

    def _new_row(self, values: tuple[Any, ...]) -> Array:
        return np.array([cell for index, columns in self._parts for cell in columns(values[index])])


def _groups_of(domain: Domain, reach: float) -> list[_Columns]:
    if isinstance(domain, Range):
        scale = math.log if domain.log else float
        low, span = scale(domain.low), scale(domain.high) - scale(domain.low)

        def position(value: float) -> float:
            share = -math.inf if domain.log and value <= 0 else (scale(value) - low) / span
            return min(max(share, -reach), 1 + reach)

        return [_number(position)]
    if domain.is_ordered:
        listed, ranks = np.array(domain.values), np.linspace(0, 1, len(domain.values))
        return [_number(lambda it: float(np.interp(it, listed, ranks)))]
    return [
        lambda it: [_ONE_HOT if it == name else 0 for name in domain.values],
        *_name_features(domain),
    ]


def _number(position: Callable[[Any], float]) -> _Columns:
    return lambda it: (0.0, _ONE_HOT) if it is None else (position(it) - 0.5, 0.0)


def _name_features(domain: Choice) -> list[_Columns]:
    """Columns for words and sizes: resnet18 is more like resnet34 than vit_base is, and smaller."""
    names = [name for name in domain.values if isinstance(name, str)]
    if len(names) < 3:
        return []
    counts = Counter(word for name in names for word in _words(name))
    shared = sorted(word for word, count in counts.items() if 1 < count < len(names))
    groups: list[_Columns] = []
    if shared:
        groups.append(lambda it: [0.5 if word in _words(str(it)) else 0 for word in shared])
    sizes = sorted({size for name in names if (size := _size(name)) is not None})
    if len(sizes) > 1:
        place = _number(lambda size: (size - sizes[0]) / (sizes[-1] - sizes[0]))
        groups.append(lambda it: place(_size(str(it))))
    return groups


@functools.lru_cache(4096)
def _words(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))


def _size(name: str) -> float | None:
    numbers = re.findall(r"[0-9]{1,9}", name)
    return math.log1p(max(map(int, numbers))) if numbers else None
