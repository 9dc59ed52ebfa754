"""Starts sweeper's hook, and then the `sitecustomize` that this file hides, if there is one.

Any Python 3 that a command starts reads this, so its syntax is that of every version.
"""

import os
import sys


def _hand_over() -> None:
    here = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
    sys.path[:] = [it for it in sys.path if os.path.abspath(it) != here]  # noqa: PTH100
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = ours  # the import that runs this file looks it up there
        if getattr(error, "name", __name__) != __name__:
            raise


if __name__ == "sitecustomize":
    try:
        if sys.version_info >= (3, 8):  # noqa: UP036
            __import__("_sweeper_hook").start()
    finally:
        _hand_over()
