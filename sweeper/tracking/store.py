"""Opening an MLflow store."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow import MlflowClient
from mlflow.store import db_migrations

from sweeper.base.errors import SweeperError
from sweeper.tracking.local_store import EXPERIMENT_PREFIX, is_ours, local_store, mark_as_ours
from sweeper.tracking.uri import is_server

_ABANDONED_S = 120
_ARTIFACTS = "mlflow-artifacts"


@dataclass(frozen=True)
class MlflowStore:
    """An open MLflow store, and where sweeper's experiments go in it."""

    client: MlflowClient
    artifact_location: str | None  # None leaves it to the server
    experiment_prefix: str = EXPERIMENT_PREFIX


def open_store(uri: str | None, sweep_folder: Path) -> MlflowStore:
    """Open or make the store. For SQLite this changes folder, as a URL cannot spell every path."""
    file = local_store(uri, sweep_folder)
    if uri and uri.startswith("databricks"):
        return MlflowStore(MlflowClient(uri), None, _databricks_prefix(uri))
    if is_server(uri):
        return MlflowStore(MlflowClient(uri), None)
    if file is None:
        _refuse_migration(str(uri))
        return MlflowStore(MlflowClient(uri), (sweep_folder.parent / _ARTIFACTS).as_uri())
    file.parent.mkdir(parents=True, exist_ok=True)
    os.chdir(file.parent)
    if not file.exists():
        _create(file)
    if not is_ours(file):
        _refuse_migration(f"sqlite:///{file.name}")
    artifacts = (file.parent / _ARTIFACTS).as_uri()
    client = MlflowClient(f"sqlite:///{file.name}")
    _follow_move(file, artifacts)
    return MlflowStore(client, artifacts)


def _databricks_prefix(uri: str) -> str:
    """An experiment's name is a path there, in a folder that exists: the user's own."""
    from databricks.sdk import WorkspaceClient

    user = WorkspaceClient(profile=uri.partition("://")[2] or None).current_user.me()
    return f"/Users/{user.user_name}/sweeper-"


def _refuse_migration(uri: str) -> None:
    """Raise if MLflow would migrate the user's database: their own MLflow could not open it."""
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        is_empty = not sqlalchemy.inspect(connection).get_table_names()
        found = MigrationContext.configure(connection).get_current_revision()
    wanted = ScriptDirectory(db_migrations.__path__[0]).get_current_head()
    if found != wanted and not is_empty:
        raise SweeperError(
            "the database belongs to another version of MLflow, so it was left alone; "
            "pass another --tracking-uri, or back it up and run `mlflow db upgrade`"
        )


def _create(file: Path) -> None:
    """Make a store under another name first: MLflow cannot open one whose making was cut short."""
    for leftover in file.parent.glob(".mlflow.*.partial*"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_S:
                leftover.unlink()
    partial = file.with_name(f".mlflow.{os.getpid()}.partial")
    try:
        MlflowClient(f"sqlite:///{partial.name}").search_experiments(max_results=1)
        mark_as_ours(partial)
        with suppress(FileExistsError):  # another sweep was quicker
            try:
                os.link(partial, file)
            except PermissionError:  # a file system without links
                partial.rename(file)
    finally:
        partial.unlink(missing_ok=True)


def _follow_move(file: Path, artifacts: str) -> None:
    """Mend a moved store's artifact paths, which are absolute. MLflow has no call for that."""
    with closing(sqlite3.connect(file, timeout=30)) as database, database:
        moved = database.execute(
            "SELECT experiment_id, artifact_location FROM experiments "
            "WHERE name LIKE 'sweeper/%' AND artifact_location LIKE ? AND artifact_location != ?",
            (f"%/{_ARTIFACTS}", artifacts),
        ).fetchall()
        for experiment, old in moved:
            database.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                (artifacts, experiment),
            )
            database.execute(
                "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) "
                "WHERE experiment_id = ?",
                (old, artifacts, experiment),
            )
