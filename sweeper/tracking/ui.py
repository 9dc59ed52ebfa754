"""MLflow's web UI, on loopback."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.system.processes import descendants, kill_all, module_command
from sweeper.tracking.local_store import local_store
from sweeper.tracking.sync import SWEEPS_VIEW, RunAddress
from sweeper.tracking.uri import LOCAL_ENVIRONMENT, redacted, without_credentials

TOKEN_VARIABLE = "SWEEPER_UI_TOKEN"  # not an argument, which `ps` would show
_HOST = "127.0.0.1"
_USUAL_PORTS = range(5000, 5100)
_START_PATIENCE_S = 120.0


@dataclass(frozen=True)
class Pages:
    """The addresses of a sweep's pages in MLflow's UI."""

    sweep_url: str  # the report
    scatter_url: str  # MLflow's own chart of score against epoch time
    sweeps_url: str  # the experiment's sweeps, each with its pick
    runs_url: str


def links(server: str, address: RunAddress, token: str | None = None) -> Pages:
    """Where the UI at `server` shows a sweep."""
    base = redacted(server).replace("***@", "").rstrip("/")
    query = f"?token={token}" if token else ""
    runs = f"{base}/{query}#/experiments/{address.experiment_id}/runs"
    view = "?workflowType=machine_learning"  # else it opens on an empty page about GenAI traces
    return Pages(
        sweep_url=f"{runs}/{address.run_id}/artifacts/report.html{view}",
        scatter_url=f"{runs}{view}&viewStateShareKey={address.run_id}&compareRunsMode=CHART",
        sweeps_url=f"{runs}{view}&viewStateShareKey={SWEEPS_VIEW}",
        runs_url=runs + view,
    )


def choose_port(wanted: int | None) -> int:
    """The port that was asked for, or else the first free one from 5000."""
    for port in _USUAL_PORTS if wanted is None else [wanted]:
        with suppress(OSError), socket.create_server((_HOST, port)):
            return port
    raise BadInputError(f"port {wanted or _USUAL_PORTS[0]} cannot be used. Pass another --port.")


@contextmanager
def serving(
    uri: str | None, sweep_folder: Path, port: int, token: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Run MLflow's server, and yield it once it listens. It answers only those who have `token`."""
    file = local_store(uri, sweep_folder)
    environment = LOCAL_ENVIRONMENT | {
        "MLFLOW_BACKEND_STORE_URI": f"sqlite:///{file.name}" if file else str(uri),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen idle processes otherwise
        TOKEN_VARIABLE: token,
    }
    options = ("--host", _HOST, "--port", port, "--workers", 1, "--no-serve-artifacts")
    with tempfile.TemporaryFile() as output:
        server = subprocess.Popen(
            module_command("mlflow", "server", "--app-name", "sweeper", *options),
            cwd=file.parent if file else sweep_folder.resolve().parent,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
        )
        root = psutil.Process(server.pid)
        try:
            deadline = time.monotonic() + _START_PATIENCE_S
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    last = output.read().decode(errors="replace").strip().rpartition("\n")[2]
                    why = without_credentials(last, uri)
                    raise SweeperError(f"MLflow's UI did not start: {why}")
                time.sleep(0.2)
            yield server
        finally:
            kill_all([*descendants(root), root])
            server.wait()


def server_address(port: int) -> str:
    """The URL of our own server on this port."""
    return f"http://{_HOST}:{port}"


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((_HOST, port), timeout=1):
        return True
    return False
