"""Parses and edits YAML, from PyYAML's events since they say where each value stands."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import yaml

from sweeper.config.placeholders import as_text
from sweeper.tao.entry import CURLY_QUOTES, MAX_DEPTH, PASTED, Lines, SpecEntry, Value, bool_text

_PLAIN = re.compile(r"[\w/][\w/.+-]*", re.ASCII)
_NULLS = ("", "~", "null", "Null", "NULL")


def parse(text: str, lines: Lines) -> SpecEntry:
    """The root entry of a text."""
    try:
        events = yaml.parse(text.translate(PASTED), Loader=yaml.SafeLoader)
        builder = _Builder(text, events, lines)
        roots = [
            root
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
            and (root := builder.entry(next(events), "", 0, 0)).children
        ]
    except yaml.MarkedYAMLError as error:
        is_unended = "end of stream" in str(error.problem) or "simple key" in str(error.context)
        mark = (error.context_mark if is_unended else None) or error.problem_mark
        problem = error.problem or error.context or ""
        if "'\\t'" in problem:
            problem = "it has a tab where only spaces are allowed"
        offset = mark.index if mark else 0
        raise lines.error(offset, f"this is not valid YAML: {problem}.") from None
    except yaml.reader.ReaderError as error:
        raise lines.error(error.position, "remove the control character.") from None
    if len(roots) > 1:
        raise lines.error(roots[1].start, "a second YAML document starts here. Keep one.")
    return roots[0] if roots else SpecEntry("", 0, 0, 0)


def replaced(text: str, lines: Lines, entry: SpecEntry, value: Value) -> str:
    """The text with one entry's value changed."""
    old = text[entry.start : entry.end]
    if isinstance(value, list) and old.startswith("-"):
        new = (lines.ending + lines.indent(entry.start)).join(f"- {it}" for it in value)
    else:
        new = _value_text(value, old) if old else f" {_value_text(value, old)}"
    return text[: entry.start] + new + text[entry.end :]


def inserted(text: str, lines: Lines, block: SpecEntry, names: Sequence[str], value: Value) -> str:
    """The text with a new last key in `block`. All but the last of `names` are new sections."""
    inline = ": {".join(names) + f": {_value_text(value, '')}" + "}" * (len(names) - 1)
    if not block.children:
        space = " " if block.start == block.end else ""
        return f"{text[: block.start]}{space}{{{inline}}}{text[block.end :]}"
    if text[block.start] == "{":
        at = block.children[-1].end
        return f"{text[:at]}, {inline}{text[at:]}"
    indent, at = lines.indent(block.children[0].name_start), lines.end(block.end)
    added = "".join(f"{lines.ending}{indent}{'  ' * deep}{it}:" for deep, it in enumerate(names))
    return f"{text[:at]}{added} {_value_text(value, '')}{text[at:]}"


def _value_text(value: Value, old: str) -> str:
    if isinstance(value, bool):
        return bool_text(value, old)
    if isinstance(value, float):
        return as_text(value)
    if not isinstance(value, str):
        return repr(value)
    if old.startswith("'"):
        return "'" + value.replace("'", "''") + "'"
    is_plain = _PLAIN.fullmatch(value) and yaml.safe_load(value) == value
    return value if is_plain and not old.startswith('"') else json.dumps(value, ensure_ascii=False)


class _Builder:
    """Builds entries from PyYAML's events."""

    def __init__(self, text: str, events: Iterator[Any], lines: Lines) -> None:
        self._text, self._events, self._lines = text, events, lines
        self._anchored: dict[str, str | None] = {}

    def entry(self, event: Any, name: str, name_start: int, depth: int) -> SpecEntry:
        entry = SpecEntry(name, name_start, event.start_mark.index, event.end_mark.index)
        if depth > MAX_DEPTH:
            raise self._lines.error(entry.start, f"nested deeper than {MAX_DEPTH} levels.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchored:
                raise self._lines.error(entry.start, f"write out what *{event.anchor} stands for.")
            return replace(entry, text=self._anchored[event.anchor])
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in _NULLS
            text = None if is_null else event.value.strip(CURLY_QUOTES)
            self._anchored[event.anchor or ""] = text
            written = self._text[entry.start : entry.end]  # a block of text takes its line ends
            return replace(entry, text=text, end=entry.start + len(written.rstrip()))
        children: dict[str, SpecEntry] = {}
        while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
            key, at = str(len(children)), inner.start_mark.index
            if isinstance(event, yaml.MappingStartEvent):
                if not isinstance(inner, yaml.ScalarEvent) or inner.value == "<<":
                    raise self._lines.error(at, "a key must be a plain name. Write this out.")
                key, inner = inner.value.strip(CURLY_QUOTES), next(self._events)
            if key in children:
                first = self._lines.number(children[key].name_start)
                raise self._lines.error(at, f"{key!r} is also on line {first}. Keep one.")
            children[key] = self.entry(inner, key, at, depth + 1)
        assert inner.end_mark is not None
        end = inner.end_mark.index if event.flow_style else [*children.values()][-1].end
        return replace(entry, end=end, children=tuple(children.values()))
