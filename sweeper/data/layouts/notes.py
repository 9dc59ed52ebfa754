"""Collecting what a reader must tell the user."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TypeVar

from sweeper.base.errors import BadInputError
from sweeper.base.text import counted, some_of
from sweeper.data.index import natural_key
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.source import UnreadableError

MAX_UNREADABLE_SHARE = 0.1
_MOST_LINES = 10

T = TypeVar("T")


class Notes:
    """The choices that a reader made (`reading`), its `problems`, and the items it `skipped`."""

    def __init__(self, noun: str) -> None:
        """`noun` is what one item is called."""
        self.noun = noun
        self.reading: list[str] = []
        self.skipped: dict[str, str] = {}
        self.used: set[str] = set()  # where the files of labels and splits are
        self._sentences: list[str] = []
        self._cases: dict[tuple[str, str], list[str]] = defaultdict(list)

    @property
    def problems(self) -> list[str]:
        return self._sentences + [
            f"{counted(len(names), noun)} {what}: {some_of(sorted(set(names), key=natural_key))}"
            for (noun, what), names in self._cases.items()
        ]

    def use(self, *files: DataFile) -> None:
        """Note files of labels or splits that were read, or are known to be of no use."""
        self.used.update(file.location for file in files)

    def problem(self, sentence: str) -> None:
        """Note a problem in a sentence of its own."""
        self._sentences.append(sentence)

    def case(self, noun: str, what: str, name: str) -> None:
        """Note one of many like problems, which are told as `3 files ignored: a, b, c`."""
        self._cases[noun, what].append(name)

    def listed_for_both(self, name: str) -> None:
        why = "listed for both training and validation, so used for validation"
        self.case(self.noun, why, name)

    def count(self, noun: str, what: str) -> int:
        return len(self._cases.get((noun, what), ()))

    def problem_with(self, what: str, names: Collection[str]) -> None:
        """Note a problem that lists `names`, if there are any."""
        if names:
            self.problem(f"{what}: {some_of(sorted(names, key=natural_key))}")

    def leave_out(self, name: str, why: str) -> None:
        """Skip an item that is readable but of no use."""
        self.skipped[name] = why
        self.case(self.noun, f"left out ({why})", name)

    def keep_readable(self, opened: Mapping[str, T | UnreadableError]) -> dict[str, T]:
        """Return the files that opened, by name, and note the others as skipped."""
        reasons = {name: str(it) for name, it in opened.items() if isinstance(it, UnreadableError)}
        self._skip_unreadable(reasons, len(opened))
        return {name: it for name, it in opened.items() if not isinstance(it, UnreadableError)}

    def _skip_unreadable(self, reasons: Mapping[str, str], total: int) -> None:
        """Skip a few. Many mean that the layout is misunderstood, which is bad input."""
        lines = [f"{name}: {why.rstrip('.')}" for name, why in reasons.items()]
        if lines and (len(lines) == total or len(lines) > max(1, MAX_UNREADABLE_SHARE * total)):
            others = f" Others: {some_of(list(reasons)[1:])}." if len(lines) > 1 else ""
            raise BadInputError(
                f"{len(lines):,} of {counted(total, self.noun)} cannot be read, and at most "
                f"{MAX_UNREADABLE_SHARE:.0%} are skipped. The first is {lines[0]}.{others}"
            )
        self.skipped |= reasons
        self._sentences += [f"Skipped {line}" for line in lines[:_MOST_LINES]]
        if more := len(lines[_MOST_LINES:]):
            self.problem(f"Skipped {more:,} more. `sweeper inspect --json` lists them all.")
