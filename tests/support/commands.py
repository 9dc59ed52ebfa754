"""Running `sweeper` as a user does."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from sweeper.store.folder import SweepFolder
from sweeper.store.journal import Journal
from tests.support import stand_ins, warm

SUPPORT = Path(__file__).parent
EXAMPLE = SUPPORT.parents[1] / "results" / "example"
TOY = f"{SUPPORT / 'toy_task.py'}:ToyTask"
STAGED, REMOTE = (f"{SUPPORT / 'staged_task.py'}:{it}" for it in ("StagedTask", "RemoteTask"))
PROGRAM = ("{python}", str(SUPPORT / "program.py"))
VARIANTS = SUPPORT / "variant_tasks.py"
SWEEPER = [sys.executable, "-P", "-m", "sweeper"]
PATIENCE_S = 420  # only ever ends a test that hangs

REAL_RAY = {stand_ins.REAL: "ray"}
REAL_MLFLOW = {stand_ins.REAL: "mlflow"}
REAL_RAY_AND_MLFLOW = {stand_ins.REAL: "ray mlflow"}
ALL_REAL = {warm.FRESH: "1"}  # a new interpreter for every process, and no stand-in
TWO_GPUS = {  # options for `start`
    "launcher": [*warm.PYTHON, "-c", "import tests.support.two_gpus"],
    "env": {"PYTHONPATH": str(SUPPORT / "fake_nvml")},
}


def start(*arguments, cwd, env=None, launcher=SWEEPER, **options):
    """By default a warm fork with stand-ins for Ray and MLflow. An `env` above says otherwise."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(
        [*launcher, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
        **options,
    )


def finish(process, expect=0):
    try:
        out, err = process.communicate(timeout=PATIENCE_S)
    finally:
        process.kill()
    assert process.returncode == expect, f"exit {process.returncode}\n{out}\n{err}"
    assert "Traceback" not in (err or "")
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def sweeper(*arguments, expect=0, **options):
    return finish(start(*arguments, **options), expect)


def sweeper_json(*arguments, **options):
    return json.loads(sweeper(*arguments, "--json", **options).stdout)


def unwrapped(text):
    """Printed text on one line, so that a phrase is found wherever it was wrapped."""
    return " ".join(text.split())


def sets(**knobs):
    return [word for name, value in knobs.items() for word in ("--set", f"{name}={value}")]


def wait_for(condition, what, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def unused_port():
    """Not a usual one, which a test on another worker might choose at the same time."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def events_of(folder, kind):
    journal = SweepFolder(folder).journal
    entries = Journal(journal).read_new() if journal.exists() else []
    return [entry.event for entry in entries if isinstance(entry.event, kind)]


def live_descendants():
    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            if process.pid != warm.interpreter.pid and process.status() != psutil.STATUS_ZOMBIE:
                found.append((process.pid, " ".join(process.cmdline())[:120]))
        except psutil.Error:
            continue
    return found


def assert_nothing_left(patience_s=20):
    deadline = time.monotonic() + patience_s
    while live_descendants() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert live_descendants() == []


def mlflow_runs(store):
    from mlflow import MlflowClient

    client = MlflowClient(store if "://" in str(store) else f"sqlite:///{store}")
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments)
    parents = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    trials = sorted(
        (run for run in runs if run not in parents),
        key=lambda it: int(it.data.tags["sweeper.trial"]),
    )
    return client, parents, trials
