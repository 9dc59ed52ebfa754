"""`make test-gpu` and `python -m benchmarks.gpu` must work on the day that someone has a card."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sysconfig
import time
import venv
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

import pytest
import sweeper_spaces
import sweeper_tasks
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.gpu.plain_loop import PlainLoop
from benchmarks.gpu.result_file import ResultFile
from sweeper.data.index import DataRequest
from sweeper.state.hardware import Gpu
from sweeper.training.registry import load_task
from sweeper.workload.loop_runner import default_values
from tests.gpu.isolation import run_in_fork
from tests.support import warm
from tests.support.commands import PATIENCE_S, finish, start

ROOT = Path(__file__).parents[2]
NOT_NEEDED = {"ray", "mlflow", "starlette"}  # of sweeper's dependencies; docs/gpus.md says so too
TEST_TOOLS = ("pytest", "pytest-xdist", "hypothesis")
MAIN_TESTS = (
    "test_forecasts or test_a_paused_training"
    " or (object_detection and (test_every_kind or test_the_default_space))"
)


def needed_distributions():
    own = [Requirement(it) for it in distribution("sweeper").requires]
    waiting = [it for it in own if not it.marker and it.name not in NOT_NEEDED]
    waiting += map(Requirement, TEST_TOOLS)
    found, seen = {}, set()
    while waiting:
        wanted = waiting.pop()
        if (key := (canonicalize_name(wanted.name), *sorted(wanted.extras))) not in seen:
            seen.add(key)
            found[key[0]] = distribution(wanted.name)
            for required in map(Requirement, found[key[0]].requires or ()):
                marker, extras = required.marker, ("", *wanted.extras)
                if not marker or any(marker.evaluate({"extra": extra}) for extra in extras):
                    waiting.append(required)
    return found


def bare_python(folder):
    """An interpreter that has sweeper and the needed packages, as links, and nothing else."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    links = {"sweeper": ROOT / "sweeper"}
    links |= {it.__name__: Path(it.__file__).parent for it in (sweeper_spaces, sweeper_tasks)}
    needed = needed_distributions()
    assert not NOT_NEEDED & needed.keys()
    for found in (*needed.values(), distribution("sweeper")):
        tops = {file.parts[0] for file in found.files}
        if found.name == "sweeper":
            tops = {top for top in tops if top.endswith("-info")}
        links |= {top: found.locate_file(top) for top in tops - {"..", "__pycache__"}}
    for name, target in links.items():
        (site / name).symlink_to(Path(target).absolute())
    return folder / "bin" / "python"


@pytest.mark.slow
def test_the_main_gpu_tests_pass_on_the_cpu_with_only_the_packages_they_need(tmp_path):
    python, result = bare_python(tmp_path / "venv"), tmp_path / "gpu-tests.json"
    assert subprocess.run([python, "-c", "import ray"], capture_output=True).returncode
    inherited = {name: it for name, it in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [python, "-m", "pytest", "tests/gpu", "-k", MAIN_TESTS, "-p", "no:cacheprovider"],
        cwd=ROOT,
        env=inherited | {"SWEEPER_TEST_GPU_RESULT": str(result), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads(result.read_text())["results"]
    assert [entry["outcome"] for entry in results.values()] == ["passed"] * 7
    assert results["test_a_sweep_and_its_resume_pay_what_they_forecast"]["busy_over_forecast"] > 0
    assert str(tmp_path.parent) not in result.read_text()


@pytest.mark.slow
def test_the_benchmark_times_three_loops_on_the_cpu(tmp_path):
    launcher = [*warm.PYTHON, "-c", "from benchmarks.gpu.__main__ import main; exit(main())"]
    options = ["--task", "action_recognition", "--out", tmp_path / "found.json"]
    done = finish(start(*options, cwd=ROOT, launcher=launcher, env={"PYTHONPATH": str(ROOT)}))
    fast = json.loads((tmp_path / "found.json").read_text())["results"]["action_recognition, fast"]
    ours_s, plain_s, step_s = (
        fast["epochs_s"][who][-1] for who in ("sweeper", "plain", "step_alone")
    )
    assert fast["over_step_alone"] == pytest.approx(ours_s / step_s, rel=0.01)
    assert fast["speedup_on_plain"] == pytest.approx(plain_s / ours_s, rel=0.01)
    assert (fast["cache_miss_share"], fast["meets_targets"]) == (0, None)
    assert done.stdout.count("toy size, no target") == 2


def test_the_plain_loop_trains_on_boxes_of_unequal_number(tmp_path):
    task = load_task("object_detection")
    task.write_demo_data(tmp_path)
    data = task.read_data(DataRequest(tmp_path))
    data = replace(data, train=data.train[:8])
    asked = {**task.quick_knobs, "input_size": 32, "batch_size": 4, "workers": 1}
    loop = PlainLoop(task, data, task.canonicalise(data, default_values(task, data) | asked), "cpu")
    before = torch.nn.utils.parameters_to_vector(loop.model.parameters())
    loop.run_epoch()
    after = torch.nn.utils.parameters_to_vector(loop.model.parameters())
    assert after.isfinite().all() and not torch.equal(before, after)


def test_the_result_file_names_no_person_machine_or_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "box7.lab.example")
    uuid = "GPU-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"
    card = Gpu(visible_as=uuid, uuid=uuid, name="Tesla V100", memory_bytes=2**34)
    reason = (
        f'File "/home/ada/secret project/loop.py", line 3: ada@box7.lab.example, box7, {uuid}, '
        "no /home/ada, PosixPath('/data/clinic/a.jpg'), 48 samples/s"
    )
    ResultFile(path := tmp_path / "results" / "found.json", [card]).add("one", {"why": [reason]})
    found = json.loads(path.read_text())
    assert found["results"]["one"]["why"] == [
        """File "loop.py", line 3: ***@***, ***, GPU, no ***, PosixPath('a.jpg'), 48 samples/s"""
    ]
    assert found["gpus"] == [{"name": "Tesla V100", "memory_bytes": 2**34}]


def _hang_in_c():
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    time.sleep(600)


@pytest.mark.parametrize(
    ("test", "limit_s", "complaint"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), PATIENCE_S, "died with exit code -9"),
        (lambda: time.sleep(600), 0.1, "not done in|it hung"),
        pytest.param(_hang_in_c, 0.1, "it hung|not done in", marks=pytest.mark.slow),
    ],
)
def test_a_gpu_test_that_dies_or_hangs_only_fails(test, limit_s, complaint):
    with pytest.raises(pytest.fail.Exception, match=complaint):
        run_in_fork(test, {}, limit_s)


def test_a_gpu_test_that_fails_keeps_its_figures():
    def test():
        figures["error"] = 0.4
        raise ValueError("too far off")

    figures = {}
    with pytest.raises(pytest.fail.Exception, match="ValueError: too far off"):
        run_in_fork(test, figures, PATIENCE_S)
    assert figures == {"error": 0.4}
