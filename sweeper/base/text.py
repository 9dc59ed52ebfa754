"""Reading users' text files, and wording lists, counts and untrusted text for messages."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sweeper.base.errors import BadInputError
from sweeper.base.units import format_bytes

# Terminal escapes, direction overrides, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def read_text(path: Path, max_bytes: int) -> str:
    """Read a text file in any Unicode encoding, with its line ends made `\\n`."""
    text, _ = decoded(read_bytes(path, max_bytes), path)
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Read a file, allocating only its own size. One over the limit is refused unread."""
    too_large = BadInputError(f"{path} is larger than the limit of {format_bytes(max_bytes)}.")
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise too_large
            raw = bytearray()
            while len(raw) <= max_bytes and (chunk := file.read(2**20)):  # a pipe has no size
                raw += chunk
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}.") from None
    if len(raw) > max_bytes:
        raise too_large
    return bytes(raw)


def decoded(raw: bytes, path: Path) -> tuple[str, str]:
    """Decode UTF-8, 16 or 32, and name the encoding. Other encodings cannot be told apart."""
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := raw.decode(encoding := json.detect_encoding(raw))):
            return text, encoding
    raise BadInputError(f"{path} is not a text file in UTF-8 or UTF-16. Save it as UTF-8.")


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def some_of(names: Sequence[str], most: int = 3) -> str:
    """Shorten a list for a message: `a, b, c and 7 more`."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    """A count with its noun: `1 box`, `1,200 boxes`."""
    plural = "es" if noun.endswith(("x", "ss")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
