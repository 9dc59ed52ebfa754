"""The GPU's clock, from `sweeper/hooks.py`. The user's Python cannot import that by name."""

from __future__ import annotations

import importlib.util
import sys
import threading
from pathlib import Path
from typing import Any

_spec: Any = importlib.util.spec_from_file_location(
    "_sweeper_clock", Path(__file__).parents[3] / "hooks.py"
)
clock: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(clock)


def is_capturing() -> bool:
    """Whether a CUDA graph is being captured, which a wait for the GPU would break."""
    return bool(sys.modules["torch"].cuda.is_current_stream_capturing())


def may_use_events() -> bool:
    """A thread that loads ahead cannot see whether the main one is capturing a graph."""
    return threading.current_thread() is threading.main_thread() and not is_capturing()
