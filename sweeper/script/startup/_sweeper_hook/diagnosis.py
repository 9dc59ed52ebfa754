"""What `sweeper diagnose` adds to the hook: where loading takes its time, and replaying a batch."""

from __future__ import annotations

import functools
import itertools
import os
import weakref
from contextlib import suppress
from typing import Any

from . import batches, records, stacks
from .passes import Pass
from .replay import Replay

_numbers = itertools.count()


class _Feed:
    """One iterator of a loader. Its keys name the samples of stacks that were taken for it."""

    def __init__(self, iterator: Any) -> None:
        workers = [str(worker.pid) for worker in getattr(iterator, "_workers", ())]
        self.key = f"{os.getpid()}-{next(_numbers)}"
        self._record: dict[str, Any] | None = {
            "kind": "feed",
            "keys": [self.key, *workers],
            "queue": len(workers) * (getattr(iterator, "_prefetch_factor", None) or 2),
        }

    def note_batch(self, batch: Any) -> None:
        if self._record and "shapes" not in self._record:
            self._record["shapes"] = batches.shapes(batch)

    def report(self, loader_name: str) -> None:
        if self._record:
            records.write({**self._record, "loader": loader_name})
            self._record = None


def attach(torch: Any, settings: dict[str, Any]) -> None:
    """Installs the wrappers, beneath those that time the passes."""
    if not settings["diagnosis"].get("only_times"):
        stacks.attach(torch)
    iterator_class = torch.utils.data.dataloader._BaseDataLoaderIter
    original = iterator_class.__next__
    replay = Replay(torch, settings["diagnosis"]["folder"])
    feeds: weakref.WeakKeyDictionary[Any, _Feed] = weakref.WeakKeyDictionary()
    latest: _Feed | None = None  # which gave the latest batch, and so is in `Pass.current`

    @functools.wraps(original)
    def fetch(iterator: Any) -> Any:
        nonlocal latest
        if torch.utils.data.get_worker_info() is not None:
            return original(iterator)
        if iterator not in feeds:
            feeds[iterator] = _Feed(iterator)
        feed, current = feeds[iterator], Pass.current
        if replay.has_begun:
            return replay.batch(is_same_loader=feed is latest)
        if latest and current:
            latest.report(current.loader.name)
        stacks.name_next_fetch(feed.key)
        batch = original(iterator)
        with suppress(Exception):  # a batch may be any object
            feed.note_batch(batch)
        if feed is latest and current and replay.is_due(current) and replay.begin(batch):
            return replay.batch(is_same_loader=True)
        latest = feed
        return batch

    iterator_class.__next__ = fetch
