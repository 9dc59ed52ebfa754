"""The record of a sweep: events in SQLite, only ever appended, by one process."""

import sqlite3
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.state.events import Entry

FORMAT = 1
_BUSY_TIMEOUT_S = 60


class JournalWriteError(SweeperError):
    """The disk is full, or no longer takes writes."""


class Journal:
    """Appends a sweep's events to journal.db, and reads them back.

    SQLite's rollback journal is used, not WAL: one file to move, and it works on network drives.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_read = 0

    def create(self, first: list[Entry], is_private: bool = False) -> None:
        """Start the journal. It appears whole or not at all, so any that exists can be resumed."""
        partial = self._path.with_name(f".{self._path.name}.partial")
        partial.unlink(missing_ok=True)
        partial.touch(0o600 if is_private else 0o644)
        schema = (
            f"PRAGMA user_version = {FORMAT};"
            "CREATE TABLE entries (id INTEGER PRIMARY KEY, entry TEXT NOT NULL);"
        )
        self._write(partial, first, schema)
        partial.replace(self._path)

    def append(self, entry: Entry) -> None:
        """Add an entry, and return once it is on disk."""
        self._write(self._path, [entry])

    def read_new(self) -> list[Entry]:
        """The entries that this object has not returned before."""
        try:
            with closing(_connect(self._path)) as database:
                (found,) = database.execute("PRAGMA user_version").fetchone()
                if found > FORMAT:
                    raise BadInputError(
                        f"{self._path.parent} was written by a newer sweeper (format {found}; "
                        f"this one reads up to {FORMAT}). Upgrade sweeper."
                    )
                query = "SELECT id, entry FROM entries WHERE id > ? ORDER BY id"
                rows = database.execute(query, (self._last_read,)).fetchall()
            entries = [Entry.model_validate_json(text) for _, text in rows]
        except sqlite3.Error as error:
            raise BadInputError(f"cannot read the journal {self._path}: {error}.") from None
        except ValidationError as error:
            raise BadInputError(
                f"{self._path} has an entry that this sweeper does not know "
                f"({error.errors()[0]['msg']}). It is damaged, or from a newer sweeper."
            ) from None
        if [number for number, _ in rows] != [self._last_read + 1 + it for it in range(len(rows))]:
            raise BadInputError(f"{self._path} is damaged: some of its entries are missing.")
        if not self._last_read and len(rows) < 2:  # a journal is made with two entries
            raise BadInputError(f"{self._path} is damaged: it does not say what the sweep was.")
        self._last_read = rows[-1][0] if rows else self._last_read
        return entries

    def _write(self, path: Path, entries: list[Entry], schema: str = "") -> None:
        try:
            with closing(_connect(path)) as database, database:
                database.executescript(schema)
                database.executemany(
                    "INSERT INTO entries (entry) VALUES (?)",
                    [(entry.model_dump_json(),) for entry in entries],
                )
        except sqlite3.Error as error:
            raise JournalWriteError(f"cannot write to {self._path}: {error}") from None


def _connect(path: Path) -> sqlite3.Connection:
    # Readers open it for writing too, since a killed writer leaves a change to roll back.
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=_BUSY_TIMEOUT_S)
