"""A team's MLflow server, on loopback."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from sweeper.tracking.uri import LOCAL_ENVIRONMENT
from tests.support.commands import wait_for


@contextmanager
def tracking_server(folder, port):
    """It takes the artifacts too, and keeps them in `folder`/mlartifacts."""
    folder.mkdir(exist_ok=True)
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--serve-artifacts"]
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options],
        cwd=folder,
        env=os.environ | LOCAL_ENVIRONMENT | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        wait_for(is_listening, "the tracking server")
        yield server
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
