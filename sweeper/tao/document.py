"""Reads and changes a spec's file. Its text is kept, so a change touches only its own value."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sweeper.base.errors import BadInputError
from sweeper.base.text import decoded, read_bytes
from sweeper.tao import proto_text, yaml_text
from sweeper.tao.entry import PASTED, Lines, SpecEntry, Value

_MAX_BYTES = 2**20
_YAML_SIGN = re.compile(r"\b(model_type|label_map|rgb_seq_length|train_dataset_dir)\W? *:")
_PROTO_SIGN = re.compile(r"^[^#\r\n]*_config\s*:?\s*[{<]", re.MULTILINE)

T = TypeVar("T")


class Document:
    """A spec's text and entries. Keys are dotted paths, such as `training_config.num_epochs`."""

    def __init__(self, path: Path, text: str, is_yaml: bool, encoding: str = "utf-8") -> None:
        self.path, self.text, self.is_yaml, self.encoding = path, text, is_yaml, encoding
        self.lines = Lines(path, text)
        self._syntax = yaml_text if is_yaml else proto_text
        self.root = self._syntax.parse(text, self.lines)

    def to_bytes(self) -> bytes:
        try:
            return self.text.encode(self.encoding)
        except UnicodeEncodeError:
            raise BadInputError(
                f"{self.path} cannot hold the new text. Save it as UTF-8."
            ) from None

    def all(self, key: str, under: SpecEntry | None = None) -> list[SpecEntry]:
        """Every entry with this key, from the root or from `under`."""
        found = [under or self.root]
        for name in key.split("."):
            found = [child for it in found for child in it.children if child.name == name]
        return found

    def find(self, key: str, under: SpecEntry | None = None) -> SpecEntry | None:
        """The entry of a key that cannot be repeated. Refuses a second one."""
        found = self.all(key, under)
        if len(found) > 1:
            raise self.error(found[1], f"`{key}` is also on line {self.line(found[0])}. Keep one.")
        return found[0] if found else None

    def value(
        self, key: str, parser: Callable[[str], T], under: SpecEntry | None = None
    ) -> T | None:
        """A key's parsed value; None if it is absent or empty. Errors name its line."""
        if (entry := self.find(key, under)) is None:
            return None
        if entry.children:
            raise self.error(entry, f"`{entry.name}` must be a single value.")
        try:
            return None if entry.text is None else parser(entry.text)
        except BadInputError as error:
            raise self.error(entry, str(error)) from None

    def line(self, entry: SpecEntry) -> int:
        return self.lines.number(entry.name_start)

    def error(self, entry: SpecEntry, message: str) -> BadInputError:
        return self.lines.error(entry.name_start, message)

    def with_value(self, key: str, value: Value) -> "Document":
        """A copy in which `key` has this value. A key that is absent is added."""
        block, names = self.root, key.split(".")
        while names and (inner := self.find(names[0], block)):
            block, names = inner, names[1:]
        if not names:
            return self.with_entry(key, block, value)
        if block.text is not None:
            raise self.error(block, f"`{block.name}` must be a section, with `{names[0]}` in it.")
        text = self._syntax.inserted(self.text, self.lines, block, names, value)
        return self._checked(text, key, block)

    def with_entry(self, key: str, entry: SpecEntry, value: Value) -> "Document":
        """A copy with one entry changed, which may be one of several with this key."""
        return self._checked(self._syntax.replaced(self.text, self.lines, entry, value), key, entry)

    def _checked(self, text: str, key: str, near: SpecEntry) -> "Document":
        """Reads the result back, since YAML has ways for one value to depend on another."""

        def others(document: Document) -> list[tuple[str, str]]:
            return [it for it in document.root.leaves() if not f"{it[0]}.".startswith(f"{key}.")]

        try:
            changed = Document(self.path, text, self.is_yaml, self.encoding)
        except BadInputError:
            changed = None
        if changed is None or others(changed) != others(self):
            raise self.error(near, f"`{key}` cannot be changed alone. Write it as a plain value.")
        return changed


def read_document(path: Path) -> Document:
    """Reads a spec's file, as YAML or as protobuf text."""
    text, encoding = decoded(read_bytes(path, _MAX_BYTES), path)
    plain = text.translate(PASTED)  # by content: specs are saved under any extension
    is_yaml = bool(_YAML_SIGN.search(plain)) or (
        path.suffix.lower() in (".yaml", ".yml") and not _PROTO_SIGN.search(plain)
    )
    return Document(path, text, is_yaml, encoding)
