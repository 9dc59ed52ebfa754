"""Showing a sweep in MLflow's UI."""

import getpass
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from sweeper.base.errors import SweeperError
from sweeper.results.sweep import Sweep, stored_tracking_uri, update_mlflow
from sweeper.tracking import ui
from sweeper.tracking.uri import is_server


@dataclass(frozen=True)
class UiLinks:
    """How to reach a sweep in MLflow's UI."""

    pages: ui.Pages
    tunnel: str | None  # the command that reaches the UI from an SSH user's own machine
    is_ours: bool  # False for a tracking server that was already running


def show_in_mlflow(
    sweep: Sweep, tracking_uri: str | None, port: int | None, on_ready: Callable[[UiLinks], None]
) -> None:
    """Serve MLflow's UI until interrupted, unless the sweep logs to a server that has its own."""
    uri = stored_tracking_uri(sweep.state.spec, tracking_uri)
    if uri and is_server(uri):
        on_ready(UiLinks(ui.links(uri, update_mlflow(sweep, uri)), tunnel=None, is_ours=False))
        return
    port = ui.choose_port(port)
    address = update_mlflow(sweep, uri)
    token = secrets.token_urlsafe(24)
    with ui.serving(uri, sweep.folder.path, port, token) as server:
        links = ui.links(ui.server_address(port), address, token)
        on_ready(UiLinks(links, tunnel=tunnel_command(port), is_ours=True))
        raise SweeperError(f"MLflow's UI ended with code {server.wait()}.")


def tunnel_command(port: int) -> str | None:
    """The `ssh` command that forwards `port` to the user's machine, if they came in by SSH."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    if len(connection) != 4:
        return None
    *_, host, ssh_port = connection
    port_option = "" if ssh_port == "22" else f" -p {ssh_port}"
    return f"ssh -N -L {port}:127.0.0.1:{port}{port_option} {getpass.getuser()}@{host}"
