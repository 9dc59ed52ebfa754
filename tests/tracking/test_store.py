"""A user's own MLflow database is never migrated."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy
from databricks.sdk.service.iam import User
from mlflow.store.tracking.dbmodels.initial_models import Base

from sweeper.base.errors import SweeperError
from sweeper.tracking.local_store import local_store, other_store_notice
from sweeper.tracking.store import open_store


@pytest.fixture(autouse=True)
def _working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # opening a store changes it


def old_store(file, *experiments):
    """With MLflow's first schema."""
    Base.metadata.create_all(sqlalchemy.create_engine(f"sqlite:///{file}"))
    with closing(sqlite3.connect(file)) as database, database:
        rows = [(name,) for name in ("Default", *experiments)]
        database.executemany("INSERT INTO experiments (name) VALUES (?)", rows)
    return file.read_bytes()


def test_a_store_beside_the_sweep_is_left_alone(tmp_path):
    theirs, sweep = tmp_path / "mlflow.db", tmp_path / "sweep"
    before = old_store(theirs, "thesis")
    open_store(None, sweep).client.create_experiment("sweeper/toy")
    with pytest.raises(SweeperError, match="another version of MLflow"):
        open_store(f"sqlite:///{theirs}", sweep)
    assert theirs.read_bytes() == before
    assert local_store(None, sweep) == tmp_path / "sweeper-mlflow.db"
    assert "sweeper-mlflow.db" in other_store_notice(None, sweep)


@pytest.mark.parametrize(
    ("experiments", "used"),
    [
        (["sweeper/toy"], "mlflow.db"),  # as an earlier sweeper left it
        (["sweeper/toy", "thesis"], "sweeper-mlflow.db"),
        ([], "sweeper-mlflow.db"),
    ],
)
def test_a_store_without_our_mark_is_ours_if_it_holds_only_sweeps(tmp_path, experiments, used):
    old_store(tmp_path / "mlflow.db", *experiments)
    assert local_store(None, tmp_path / "sweep").name == used


def test_on_databricks_an_experiment_is_a_path_in_the_users_folder(tmp_path, monkeypatch):
    user = SimpleNamespace(me=lambda: User(user_name="ann@example.com"))
    workspace = SimpleNamespace(current_user=user)
    monkeypatch.setattr("databricks.sdk.WorkspaceClient", lambda profile: workspace)
    monkeypatch.setattr("sweeper.tracking.store.MlflowClient", lambda uri: None)
    assert open_store("databricks", tmp_path).experiment_prefix == "/Users/ann@example.com/sweeper-"
