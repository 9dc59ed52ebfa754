import pytest

from sweeper.base.errors import BadInputError
from sweeper.tracking.uri import chosen_uri, has_credentials, redacted, without_credentials


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("https://ann:hunter2@host:5000/ml", "https://***@host:5000/ml"),
        ("postgresql://ann:hunter2/x@y@db/mlflow", "postgresql://***@db/mlflow"),
        ("mssql+pyodbc:///?odbc_connect=hunter2", "mssql+pyodbc:///?odbc_connect=***"),
        ("http://hunter2@host", "http://***@host"),
        (
            "mysql://db/ml?user=ann&password=hunter2&ssl=1",
            "mysql://db/ml?user=ann&password=***&ssl=1",
        ),
    ],
)
def test_credentials_are_hidden(uri, shown):
    assert redacted(uri) == shown
    assert has_credentials(uri)
    assert "hunter2" not in without_credentials(f"cannot reach {uri}: bad port 'hunter2'", uri)


def test_a_path_with_an_at_sign_has_no_credentials():
    assert not has_credentials("sqlite:////home/ann@lab/mlflow.db")


def test_the_option_beats_the_environment_and_paths_become_absolute(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    assert chosen_uri(None) == "http://127.0.0.1:1"
    assert chosen_uri("sqlite:///runs.db") == f"sqlite:///{tmp_path}/runs.db"


def test_a_uri_that_the_environment_set_is_refused_with_the_variables_name(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "azureml://westus.example/mlflow")
    with pytest.raises(BadInputError, match="from the variable MLFLOW_TRACKING_URI"):
        chosen_uri(None)
