"""Reaching the tensors in a user's containers, and rebuilding those with their own classes."""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from enum import Enum
from multiprocessing.reduction import ForkingPickler
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor, nn

SETTINGS = (type(None), Enum, torch.dtype, torch.device)  # a batch has one, as each sample does


def parts_of(container: Any) -> dict[Any, Any] | None:
    """What a container holds, by key, position or attribute. None for anything else.

    Beside mappings and sequences, dataclasses and objects with a method `to` are containers.
    """
    if isinstance(container, Tensor | str | bytes | type | nn.Module):
        return None
    if isinstance(container, Mapping):
        return dict(container.items())
    if isinstance(container, Sequence):
        return dict(enumerate(container))
    if dataclasses.is_dataclass(container) or hasattr(container, "to"):
        state: Any = object.__getstate__(container)
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        return {**(attributes or {}), **slots}
    return None


def rebuilt(like: Any, parts: dict[Any, Any]) -> Any:
    """A container of the class of `like` that holds `parts`. `like` is left as it is."""
    if isinstance(like, MutableMapping | MutableSequence):
        made = _copy_of(like)
        for key, part in parts.items():
            made[key] = part
        return made
    if isinstance(like, Mapping):
        with suppress(TypeError):
            return type(like)(parts)  # type: ignore[call-arg]
        with suppress(TypeError):
            return type(like)(**parts)
        return parts
    if isinstance(like, Sequence):
        make: Any = getattr(like, "_make", type(like))
        with suppress(TypeError):
            return make([*parts.values()])
        return [*parts.values()]
    made = copy.copy(like)  # its constructor may check or convert one sample
    for name, part in parts.items():
        object.__setattr__(made, name, part)  # which a frozen dataclass allows
    return made


def mapped(nested: Any, change: Callable[[Any], Any], kind: Any = Tensor) -> Any:
    """Apply `change` to each tensor, or each instance of `kind`, at any depth."""
    if isinstance(nested, kind):
        return with_class_of(nested, change(nested))
    if not (parts := parts_of(nested)):
        return nested
    return rebuilt(nested, {key: mapped(part, change, kind) for key, part in parts.items()})


def tensors_in(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, Tensor):
        yield nested
    for part in (parts_of(nested) or {}).values():
        yield from tensors_in(part)


def with_class_of(like: Any, tensor: Any) -> Any:
    """Give back the class and attributes of torchvision's tv_tensors, which most operators drop."""
    if type(tensor) is not Tensor or all(it.__name__ != "TVTensor" for it in type(like).__mro__):
        return tensor
    wrapped = tensor.as_subclass(type(like))
    vars(wrapped).update(vars(like))
    return wrapped


def _copy_of(container: Any) -> Any:
    if isinstance(container, dict | list | UserDict):
        return copy.copy(container)
    # A shallow copy would share the dict or list inside, and so change the data set's own sample.
    kept = {id(part): part for part in (parts_of(container) or {}).values()}
    return copy.deepcopy(container, kept)


def _read_only(parts: dict[Any, Any]) -> Mapping[Any, Any]:
    return MappingProxyType(parts)


# It cannot be pickled, and a loader would wait for ever for the batch that holds it.
ForkingPickler.register(MappingProxyType, lambda proxy: (_read_only, (dict(proxy),)))
