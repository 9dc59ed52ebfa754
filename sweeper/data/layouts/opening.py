"""Opening many files at once, since most of the wait is for the disk."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sweeper.data.index import OnProgress

_THREADS = 8
_LARGEST_SHARE = 64  # of files for one thread at a time, which saves handing out each

T = TypeVar("T")
R = TypeVar("R")


def open_each(opener: Callable[[T], R], files: Sequence[T], on_progress: OnProgress) -> Iterator[R]:
    """In order."""
    share = min(_LARGEST_SHARE, 1 + len(files) // 1000)
    pool, done = ThreadPoolExecutor(_THREADS), 0
    try:
        starts = range(0, len(files), share)
        for results in pool.map(lambda at: [opener(it) for it in files[at : at + share]], starts):
            done += len(results)
            on_progress(done, len(files))
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
