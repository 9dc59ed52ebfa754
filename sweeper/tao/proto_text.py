"""Parses and edits protobuf text. The protobuf library would lose comments and layout."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweeper.base.errors import BadInputError
from sweeper.tao.entry import CURLY_QUOTES, MAX_DEPTH, PASTED, Lines, SpecEntry, Value, bool_text

_TOKEN = re.compile(
    r"""(?P<skip>[\s\ufeff]+|\#[^\r\n]*)
    |(?P<string>"(?:[^"\\\r\n]|\\.)*"|'(?:[^'\\\r\n]|\\.)*'
        |["\u201c\u201d][^"\u201c\u201d\r\n]*["\u201c\u201d]
        |['\u2018\u2019][^'\u2018\u2019\r\n]*['\u2018\u2019])
    |(?P<word>[\w.+-]+)
    |(?P<sign>[{}<>\[\]:,;])
    |(?P<other>.)""",
    re.VERBOSE,
)
_CLOSERS = {"{": "}", "<": ">"}
_ESCAPE = re.compile(r"""\\([\\'"])""")
_QUOTES = f"\"'{CURLY_QUOTES}"


@dataclass(frozen=True)
class _Token:
    """A word, string or sign, with its offsets."""

    kind: str
    text: str
    start: int
    end: int


def parse(text: str, lines: Lines) -> SpecEntry:
    """The root entry of a text, read without a schema."""
    parser = _Parser([*_tokens(text, lines), _Token("end", "", len(text), len(text))], lines)
    return SpecEntry("", 0, 0, len(text), children=parser.fields(None, "", 0))


def replaced(text: str, lines: Lines, entry: SpecEntry, value: Value) -> str:
    """The text with one entry's value changed."""
    return (
        text[: entry.start] + _value_text(value, text[entry.start : entry.end]) + text[entry.end :]
    )


def inserted(text: str, lines: Lines, block: SpecEntry, names: Sequence[str], value: Value) -> str:
    """The text with a new last field in `block`. All but the last of `names` are new blocks."""
    field = f"{names[-1]}: {_value_text(value, '')}"
    for name in reversed(names[:-1]):
        field = f"{name} {{ {field} }}"
    if not block.name:
        return (text if text.endswith(("\r", "\n")) else text + lines.ending) + field + lines.ending
    closer = block.end - 1
    if (before := lines.before(closer)).strip():
        return f"{text[:closer]} {field} {text[closer:]}"
    indent = lines.indent(block.children[-1].name_start) if block.children else f"{before}  "
    at = closer - len(before)
    return text[:at] + indent + field + lines.ending + text[at:]


def _value_text(value: Value, old: str) -> str:
    if isinstance(value, bool):
        return bool_text(value, old)
    if not isinstance(value, str):
        return repr(value)
    if old and old[0] not in _QUOTES and value.isidentifier():  # an enum
        return value
    quote = "'" if old.startswith("'") else '"'
    return quote + value.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote


def _tokens(text: str, lines: Lines) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text.translate(PASTED)):
        if found.lastgroup == "other":
            if found[0] in _QUOTES:
                raise lines.error(found.start(), "a quote is not closed on its line. Close it.")
            advice = "Put text in quotes, and # before a comment."
            raise lines.error(found.start(), f"{found[0]!r} cannot stand here. {advice}")
        if found.lastgroup != "skip":
            yield _Token(found.lastgroup or "", found[0], *found.span())


class _Parser:
    """A recursive-descent parser from tokens to entries."""

    def __init__(self, tokens: list[_Token], lines: Lines) -> None:
        self._left, self._lines = tokens[::-1], lines

    def fields(self, opened: _Token | None, closer: str, depth: int) -> tuple[SpecEntry, ...]:
        """Parses fields up to `closer`, which is left to be taken."""
        found = []
        while (name := self._left[-1]).text != closer:
            if opened and name.kind == "end":
                raise self._error(opened, f"`{opened.text}` is never closed. Add a {closer}.")
            if name.text in _CLOSERS.values():
                raise self._error(name, f"this {name.text} closes nothing. Is there one too many?")
            if name.kind != "word" or not name.text.isidentifier():
                hint = " Write decimals with a point." if name.text.isdigit() else ""
                raise self._error(name, f"expected a field's name, not {name.text[:40]}.{hint}")
            self._left.pop()
            if not self._took(":") and self._left[-1].text not in _CLOSERS:
                raise self._error(name, f"`{name.text[:40]}` needs a colon or a {{ after it.")
            found.append(self._value(name, name.text, depth))
            self._took(",", ";")
        return tuple(found)

    def _value(self, field: _Token, name: str, depth: int) -> SpecEntry:
        first = self._left.pop()
        if depth > MAX_DEPTH:
            raise self._error(field, f"nested deeper than {MAX_DEPTH} levels.")
        if first.text in _CLOSERS:
            children = self.fields(field, _CLOSERS[first.text], depth + 1)
            return SpecEntry(name, field.start, first.start, self._left.pop().end, None, children)
        if first.text == "[":
            items: list[SpecEntry] = []
            while self._left[-1].text != "]":
                items.append(self._value(field, str(len(items)), depth + 1))
                self._took(",")
            return SpecEntry(
                name, field.start, first.start, self._left.pop().end, None, tuple(items)
            )
        if first.kind == "string":
            parts = [first]
            while self._left[-1].kind == "string":
                parts.append(self._left.pop())
            text = "".join(_ESCAPE.sub(r"\1", it.text[1:-1]) for it in parts)
            return SpecEntry(name, field.start, first.start, parts[-1].end, text)
        if first.kind != "word" or self._left[-1].text in (":", "{"):  # that is the next field
            raise self._error(field, f"`{field.text}` has no value. Give it one, or remove it.")
        return SpecEntry(name, field.start, first.start, first.end, first.text)

    def _took(self, *signs: str) -> bool:
        return self._left[-1].text in signs and bool(self._left.pop())

    def _error(self, token: _Token, message: str) -> BadInputError:
        return self._lines.error(token.start, message)
