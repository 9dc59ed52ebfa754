"""Reporting an error in the user's code with their own traceback alone."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sweeper.base.errors import BadInputError, SweeperError

_OURS = (f"{Path(__file__).parents[1]}/", "<frozen importlib")


@contextmanager
def user_code(doing: str) -> Iterator[None]:
    """Turn any failure inside into bad input. `doing` completes "... failed"."""
    try:
        yield
    except (SweeperError, MemoryError):
        raise
    except Exception as error:
        raise BadInputError(f"{doing} failed.\n{users_traceback(error)}") from error
    except SystemExit as error:  # most often argparse, which has read sweeper's arguments
        raise BadInputError(
            f'{doing} ended the program. Put its own work under `if __name__ == "__main__":`.'
            f"\n{users_traceback(error)}"
        ) from error


def users_traceback(error: BaseException) -> str:
    """Format a traceback without sweeper's frames, or the libraries' that led to the user's."""
    told = traceback.TracebackException.from_exception(error)
    pending = [told]
    while pending:
        one = pending.pop()
        one.stack[:] = _users_frames(one.stack)
        pending += filter(None, [one.__cause__, one.__context__, *(one.exceptions or ())])
    return "".join(told.format()).rstrip()


def _users_frames(stack: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    frames = [it for it in stack if not it.filename.startswith(_OURS)]
    while frames and _is_go_between(Path(frames[0].filename)):
        del frames[0]
    return frames


def _is_go_between(file: Path) -> bool:
    return file.name == "contextlib.py" or any(
        part in str(file) for part in ("-packages/torch/", "/importlib/", "/importlib_metadata/")
    )
