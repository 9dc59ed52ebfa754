"""Step 4 of a reader: opening many files at once, since most of the wait is for the disk."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sweeper.data.index import OnProgress

_THREADS = 8
_LARGEST_CHUNK = 64  # files for one thread at a time, which saves handing out each

T = TypeVar("T")
R = TypeVar("R")


def open_each(opener: Callable[[T], R], files: Sequence[T], on_progress: OnProgress) -> Iterator[R]:
    """Call `opener` on each file in a thread pool, and yield the results in order."""
    chunk = min(_LARGEST_CHUNK, 1 + len(files) // 1000)
    pool, done = ThreadPoolExecutor(_THREADS), 0
    try:
        starts = range(0, len(files), chunk)
        for results in pool.map(lambda at: [opener(it) for it in files[at : at + chunk]], starts):
            done += len(results)
            on_progress(done, len(files))
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
