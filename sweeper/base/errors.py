"""Errors that end a command with one message and no traceback."""

import difflib
from collections.abc import Iterable


class SweeperError(Exception):
    """The command could not give a usable result."""

    exit_code = 1


class BadInputError(SweeperError):
    """Something the user gave is wrong. The message says what, where, and what to do."""

    exit_code = 2


def unknown_name(kind: str, name: str, known: Iterable[str]) -> BadInputError:
    """Build the error for a misspelt name, which suggests the nearest known one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1) or [
        candidate for candidate in names if name and name.lower() in candidate
    ]
    message = f"unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {nearest[0]!r}?"
    elif len(names) <= 30:
        message += f" Choose from: {', '.join(names)}."
    return BadInputError(message)
