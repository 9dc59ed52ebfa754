"""Samples the stack of whatever loads a batch, from a thread, in a worker or in the trainer.

A thread sees into sleeps and C calls, and unlike a timer's signal it interrupts none of them.
"""

from __future__ import annotations

import atexit
import functools
import os
import random
import sys
import sysconfig
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from . import records
from .sources import Sources

_INTERVAL_S = 0.01
# The thread must get the GIL where the loader is, and not at its next call that lets go of it.
_SWITCH_INTERVAL_S = 0.00002
_FIRST_REPORT_S, _LONGEST_REPORT_S = 0.04, 1.0  # a worker may not live long
_OURS = __name__.partition(".")[0]
_STANDARD_LIBRARY = sysconfig.get_paths()["stdlib"] + os.sep
_PRIMITIVES = ("PIL", "av", "cv2", "decord", "imageio", "numpy", "scipy", "skimage", "torch")

_sampler: _Sampler | None = None
_next_fetch = threading.local()


def attach(torch: Any) -> None:
    """Has every fetch of a batch sampled."""
    fetcher_class = torch.utils.data._utils.fetch._MapDatasetFetcher
    original = fetcher_class.fetch

    @functools.wraps(original)
    def fetch(fetcher: Any, indices: Any) -> Any:
        global _sampler
        if _sampler is None or _sampler.pid != os.getpid():  # a fork has no threads
            _sampler = _Sampler()
        is_worker = torch.utils.data.get_worker_info() is not None
        key = str(os.getpid()) if is_worker else getattr(_next_fetch, "key", "")
        thread, interval_s = threading.get_ident(), sys.getswitchinterval()
        if thread in _sampler.fetching:  # a loader inside a data set
            return original(fetcher, indices)
        _sampler.fetching[thread] = key, sys._getframe()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            with _sampler.sources.noting(key):
                return original(fetcher, indices)
        finally:
            del _sampler.fetching[thread]
            sys.setswitchinterval(interval_s)

    fetcher_class.fetch = fetch


def name_next_fetch(key: str) -> None:
    """Says whose batch this thread is about to load, if it has no workers."""
    _next_fetch.key = key


class _Sampler:
    """The thread of one process. It takes no lock, which a fork could inherit while held."""

    def __init__(self) -> None:
        self.pid, self.sources = os.getpid(), Sources()
        self.fetching: dict[int, tuple[str, FrameType]] = {}  # key and frame, by thread
        self._seconds: defaultdict[tuple[Any, ...], float] = defaultdict(float)
        threading.Thread(target=self._run, name="sweeper", daemon=True).start()
        atexit.register(self._report)

    def _run(self) -> None:
        jitter = random.Random(self.pid)  # or it might keep step with a loop
        sampled_at = reported_at = time.monotonic()
        gap_s = _FIRST_REPORT_S
        while True:
            time.sleep(_INTERVAL_S * jitter.uniform(0.5, 1.5))
            now = time.monotonic()
            with suppress(Exception):
                # Weighted by time, as a call that holds the GIL delays the sample until its end.
                self._sample(now - sampled_at)
            sampled_at = now
            if self._seconds and now - reported_at >= gap_s:
                self._report()
                reported_at, gap_s = now, min(1.5 * gap_s, _LONGEST_REPORT_S)

    def _report(self) -> None:
        sampled, self._seconds = self._seconds.copy(), defaultdict(float)
        if sampled and self.pid == os.getpid():
            sites = [[*site, seconds] for site, seconds in sampled.items()]
            records.write({"kind": "stacks", "sites": sites})

    def _sample(self, seconds: float) -> None:
        for thread, (key, top) in self.fetching.copy().items():
            frame: FrameType | None = sys._current_frames().get(thread)
            stack: list[FrameType] = []
            while frame is not None and frame is not top:
                if not _module(frame).startswith(_OURS):
                    stack.insert(0, frame)
                frame = frame.f_back
            if stack and frame is top:
                self._seconds[(key, *site_of(stack))] += seconds
                self.sources.note_open_files(key)


def site_of(stack: list[FrameType]) -> tuple[str, int, str, str]:
    """The file, line and function to blame for a stack, and the library's calls beneath.

    That is the user's innermost line. Without one, it is that of the data set or transform.
    """
    own = [frame for frame in stack if not _is_installed(frame.f_code.co_filename)]
    telling = [frame for frame in stack if _is_telling(frame)]
    # The outermost is torch's fetcher, and what it calls is the data set or the collation.
    blamed = (own or telling or stack[:2])[-1]
    beneath = stack[stack.index(blamed) + 1 :]
    public = [frame for frame in beneath if _is_public(frame)]
    outer = [frame for frame in beneath if frame in telling][-1:] or public[:1]
    calls = dict.fromkeys(map(_name, outer + public[-1:]))
    path = blamed.f_code.co_filename
    path = path if path.startswith("<") else str(Path(path).absolute())
    return path, blamed.f_lineno or 0, _function(blamed), " > ".join(calls)


def _is_installed(path: str) -> bool:
    return path.startswith((_STANDARD_LIBRARY, "<frozen")) or "-packages" + os.sep in path


def _is_telling(frame: FrameType) -> bool:
    """Whether it is a data set's or a transform's own code, and not a primitive that they call."""
    path, module = frame.f_code.co_filename, _module(frame)
    is_standard = _is_installed(path) and "-packages" not in path
    is_primitive = module.partition(".")[0] in _PRIMITIVES or "functional" in module
    return _is_public(frame) and not (is_standard or is_primitive)


def _is_public(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    return name in ("__call__", "__getitem__") or not name.startswith(("_", "<", "wrapper"))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _function(frame: FrameType) -> str:
    return str(getattr(frame.f_code, "co_qualname", frame.f_code.co_name))  # from Python 3.11


def _name(frame: FrameType) -> str:
    return f"{_module(frame).partition('.')[0]} {_function(frame)}"
