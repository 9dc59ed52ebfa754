"""Whole sweeps, with real processes, to which bad things happen."""

import os
import shutil
import signal
import socket
import subprocess
from collections import Counter

import pytest

from sweeper.state.events import EpochFinished, JobStarted, RunStarted
from sweeper.store.folder import SweepFolder
from tests.support.commands import (
    ALL_REAL,
    REAL_MLFLOW,
    REAL_RAY,
    REAL_RAY_AND_MLFLOW,
    SWEEPER,
    TOY,
    assert_nothing_left,
    events_of,
    finish,
    mlflow_runs,
    sets,
    start,
    sweeper,
    sweeper_json,
    unused_port,
    unwrapped,
    wait_for,
)
from tests.support.tracking_server import tracking_server

pytestmark = pytest.mark.slow

RUN = ("run", TOY, "--out", "sweep", "--fresh-seeds", 0)
SLOW_SWEEP = (*RUN, "--epochs", 12, *sets(width="[8,9,10]", sample_ms=6))


def wait_for_epochs(folder, count):
    wait_for(lambda: len(events_of(folder, EpochFinished)) >= count, f"{count} epochs")


def assert_each_epoch_ran_once(folder, trials=3, epochs=12):
    state = SweepFolder(folder).read_state()
    assert state.phase == "finished"
    assert [trial.status for trial in state.trials] == ["complete"] * trials
    assert len(events_of(folder, EpochFinished)) == trials * epochs
    for log in folder.glob("logs/trial-*.log"):
        trained = Counter(it.split()[0] for it in log.read_text().splitlines() if "metric=" in it)
        assert set(trained.values()) == {1}
    assert not (folder / "checkpoints").exists()


def test_a_sweep_outlives_every_fault(tmp_path):
    expected = {
        "none": "complete",
        "hog": "host_oom",
        "hang": "hung",
        "nan": "diverged",
        "killed": "crashed",
        "killed_once": "complete",
        "worker_killed": "crashed",
        "actor_killed_once": "complete",
    }
    # The hog fills its RAM within one step, which takes over 5 s where a VM's pages are fresh.
    limits = ("--max-ram", "1.5G", "--stall-timeout", "30s")
    space = sets(fault=f"[{','.join(expected)}]", workers=1)
    result = sweeper_json(*RUN, "--epochs", 3, *limits, *space, cwd=tmp_path, env=ALL_REAL)
    assert_nothing_left()
    assert result["state"] == "finished"
    by_fault = {trial["knobs"]["fault"]: trial for trial in result["trials"]}
    assert {fault: trial["status"] for fault, trial in by_fault.items()} == expected
    assert by_fault["worker_killed"]["cause"].startswith("a loader worker died")
    assert "in fail" in (tmp_path / by_fault["hang"]["log"]).read_text()
    assert by_fault["actor_killed_once"]["curve"] == by_fault["none"]["curve"]
    jobs = events_of(tmp_path / "sweep", JobStarted)
    trainings = Counter(job.trial for job in jobs if job.kind == "train")
    assert [trainings[by_fault[it]["number"]] for it in ("nan", "killed", "actor_killed_once")] == [
        1,
        2,
        2,
    ]
    statuses = [run.info.status for run in mlflow_runs(tmp_path / "mlflow.db")[2]]
    assert statuses.count("FAILED") == 5


def test_first_trials_that_crash_alike_end_the_sweep_with_their_error(tmp_path):
    space = sets(fault="worker_raise", width="{low: 1, high: 500}")
    done = sweeper("run", TOY, "--budget", "4h", *space, cwd=tmp_path, expect=1)
    assert "failed alike (ValueError: the toy <b>broke</b>)" in unwrapped(done.stdout)
    assert_nothing_left()


def test_a_sweep_survives_every_kind_of_ending(tmp_path):
    folder = tmp_path / "sweep"

    def next_epochs():
        wait_for_epochs(folder, len(events_of(folder, EpochFinished)) + 2)

    process = start(*SLOW_SWEEP, cwd=tmp_path, env=REAL_RAY_AND_MLFLOW)
    next_epochs()
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert "sweeper resume sweep" in finish(process, expect=130).stdout
    assert_nothing_left()
    assert (folder / "report.html").exists()

    # A server that never answers makes this stop as slow as one can be.
    with socket.create_server(("127.0.0.1", 0)) as mute:
        uri = f"http://127.0.0.1:{mute.getsockname()[1]}"
        process = start("resume", "--tracking-uri", uri, cwd=tmp_path, env=REAL_RAY_AND_MLFLOW)
        next_epochs()
        process.terminate()
        assert "did not answer in time" in unwrapped(finish(process, expect=130).stdout)
    assert_nothing_left()

    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = start("resume", cwd=tmp_path, env=REAL_RAY_AND_MLFLOW, **silent)
    next_epochs()
    process.kill()
    process.wait()
    assert_nothing_left(patience_s=45)
    killed = sweeper_json("show", cwd=tmp_path)
    assert killed["state"] == "interrupted"
    assert "running" not in {trial["status"] for trial in killed["trials"]}

    folder = folder.rename(tmp_path / "moved")
    result = sweeper_json("resume", "moved", cwd=tmp_path, env=REAL_MLFLOW)
    assert result["budget_s"] == killed["budget_s"]
    assert result["elapsed_s"] > killed["elapsed_s"]
    assert_each_epoch_ran_once(folder)
    _, parents, trials = mlflow_runs(tmp_path / "mlflow.db")
    assert [run.info.status for run in [*parents, *trials]] == ["FINISHED"] * 4


def test_a_dropped_terminal_does_not_end_a_sweep_but_stop_does(tmp_path):
    folder = tmp_path / "sweep"
    space = sets(width="{low: 8, high: 999}")
    process = start("run", TOY, "--out", "sweep", *space, cwd=tmp_path, env=REAL_RAY)
    wait_for_epochs(folder, 7)
    process.stdout.close()
    process.stderr.close()
    os.killpg(process.pid, signal.SIGHUP)
    wait_for_epochs(folder, len(events_of(folder, EpochFinished)) + 20)

    assert sweeper_json("show", cwd=tmp_path)["state"] == "running"
    assert sweeper_json("recommend", cwd=tmp_path)["metric"] > 0
    assert "being run by another process" in sweeper("resume", cwd=tmp_path, expect=2).stderr
    assert not any(trial.was_retried for trial in SweepFolder(folder).read_state().trials)
    assert sweeper_json("stop", cwd=tmp_path)["state"] == "stopped"
    assert process.wait(30) == 130
    assert_nothing_left()


def test_resume_refuses_changes_and_extends_a_finished_sweep(tmp_path):
    (tmp_path / "data").mkdir()
    (labels := tmp_path / "data/labels.txt").write_text(text := "0 1 2 " * 32)
    space = f"task: {TOY}\ndata: data\ntrials: 2\nepochs: 8\nfresh_seeds: 0\n"
    space += "knobs:\n  width: [8, 9, 10, 11]\n"
    (file := tmp_path / "sweep.yaml").write_text(space)
    sweeper("run", "sweep.yaml", cwd=tmp_path)

    def refusal(*options):
        return sweeper("resume", *options, cwd=tmp_path, expect=2).stderr

    assert "`--trials N` adds" in refusal()
    file.write_text(space.replace("11", "12"))
    assert "width was [8, 9, 10, 11] and is [8, 9, 10, 12]" in refusal("--trials", 1)
    file.write_text(f"# a comment changes nothing\n{space}")
    labels.write_text(f"2{text[1:]} 1")
    assert "1 item added (item96); 1 item relabelled (item0)" in refusal("--trials", 1)
    labels.write_text(text)
    labels.parent.rename(tmp_path / "elsewhere")
    assert "Pass its new place as --data" in refusal("--trials", 1)

    options = ("--trials", 1, "--budget", "1m", "--data", "elsewhere")
    result = sweeper_json("resume", *options, cwd=tmp_path)
    assert (result["budget_s"], result["data"]["path"]) == (3660, str(tmp_path / "elsewhere"))
    assert_each_epoch_ran_once(tmp_path / result["sweep"], epochs=8)
    assert len(events_of(tmp_path / result["sweep"], RunStarted)) == 2


def test_the_budget_ends_a_sweep(tmp_path):
    space = sets(width="{low: 8, high: 999}", sample_ms=2)
    result = sweeper_json("run", TOY, "--budget", "25s", "--epochs", 2, *space, cwd=tmp_path)
    assert (result["state"], result["ended_by"]) == ("finished", "budget")
    assert not {"running", "paused"} & {trial["status"] for trial in result["trials"]}
    assert "used its budget" in sweeper("resume", cwd=tmp_path, expect=2).stderr


def test_a_tracking_server_that_freezes_and_goes_away_is_filled_in_later(tmp_path):
    port = unused_port()
    uri, folder = f"http://ann:hunter2@127.0.0.1:{port}", tmp_path / "sweep"
    with tracking_server(tmp_path / "server", port) as server:
        process = start(*SLOW_SWEEP, "--tracking-uri", uri, cwd=tmp_path, env=REAL_MLFLOW)
        wait_for(lambda: mlflow_runs(uri)[2], "a live trial run")
        os.killpg(server.pid, signal.SIGSTOP)
        wait_for_epochs(folder, len(events_of(folder, EpochFinished)) + 6)
    done = finish(process)
    assert "`sweeper report` fills it in" in unwrapped(done.stdout)
    assert_each_epoch_ran_once(folder)
    assert_nothing_left()

    assert "credentials were not stored" in sweeper("report", cwd=tmp_path, expect=2).stderr
    with tracking_server(tmp_path / "server", port):
        sweeper("report", cwd=tmp_path, env=REAL_MLFLOW | {"MLFLOW_TRACKING_URI": uri})
        client, parents, trials = mlflow_runs(uri)
        assert [run.info.status for run in [*parents, *trials]] == ["FINISHED"] * 4
        assert [len(client.get_metric_history(it.info.run_id, "top1")) for it in trials] == [12] * 3
    written = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert b"hunter2" not in written + (done.stdout + done.stderr).encode()


def with_small_disk(path, size, script):
    """A launcher that runs `script` in a mount namespace of its own, with "$@" as sweeper."""
    mount = f"mount -t tmpfs -o size={size} tmpfs {path}"
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*unshare, mount], check=False).returncode:
        pytest.skip("cannot mount a small file system here")
    return [*unshare, f"{mount} && {script}", "sh", *SWEEPER]


def test_a_full_dev_shm_is_out_of_host_memory(tmp_path):
    launcher = with_small_disk("/dev/shm", "8m", '"$@" && ls /dev/shm >&2')
    space = sets(sample_kb="[0,1024]", workers=1)
    done = sweeper(
        "run", TOY, "--epochs", 2, "--cpu-slots", 1, *space, cwd=tmp_path, launcher=launcher
    )
    _, large = sweeper_json("show", "results", cwd=tmp_path)["trials"]
    assert (large["status"], "/dev/shm" in large["cause"]) == ("host_oom", True)
    assert done.stderr == "", "nothing may be left in /dev/shm"
    assert_nothing_left()


def test_a_full_disk_stops_a_sweep_that_then_resumes(tmp_path):
    (tmp_path / "disk").mkdir()
    script = """
        cd disk; "$@" & sweep=$!
        until grep -qs number=3 sweep/logs/trial-0000.log; do sleep 0.1; done
        cat /dev/zero > filler 2> /dev/null
        wait $sweep; code=$?; cp -r sweep ..; exit $code
    """
    launcher = with_small_disk(tmp_path / "disk", "40m", f"{{ {script} }}")
    done = sweeper(*SLOW_SWEEP, cwd=tmp_path, launcher=launcher, expect=1)
    assert "the disk is full" in unwrapped(done.stdout)
    assert "sweeper resume sweep" in done.stdout
    assert_nothing_left()
    sweeper("resume", cwd=tmp_path)
    assert_each_epoch_ran_once(tmp_path / "sweep")
