"""Starts sweeper's hook, and then the `sitecustomize` that this file hides, if there is one.

Any Python that a command starts reads this, so its syntax is that of every version.
"""

import os
import sys

try:
    if sys.version_info >= (3, 8):  # noqa: UP036
        __import__("_sweeper_hook").start()
finally:
    _here = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
    sys.path[:] = [it for it in sys.path if os.path.abspath(it) != _here]  # noqa: PTH100
    _ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = _ours  # the import that runs this file looks it up there
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
