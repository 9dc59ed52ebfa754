"""Wraps the few functions of torch that every training loop goes through.

No wrapper draws a random number or changes a batch, and a fault in one never reaches the script.
"""

from __future__ import annotations

import functools
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from . import records, schedules
from .loaders import Loader, Loaders
from .passes import Pass


class _Iteration:
    """A loader's iterator, and the pass that it is in."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self.open: Pass | None = None
        self.opening_s: float | None = None


class _Watcher:
    """Turns calls of torch into passes."""

    def __init__(self, torch: Any) -> None:
        self._data, self._loaders = torch.utils.data, Loaders()
        self._iterations: dict[int, _Iteration] = {}  # by the iterator's id
        self._has_failed = False

    def safely(self, step: Callable[..., None], *arguments: Any) -> None:
        if self._has_failed or self._data.get_worker_info() is not None:
            return
        try:
            step(*arguments)
        except Exception as error:
            self._has_failed = True
            records.step_aside(f"it could not follow the script's loaders ({error!r})")

    def built(self, loader: Any) -> None:
        self._loaders.of(loader)

    def made_iterator(self, iterator: Any, loader: Any) -> None:
        self._iterations[id(iterator)] = _Iteration(self._loaders.of(loader))
        weakref.finalize(iterator, self._iterations.pop, id(iterator), None)

    def opened(self, iterator: Any, seconds: float) -> None:
        if iteration := self._iterations.get(id(iterator)):
            iteration.open, iteration.opening_s = None, seconds

    def asking(self, iterator: Any) -> None:
        if (iteration := self._iterations.get(id(iterator))) and iteration.open:
            iteration.open.note_asking()

    def fetched(self, iterator: Any, asked_at: float, has_batch: bool) -> None:
        if (iteration := self._iterations.get(id(iterator))) is None:
            return
        # Ultralytics keeps one endless iterator, whose epochs show only in the count.
        if has_batch and (iteration.open is None or iteration.open.has_all_batches):
            iteration.open = Pass(iteration.loader, asked_at, iteration.opening_s)
            iteration.opening_s = None
        if iteration.open:
            iteration.open.note_fetch(asked_at, has_batch)

    def trained(self) -> None:
        if current := Pass.current:
            current.note_backward()
            if current.has_all_batches and 2 * current.trained_steps >= current.step:
                self._loaders.note_training(current.loader.name)


def check(torch: Any) -> None:
    """Raises unless this torch has the private parts that the hook relies on."""
    for name in ("__init__", "__next__"):
        vars(torch.utils.data.dataloader._BaseDataLoaderIter)[name]


def attach(torch: Any) -> None:
    """Installs the wrappers."""
    watcher, data = _Watcher(torch), torch.utils.data
    iterator_class = data.dataloader._BaseDataLoaderIter
    untraced: list[Callable[..., None]] = []

    @_around(data.DataLoader, "__init__")
    def build(original: Any, loader: Any, *arguments: Any, **named: Any) -> None:
        original(loader, *arguments, **named)
        watcher.safely(watcher.built, loader)

    @_around(data.DataLoader, "__iter__")
    def open_pass(original: Any, loader: Any) -> Any:
        began_at = time.monotonic()
        iterator = original(loader)
        watcher.safely(watcher.opened, iterator, time.monotonic() - began_at)
        return iterator

    @_around(iterator_class, "__init__")
    def make_iterator(original: Any, iterator: Any, loader: Any) -> None:
        watcher.safely(watcher.made_iterator, iterator, loader)
        original(iterator, loader)

    @_around(iterator_class, "__next__")
    def fetch(original: Any, iterator: Any) -> Any:
        watcher.safely(watcher.asking, iterator)
        asked_at = time.monotonic()
        try:
            batch = original(iterator)
        except StopIteration:
            watcher.safely(watcher.fetched, iterator, asked_at, False)
            raise
        watcher.safely(watcher.fetched, iterator, asked_at, True)
        return batch

    @_around(torch.autograd, "backward")
    def backward(original: Any, *arguments: Any, **named: Any) -> Any:
        result = original(*arguments, **named)
        compiler = sys.modules.get("torch._dynamo")
        if compiler and not untraced:  # or a compiled step would compile our clocks too
            untraced.append(getattr(compiler, "disable", lambda it: it)(watcher.safely))
        (untraced or [watcher.safely])[0](watcher.trained)
        return result

    if epochs := records.SETTINGS.get("cut", {}).get("epochs"):
        schedules.attach(torch.optim.lr_scheduler, epochs)


def _around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function by the decorated one, which gets the original first."""
    original = getattr(owner, name)

    def install(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def replacement(*arguments: Any, **named: Any) -> Any:
            return wrapper(original, *arguments, **named)

        setattr(owner, name, replacement)

    return install
