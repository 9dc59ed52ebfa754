"""Which SQLite file holds a sweep's MLflow copy, and who made it. Imports no MLflow.

MLflow migrates an older store as it opens it, after which the older MLflow cannot. That may
only happen to a store of sweeper's own.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

USUAL_STORE = "mlflow.db"
OTHER_STORE = "sweeper-mlflow.db"
EXPERIMENT_PREFIX = "sweeper/"
_APPLICATION_ID = int.from_bytes(b"SWPR")
_BUSY_TIMEOUT_S = 30


def local_store(uri: str | None, sweep_folder: Path) -> Path | None:
    """The SQLite file, if the store is one. By default it lies beside the sweep's folder."""
    if uri is not None:
        return Path(uri.removeprefix("sqlite:///")) if uri.startswith("sqlite:///") else None
    usual = sweep_folder.resolve().parent / USUAL_STORE
    return usual if not usual.exists() or is_ours(usual) else usual.with_name(OTHER_STORE)


def other_store_notice(uri: str | None, sweep_folder: Path) -> str | None:
    """What to tell the user if the default store is not the usual file."""
    file = local_store(uri, sweep_folder)
    if uri is not None or file is None or file.name != OTHER_STORE:
        return None
    return (
        f"{file.with_name(USUAL_STORE)} was not made by sweeper and is left alone. "
        f"This sweep's MLflow runs go to {OTHER_STORE} beside it."
    )


def is_ours(file: Path) -> bool:
    """Whether sweeper made the store: it bears our mark, or holds sweeps and nothing else."""
    try:
        uri = f"{file.absolute().as_uri()}?mode=rw"  # a killed writer leaves a change to roll back
        with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_S)) as database:
            if database.execute("PRAGMA application_id").fetchone() == (_APPLICATION_ID,):
                return True
            used = database.execute(
                "SELECT name FROM experiments WHERE name != 'Default' "
                "OR experiment_id IN (SELECT experiment_id FROM runs)"
            ).fetchall()
    except sqlite3.Error:
        return False
    return bool(used) and all(name.startswith(EXPERIMENT_PREFIX) for (name,) in used)


def mark_as_ours(file: Path) -> None:
    """Put sweeper's mark in a new store's SQLite header."""
    with closing(sqlite3.connect(file, timeout=_BUSY_TIMEOUT_S)) as database:
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
