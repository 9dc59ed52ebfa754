"""Opening many files at once, since most of the wait is for the disk."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sweeper.data.index import OnProgress
from sweeper.data.media.stopping import obey, stop_if_asked

_THREADS = 8
_LARGEST_CHUNK = 64  # files for one thread at a time, which saves handing out each

T = TypeVar("T")
R = TypeVar("R")


def open_each(opener: Callable[[T], R], files: Sequence[T], on_progress: OnProgress) -> Iterator[R]:
    """Call `opener` on each file in a thread pool, and yield the results in order."""
    chunk = min(_LARGEST_CHUNK, 1 + len(files) // 1000)
    stop, done = threading.Event(), 0
    pool = ThreadPoolExecutor(_THREADS, initializer=obey, initargs=(stop,))

    def open_chunk(start: int) -> list[R]:
        results = []
        for file in files[start : start + chunk]:
            stop_if_asked()
            results.append(opener(file))
        return results

    try:
        for results in pool.map(open_chunk, range(0, len(files), chunk)):
            done += len(results)
            on_progress(done, len(files))
            yield from results
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
