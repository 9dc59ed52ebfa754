"""Opening an MLflow store."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient

from sweeper.tracking.uri import is_server, local_store

_ABANDONED_S = 120
_ARTIFACTS = "mlflow-artifacts"


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    artifact_location: str | None  # None leaves it to the server


def open_store(uri: str | None, sweep_folder: Path) -> Store:
    """For a SQLite store this changes the working folder, as a URL cannot spell every path."""
    file = local_store(uri, sweep_folder)
    if file is None:
        artifacts = None if is_server(uri) else (sweep_folder.parent / _ARTIFACTS).as_uri()
        return Store(MlflowClient(uri), artifacts)
    file.parent.mkdir(parents=True, exist_ok=True)
    os.chdir(file.parent)
    if not file.exists():
        _create(file)
    artifacts = (file.parent / _ARTIFACTS).as_uri()
    _follow_move(file, artifacts)
    return Store(MlflowClient(f"sqlite:///{file.name}"), artifacts)


def _create(file: Path) -> None:
    """Under another name first: MLflow cannot open a store whose making was cut short."""
    for leftover in file.parent.glob(".mlflow.*.partial*"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_S:
                leftover.unlink()
    partial = file.with_name(f".mlflow.{os.getpid()}.partial")
    try:
        MlflowClient(f"sqlite:///{partial.name}").search_experiments(max_results=1)
        with suppress(FileExistsError):  # another sweep was quicker
            try:
                os.link(partial, file)
            except PermissionError:  # a file system without links
                partial.rename(file)
    finally:
        partial.unlink(missing_ok=True)


def _follow_move(file: Path, artifacts: str) -> None:
    """MLflow stores absolute artifact paths, and has no call to change them."""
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
