"""Sweeps on a real cluster of two nodes, both on loopback."""

import json
import secrets
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from sweeper.base.files import scratch_folder
from sweeper.state.events import EpochFinished, JobEnded, JobStarted, NodeLost
from tests.support import commands
from tests.support.commands import (
    PROGRAM,
    REAL_RAY,
    SUPPORT,
    TOY,
    VARIANTS,
    events_of,
    sets,
    sweeper,
    unwrapped,
    wait_for,
)

TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
LABELS = " ".join(str(index % 3) for index in range(96))


@pytest.fixture
def cluster(monkeypatch):
    with scratch_folder() as scratch:
        for name, value in (TOKEN | REAL_RAY | {"RAY_TMPDIR": str(scratch)}).items():
            monkeypatch.setenv(name, value)
        process = subprocess.Popen(
            [sys.executable, "-P", SUPPORT / "two_nodes.py", scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

        def kill_second():
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "killed\n"

        try:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield SimpleNamespace(address=address, kill=kill_second)
        finally:
            process.communicate(timeout=60)
    commands.assert_nothing_left(patience_s=20)


@pytest.mark.slow
def test_a_sweep_uses_both_nodes_and_outlives_one(cluster, tmp_path):
    code, folder = tmp_path / "code", tmp_path / "sweep"
    code.mkdir()
    for file in (VARIANTS, SUPPORT / "toy_task.py"):
        shutil.copy(file, code)
    running = commands.start(
        *("run", "code/variant_tasks.py:PlainMetricTask", "--address", cluster.address, "--json"),
        *("--out", "sweep", "--epochs", 12, "--fresh-seeds", 0),
        *sets(width="[8,12,16]", sample_ms=8),
        cwd=tmp_path,
    )
    wait_for(lambda: events_of(folder, JobStarted) or running.poll() is not None, "a first job")
    shutil.rmtree(code)  # so the nodes can only have what was sent to them

    def epochs_on_second():
        jobs = {it.job for it in events_of(folder, JobStarted) if it.node.endswith("-2")}
        return [it for it in events_of(folder, EpochFinished) if it.job in jobs]

    wait_for(lambda: len(epochs_on_second()) >= 3 or running.poll() is not None, "the second node")
    cluster.kill()
    result = json.loads(commands.finish(running).stdout)

    first, second = (node["name"] for node in result["hardware"]["nodes"])
    assert result["lost_nodes"] == [second] == [it.node for it in events_of(folder, NodeLost)]
    assert [it["status"] for it in result["trials"]] == ["complete"] * 3
    jobs = {it.job: it for it in events_of(folder, JobStarted)}
    assert [it.job for it in events_of(folder, JobEnded) if it.outcome != "done"] == [
        epochs_on_second()[-1].job
    ]
    moved = result["trials"][jobs[epochs_on_second()[-1].job].trial]
    assert set(moved["nodes"]) == {first, second}
    assert moved["hardware"].startswith("1 core of ")
    # It went on from its checkpoint, which Ray had carried to the driver.
    log = (tmp_path / moved["log"]).read_text()
    trained = Counter(line.split()[0] for line in log.splitlines() if line.startswith("number="))
    assert f"node {second}," in log
    assert trained["number=1"] == trained["number=2"] == trained["number=12"] == 1


@pytest.mark.slow
def test_nodes_are_checked_first_and_a_shared_folder_takes_the_checkpoints(cluster, tmp_path):
    for name, labels in (("data", LABELS), ("data-second", LABELS[:-4])):
        (tmp_path / name).mkdir()
        (tmp_path / name / "labels.txt").write_text(labels)
    (storage := tmp_path / "storage").mkdir()
    arguments = ("run", f"{VARIANTS}:NodeBoundTask", "--data", "data", "--address", cluster.address)
    arguments += ("--out", "sweep", "--epochs", 20, "--fresh-seeds", 0, *sets(sample_ms=8))
    refused = sweeper(*arguments, cwd=tmp_path, expect=2).stderr
    assert "-2 has other data" in refused
    assert "2 items missing or unreadable (item94, item95)" in refused
    assert (
        "largest has 1"
        in sweeper(*arguments, *sets(gpus_per_trial=2), cwd=tmp_path, expect=2).stderr
    )
    assert not (tmp_path / "sweep").exists()

    (tmp_path / "data-second/labels.txt").write_text(LABELS)
    running = commands.start(*arguments, "--storage", storage, cwd=tmp_path)
    wait_for(lambda: list(storage.glob("*/trial-0000.pt")) or running.poll() is not None, "a file")
    sweeper("stop", "sweep", cwd=tmp_path)
    commands.finish(running, expect=130)
    resumed = commands.sweeper_json("resume", "sweep", cwd=tmp_path)
    assert (resumed["trials"][0]["status"], len(resumed["hardware"]["nodes"])) == ("complete", 2)
    assert Path(tmp_path / resumed["trials"][0]["log"]).read_text().count("number=1 ") == 1
    assert list(storage.iterdir()) == []


@pytest.mark.slow
def test_a_node_that_loses_the_data_is_given_up_and_no_trial_blamed(cluster, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "labels.txt").write_text(LABELS)
    running = commands.start(
        *("run", f"{VARIANTS}:FileBoundTask", "--data", "data", "--address", cluster.address),
        *("--out", "sweep", "--epochs", 200, "--json", *sets(sample_ms=8)),
        cwd=tmp_path,
    )
    wait_for(lambda: events_of(tmp_path / "sweep", EpochFinished) or running.poll(), "an epoch")
    (data / "labels.txt").unlink()
    done = commands.finish(running, expect=1)
    result = json.loads(done.stdout)
    assert (result["ended_by"], result["trials"][0]["status"]) == ("cluster_lost", "paused")
    assert f"gets no more work: it no longer sees {data}" in unwrapped(done.stderr)


@pytest.mark.slow
def test_a_command_runs_on_both_nodes_with_its_folders_in_storage(cluster, tmp_path):
    command = [*PROGRAM, "--epochs", "{epochs}", "--lr", "{lr}", "--step-ms", "30"]
    sweep = {"command": [*command, "--out", "{trial_dir}"], "knobs": {"lr": [0.2, 0.4, 0.6]}}
    (tmp_path / "fit.yaml").write_text(json.dumps(sweep))
    (storage := tmp_path / "storage").mkdir()
    arguments = ("run", "fit.yaml", "--address", cluster.address, "--epochs", 3)
    assert "need --storage" in sweeper(*arguments, cwd=tmp_path, expect=2).stderr
    trials = commands.sweeper_json(*arguments, "--storage", storage, cwd=tmp_path)["trials"]
    assert [it["status"] for it in trials] == ["complete"] * 3
    assert len({node for it in trials for node in it["nodes"]}) == 2
    assert len(list(storage.glob("*/trials/*/seen.json"))) == 3
    assert all('"epoch": 3' in (tmp_path / it["log"]).read_text() for it in trials)


def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        refused = sweeper("run", TOY, "--address", address, cwd=tmp_path, expect=2)
    assert f"no Ray cluster answers at {address}" in refused.stderr
