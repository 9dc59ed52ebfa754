"""A spec being changed, with a record of each change."""

from dataclasses import dataclass

from sweeper.config.knobs import format_value
from sweeper.tao.entry import Entry, Value
from sweeper.tao.spec import Spec, spec_of


@dataclass(frozen=True)
class Change:
    key: str
    old: str | None  # None if the key was added
    new: str


class Editor:
    def __init__(self, spec: Spec) -> None:
        self.original, self.document = spec, spec.document
        self.changes: list[Change] = []
        self.notes: list[str] = []

    @property
    def spec(self) -> Spec:
        return spec_of(self.document)

    def set(self, key: str, value: Value, entry: Entry | None = None) -> None:
        """`entry` says which, of a repeated key. A value that is there already keeps its bytes."""
        old = entry or self.document.find(key)
        written = old.text if old else None
        if old and old.children:
            written = f"[{', '.join(it for _, it in old.leaves())}]"
        new = str(value) if isinstance(value, list | float) else format_value(value)
        if written is not None and _is_same(written, value, new):
            return
        self.document = (
            self.document.with_entry(key, entry, value)
            if entry
            else self.document.with_value(key, value)
        )
        self.changes.append(Change(key, written, new))


def _is_same(written: str, value: Value, spelt: str) -> bool:
    if isinstance(value, bool):
        return written.lower() == spelt
    if isinstance(value, int | float):
        try:
            return float(written) == value
        except ValueError:
            return False
    return written == spelt
