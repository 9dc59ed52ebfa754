"""YAML read into a tree of plain text that remembers where each value was written.

Scalars stay text because only the reader of a value knows its type: to PyYAML `1e-4` is a
string, `off` a boolean and `1:30:00` the number 5400.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import yaml

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import read_text

MAX_BYTES = 2**20
MAX_DEPTH = 16
MAX_VALUES = 10_000  # counted after aliases are expanded

T = TypeVar("T")
_PASTED = str.maketrans({"\u00a0": " ", "\u2212": "-"})
_QUOTED_OR_PASTED = re.compile(r"""((?<!\w)(?:"[^"\n]*"|'[^'\n]*'))|[\u00a0\u2212]""")
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"


@dataclass(frozen=True)
class YamlNode:
    """A YAML value with the place where it was written, which its errors name."""

    value: "str | list[YamlNode] | dict[str, YamlNode] | None"
    where: str  # "space.yaml, line 3", or the command-line option
    exact: str | None = None  # a quoted text, with its spaces and curly quotes

    @contextmanager
    def located(self) -> Iterator[None]:
        """Put this node's place in front of any bad-input message raised inside."""
        try:
            yield
        except BadInputError as error:
            raise self.error(str(error)) from None

    def error(self, message: str) -> BadInputError:
        return BadInputError(f"{self.where}: {message}")

    def parse(self, parser: Callable[[str], T]) -> T:
        """Convert a scalar with `parser`, whose errors get this node's place."""
        if not isinstance(self.value, str):
            problem = "is missing" if self.value is None else "must be a single value"
            raise self.error(f"the value {problem}.")
        with self.located():
            return parser(self.value)

    def items(self) -> list["YamlNode"]:
        """The members of a list. Any other node is a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def mapping(
        self, kind: str = "", known: Collection[str] | None = None
    ) -> dict[str, "YamlNode"]:
        """The entries. Given `known` keys, others are refused, and case and dashes forgiven."""
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error("expected `name: value` entries, with a space after each colon.")
        if known is None:
            return self.value
        entries: dict[str, YamlNode] = {}
        for written, node in self.value.items():
            key = written if written in known else re.sub(r"[- ]", "_", written.lower())
            if key not in known:
                raise node.error(str(unknown_name(kind, written, known)))
            if key in entries:
                raise node.error(f"{key!r} is given twice. Keep one.")
            entries[key] = node
        return entries


def read_yaml(path: Path) -> YamlNode:
    """Read a YAML file. Each node's place is the file and its line."""
    return _TreeBuilder(lambda line: f"{path}, line {line}").build(read_text(path, MAX_BYTES))


def parse_yaml(text: str, where: str) -> YamlNode:
    """Parse YAML that is no file, such as an option's value. Each node's place is `where`."""
    return _TreeBuilder(lambda _: where).build(text)


def _as_typed(text: str) -> str:
    """Replace the no-break spaces and minus signs pasted from a web page, except within quotes."""
    return _QUOTED_OR_PASTED.sub(lambda match: match[1] or match[0].translate(_PASTED), text)


class _TreeBuilder:
    """Turns PyYAML's nodes into `YamlNode`s, within limits on depth and size."""

    def __init__(self, place: Callable[[int], str]) -> None:
        self._place = place
        self._values = 0

    def build(self, text: str) -> YamlNode:
        text = _as_typed(text)
        try:
            self._refuse_oversized(text)
            documents = [
                node
                for node in yaml.compose_all(text, Loader=yaml.SafeLoader)
                if node is not None and node.value != ""
            ]
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            problem = error.problem or error.context or ""
            if "'\\t'" in problem:
                problem = "it has a tab where only spaces are allowed"
            where = self._place(mark.line + 1 if mark else 1)
            raise BadInputError(f"{where}: this is not valid YAML: {problem}.") from None
        except yaml.reader.ReaderError as error:
            where = self._place(text.count("\n", 0, error.position) + 1)
            raise BadInputError(f"{where}: remove the control character.") from None
        if len(documents) > 1:
            where = self._place(documents[1].start_mark.line + 1)
            raise BadInputError(f"{where}: a second YAML document starts here. Keep one.")
        return self._convert(documents[0], 1, 0) if documents else YamlNode(None, self._place(1))

    def _refuse_oversized(self, text: str) -> None:
        # Before composing, which recurses.
        depth = 0
        for count, event in enumerate(yaml.parse(text, Loader=yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            line = event.start_mark.line + 1 if event.start_mark else 1
            self._check_limits(line, depth, count // 3)

    def _check_limits(self, line: int, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise BadInputError(f"{self._place(line)}: nested deeper than {MAX_DEPTH} levels.")
        if values > MAX_VALUES:
            raise BadInputError(
                f"{self._place(line)}: more than {MAX_VALUES:,} values once aliases are expanded."
            )

    def _convert(self, node: yaml.Node, line: int, depth: int) -> YamlNode:
        self._values += 1
        self._check_limits(line, depth, self._values)
        where = self._place(line)
        if isinstance(node, yaml.SequenceNode):
            return YamlNode([self._list_item(item, depth + 1) for item in node.value], where)
        if isinstance(node, yaml.MappingNode):
            return YamlNode(self._entries(node, depth), where)
        if node.tag.endswith(":null"):
            return YamlNode(None, where)
        exact = node.value if getattr(node, "style", None) in ("'", '"') else None
        return YamlNode(_as_typed(node.value).strip().strip(_CURLY_QUOTES), where, exact)

    def _list_item(self, node: yaml.Node, depth: int) -> YamlNode:
        """In a list `null` stays a word, which a program such as Hydra reads."""
        item = self._convert(node, node.start_mark.line + 1, depth)
        return YamlNode("null", item.where) if node.value == "null" else item

    def _entries(self, node: yaml.MappingNode, depth: int) -> dict[str, YamlNode]:
        merged: dict[str, YamlNode] = {}
        entries: dict[str, YamlNode] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            value = self._convert(value_node, line, depth + 1)
            if not isinstance(key_node, yaml.ScalarNode):
                raise value.error("a key must be a plain name.")
            key = key_node.value.strip(_CURLY_QUOTES)
            if key_node.tag.endswith(":merge"):
                for source in value.items():
                    merged = source.mapping() | merged
            elif key in entries:
                raise value.error(f"{key!r} is given twice (first on line {lines[key]}). Keep one.")
            else:
                entries[key], lines[key] = value, line
        return merged | entries
