"""Changes a spec key by key, and records each change for the user."""

from typing import TypedDict

from sweeper.config.knobs import format_value
from sweeper.tao.entry import SpecEntry, Value
from sweeper.tao.spec import Spec, spec_of


class SpecEdit(TypedDict):
    """One value that was written into a spec."""

    key: str
    old: str | None  # None if the key was added
    new: str


class Editor:
    """A spec being changed: `original` is as it was, and `spec` as it is now."""

    def __init__(self, spec: Spec) -> None:
        self.original, self.document = spec, spec.document
        self.changes: list[SpecEdit] = []
        self.notes: list[str] = []

    @property
    def spec(self) -> Spec:
        return spec_of(self.document)

    def set(self, key: str, value: Value, entry: SpecEntry | None = None) -> None:
        """Writes a value, unless it is there already. `entry` picks one of a repeated key's."""
        old = entry or self.document.find(key)
        written = old.text if old else None
        if old and old.children:
            written = f"[{', '.join(it for _, it in old.leaves())}]"
        new = str(value) if isinstance(value, list | float) else format_value(value)
        if written is not None and _is_same(written, value, new):
            return
        if entry:
            self.document = self.document.with_entry(key, entry, value)
        else:
            self.document = self.document.with_value(key, value)
        self.changes.append(SpecEdit(key=key, old=written, new=new))


def _is_same(written: str, value: Value, text: str) -> bool:
    if isinstance(value, bool):
        return written.lower() == text
    if isinstance(value, int | float):
        try:
            return float(written) == value
        except ValueError:
            return False
    return written == text
