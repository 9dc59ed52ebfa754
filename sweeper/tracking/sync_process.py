"""The process that redraws a sweep's report and copies it to MLflow as its journal grows."""

import dataclasses
import json
import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from sweeper.store.folder import SweepFolder
from sweeper.store.lock import hold_lock
from sweeper.tracking.live import LiveResults
from sweeper.tracking.mirror import MlflowMirror, find_run
from sweeper.tracking.store import open_store
from sweeper.tracking.sync import URI_VARIABLE, RunAddress
from sweeper.tracking.uri import without_credentials

_POLL_S = 1.0
_RETRY_S = 15.0
_FIND_PATIENCE_S = 30.0
_ORPHAN_PATIENCE_S = 20
_ENVIRONMENT = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # a repeated request could make a second run
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def follow(folder: SweepFolder, uri: str | None, is_last: threading.Event) -> RunAddress | str:
    """Copies until told to finish. Returns the sweep's run, or what went wrong."""
    live, mirror = LiveResults(folder), None
    while True:
        finishing = is_last.is_set()
        pause_s = _POLL_S
        try:
            files = live.refresh(finishing)  # first, as it must not depend on MLflow
            # After any failure, find out afresh what arrived.
            mirror = mirror or MlflowMirror(open_store(uri, folder.path), folder, live.state)
            result: RunAddress | str = mirror.update(live.state, files)
        except Exception as error:
            result, mirror, pause_s = _described(error, uri), None, _RETRY_S
            with suppress(OSError), (folder.logs / "mlflow.log").open("a") as log:
                print(time.strftime("%F %T"), result, file=log)
        if finishing:
            return result
        is_last.wait(pause_s)


def find(folder: SweepFolder, uri: str | None) -> RunAddress | str:
    """The run of a sweep that another process is copying."""
    deadline = time.monotonic() + _FIND_PATIENCE_S
    while time.monotonic() < deadline:
        try:
            if address := find_run(open_store(uri, folder.path), folder.read_state()):
                return address
        except Exception as error:
            return _described(error, uri)
        time.sleep(_POLL_S)
    return "the sweep has no run there yet"


def _described(error: Exception, uri: str | None) -> str:
    first_line = (str(error).strip().splitlines() or [type(error).__name__])[0]
    if "Connection refused" in first_line:
        return "the server refuses connections"
    return without_credentials(first_line, uri)[:200]


def _await_driver(is_last: threading.Event) -> None:
    select.select([sys.stdin], [], [])
    if not os.read(0, 100):  # the driver was killed, so nobody will end us if MLflow hangs
        signal.alarm(_ORPHAN_PATIENCE_S)
    is_last.set()


def main() -> None:
    """Copy or find the sweep that the arguments name, and print the result as one line of JSON."""
    os.nice(5)  # trials are being timed
    folder, is_last = SweepFolder(Path(sys.argv[1])), threading.Event()
    threading.Thread(target=_await_driver, args=[is_last], daemon=True).start()
    os.environ.update(_ENVIRONMENT)
    uri = os.environ[URI_VARIABLE] or None
    if sys.argv[2] == "find":
        result = find(folder, uri)
    else:
        # One at a time, or a killed sweep's process and its successor could each make a run.
        with hold_lock(folder.tracking_lock, patience_s=float("inf")):
            result = follow(folder, uri, is_last)
    answer = {"problem": result} if isinstance(result, str) else dataclasses.asdict(result)
    print(json.dumps(answer), flush=True)
    os._exit(0)  # the driver is waiting, and unloading MLflow is slow


if __name__ == "__main__":
    main()
