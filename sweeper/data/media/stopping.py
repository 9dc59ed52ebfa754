"""Ending a thread's reading of a long file. Python gives Ctrl-C only to the main thread."""

import threading
from concurrent.futures import CancelledError

_thread = threading.local()


def obey(stop: threading.Event) -> None:
    """Make `stop_if_asked` raise in this thread once `stop` is set."""
    _thread.stop = stop


def stop_if_asked() -> None:
    """Call this in every loop whose length grows with a file's."""
    if (stop := getattr(_thread, "stop", None)) and stop.is_set():
        raise CancelledError
