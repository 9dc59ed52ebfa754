"""Tracking URIs, and keeping their credentials out of logs and files. Imports no MLflow."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from sweeper.base.errors import BadInputError

_HIDDEN = "***"
# Up to the last @, since people leave slashes and @ in passwords unescaped.
_USER_INFO = re.compile(r"(?<=://)(?!/).*(?=@)")
_SECRET_OPTION = re.compile(
    r"(?i)([?&;][\w.-]*(?:pass|pwd|token|secret|key|sig|odbc_connect)[\w.-]*=)([^&;]*)"
)

LOCAL_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def chosen_uri(given: str | None) -> str | None:
    """The option, else MLFLOW_TRACKING_URI, else None for the default store."""
    uri = (given or os.environ.get("MLFLOW_TRACKING_URI") or "").strip()
    if not uri:
        return None
    if uri.startswith("sqlite:///"):
        return f"sqlite:///{Path(uri.removeprefix('sqlite:///')).absolute()}"
    scheme = uri.partition("://")[0].partition("+")[0].lower()
    if scheme not in ("http", "https", "postgresql", "mysql", "mssql", "databricks"):
        shown = redacted(uri if "://" in uri else uri.rpartition("@")[2])
        source = "--tracking-uri" if given else "the variable MLFLOW_TRACKING_URI"
        raise BadInputError(
            f"the tracking URI {shown!r}, from {source}, is not one that sweeper can log to. "
            "Pass --tracking-uri http://host:5000 or sqlite:///path/mlflow.db"
            + ("." if given else ", or unset the variable.")
        )
    return uri


def is_server(uri: str | None) -> bool:
    """Whether a URI names a tracking server rather than a database."""
    return uri is not None and uri.lower().startswith(("http://", "https://", "databricks"))


def redacted(uri: str) -> str:
    """A URI with its credentials replaced by `***`, to show or to store."""
    return _SECRET_OPTION.sub(rf"\1{_HIDDEN}", _USER_INFO.sub(_HIDDEN, uri))


def has_credentials(uri: str) -> bool:
    """Whether a URI holds credentials, or did before it was redacted."""
    return _HIDDEN in redacted(uri)


def without_credentials(text: str, uri: str | None) -> str:
    """`text` without any of the secrets in `uri`, however a library has quoted them."""
    secrets = [match[2] for match in _SECRET_OPTION.finditer(uri or "")]
    for user_info in _USER_INFO.findall(uri or ""):
        secret = user_info.partition(":")[2] or user_info
        secrets += [user_info, secret, *(it for it in re.split("[/@#?]", secret) if len(it) > 2)]
    for secret in filter(None, secrets):
        text = text.replace(secret, _HIDDEN).replace(unquote(secret), _HIDDEN)
    return text
