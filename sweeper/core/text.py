"""Text that people wrote: reading it whatever the encoding, and showing it harmlessly."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from sweeper.core.errors import BadInputError
from sweeper.core.units import format_bytes

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Terminal escapes, direction overrides, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text with `\\n` line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    raw = first_bytes(path, max_bytes + 1)
    if len(raw) > max_bytes:
        raise BadInputError(f"{path} is larger than the limit of {format_bytes(max_bytes)}.")
    for encoding in _likely_encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            text = text.lstrip("\ufeff").rstrip("\x1a")
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise BadInputError(f"{path} is not a text file. Save it as UTF-8 text.")


def _likely_encodings(raw: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return [encoding]
    if 0 in raw[:2]:
        return ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    return ["utf-8", "cp1252"]


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def some_of(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 7 more`."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith(("x", "ss")) else "s"
    return f"{count:,} {noun}{plural * (count != 1)}"
