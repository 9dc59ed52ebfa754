"""`diagnose -- COMMAND` and `diagnose --pid N`, on real processes."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.commands import (
    SUPPORT,
    SWEEPER,
    assert_nothing_left,
    finish,
    start,
    sweeper,
    wait_for,
)

SLEEP = [sys.executable, "-c", "import time; time.sleep(600)"]
WATCHED_S = 14  # from the end of its first epoch, however long its imports took


def diagnosed(*arguments, **options):
    return json.loads(sweeper("diagnose", "--json", *arguments, **options).stdout)


@pytest.fixture
def running():
    started = []

    def run(command, **options):
        started.append(subprocess.Popen(command, **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kinds"), [("leak", {"ram_leak"}), ("slow_loader", {"busy_cores"}), ("none", set())]
)
def test_the_verdict_on_an_unmodified_script(tmp_path, fault, kinds):
    cores = ",".join(map(str, psutil.Process().cpu_affinity()[:2]))
    script = ["taskset", "-c", cores, sys.executable, SUPPORT / "watched_training.py", fault]
    options = ("--json", "--budget", "4m", "--max-ram", "4GiB")
    watcher = start("diagnose", *options, "--", *script, cwd=tmp_path)
    try:
        assert any(line.startswith("loss") for line in watcher.stderr), "it never trained"
        time.sleep(WATCHED_S)
    finally:
        watcher.send_signal(signal.SIGINT)
    found = json.loads(finish(watcher, expect=130).stdout)
    assert {it["kind"] for it in found["causes"]} & {"ram_leak", "busy_cores"} == kinds
    assert fault == "leak" or found["bottleneck"] == ("loader" if kinds else "compute")
    assert (found["ram"]["runs_out_in_s"] is not None) == (fault == "leak")
    assert found["gpu_utilization"] is None or found["gpus"]
    if fault == "slow_loader":
        assert found["cpu"]["workers"] == 2
        assert found["cpu"]["worker_cores"] > found["cpu"]["busy_cores"] / 2
    assert_nothing_left()


@pytest.mark.slow
def test_a_process_is_watched_without_a_signal_or_a_heavy_import(tmp_path, running):
    # It blocks every signal, so that any which was sent stays pending for us to see.
    code = "import signal as s, time; s.pthread_sigmask(0, s.valid_signals())"
    code += "; print(); time.sleep(600)"
    job = running([sys.executable, "-uc", code], stdout=subprocess.PIPE)
    job.stdout.readline()
    done = sweeper(
        *("diagnose", "--pid", job.pid, "--budget", "6s"),
        cwd=tmp_path,
        launcher=[SWEEPER[0], "-X", "importtime", *SWEEPER[1:]],
    )
    assert "It is mostly waiting" in done.stdout
    assert "It is still running" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "psutil" in imported
    assert not imported & {"torch", "ray", "optuna", "mlflow"}

    watcher = start("diagnose", "--pid", job.pid, cwd=tmp_path)
    watcher.stdout.readline()
    watcher.send_signal(signal.SIGINT)
    finish(watcher, expect=130)
    status = Path(f"/proc/{job.pid}/status").read_text().splitlines()
    pending = [line.split()[1] for line in status if line.startswith(("SigPnd", "ShdPnd"))]
    assert (job.poll(), {int(it, 16) for it in pending}) == (None, {0})


@pytest.mark.slow
def test_ctrl_c_stops_all_that_the_command_started_and_its_output_stays_out_of_the_json(tmp_path):
    script = '(sleep 600 &); echo "$1"; sleep 8; touch ready; sleep 600'
    watcher = start(
        "diagnose", "--json", "--", "sh", "-c", script, "sh", "a; $(b) --json", cwd=tmp_path
    )
    wait_for((tmp_path / "ready").exists, "the command")
    watcher.send_signal(signal.SIGINT)
    done = finish(watcher, expect=130)
    assert json.loads(done.stdout)["ended_by"] == "interrupted"
    assert "a; $(b) --json\n" in done.stderr
    assert_nothing_left()


@pytest.mark.slow
def test_the_gpu_that_the_driver_names_is_the_one_judged(tmp_path, running):
    job = running(SLEEP)
    (tmp_path / "pynvml.py").write_text(
        (SUPPORT / "fake_nvml/pynvml.py").read_text()
        + "def nvmlDeviceGetComputeRunningProcesses(card):\n"
        + f"    return [SimpleNamespace(pid={job.pid} if card.busy < 50 else 1)]\n"
    )
    path = {"PYTHONPATH": f"{tmp_path}:{SUPPORT.parents[1]}"}
    found = diagnosed("--pid", job.pid, "--budget", "6s", cwd=tmp_path, env=path)
    assert [gpu["uuid"] for gpu in found["gpus"]] == ["GPU-aaaa"]
    assert found["gpu_utilization"] == pytest.approx(0.3)


@pytest.mark.slow
def test_a_docker_client_is_unknown_and_not_small(tmp_path):
    shutil.copy("/bin/sh", tmp_path / "docker")
    (tmp_path / "run").write_text("sleep 600; true")
    found = diagnosed("--budget", "8s", "--", "./docker", "run", cwd=tmp_path)
    assert (found["bottleneck"], found["ram"], found["cpu"]) == (None, None, None)
    assert "docker inspect" in found["advice"][0]
    assert "from outside only" in found["unknown"][0]


@pytest.mark.slow
def test_another_users_process_says_what_is_hidden(tmp_path, running):
    # To anyone but root, a process that forbids dumping is as closed as another user's.
    code = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print(); time.sleep(600)"
    job = running([sys.executable, "-uc", code], stdout=subprocess.PIPE)
    job.stdout.readline()
    watcher = f"""
import json, os
from sweeper.tools.watch.document import program_document
from sweeper.tools.watch.run import Observer, watch_process
if os.getuid() == 0:
    os.setuid(65534)
print(json.dumps(program_document(watch_process({job.pid}, Observer(), budget_s=6))))
"""
    found = json.loads(sweeper("-c", watcher, launcher=[sys.executable], cwd=tmp_path).stdout)
    assert found["read_bytes_per_s"] is None
    assert found["ram"]["held_bytes"] > 2**20
    assert "another user's" in found["unknown"][0]


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ([], 2, "name one thing"),
        (["python", "train.py"], 2, "a command after `--`"),
        (["--pid", "1", "--", "true"], 2, "name one thing"),
        (["--pid", str(2**30)], 2, "no such process"),
        (["--gpus", "0", "--", "true"], 2, "--gpus is for a task"),
        (["--try", "workers=2", "--pid", "1"], 2, "--try is for a task"),
        (["--try", "workers=2", "--", "true", "--lr", "1"], 2, "knob 'workers'"),
        (["--try", "workers=2", "--", "true", "--workers", "2"], 2, "changes nothing"),
        (["--budget", "1s", "--", "true"], 2, "at least 4s"),
        (["--", "python train.py"], 2, "write it unquoted"),
        (["--", "sh", "-c", "exit 3"], 1, "exit code 3"),
    ],
)
def test_what_cannot_be_watched_says_why(tmp_path, arguments, code, complaint):
    assert complaint in sweeper("diagnose", *arguments, cwd=tmp_path, expect=code).stderr
