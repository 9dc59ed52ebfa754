"""Every CUDA path, and every measurement that only a card can confirm.

`make test-gpu` runs these on a card. Run in any other way they use the CPU at toy size, where
times are recorded and not judged. They need neither Ray nor MLflow.
"""

import functools
import os
import time
from pathlib import Path

import pytest

from benchmarks.gpu.data import write_data, write_photos
from benchmarks.gpu.result_file import ResultFile
from sweeper.base.errors import BadInputError
from sweeper.system.slots import usable_gpus
from sweeper.training.registry import load_task
from tests.gpu.isolation import run_in_fork
from tests.gpu.rig import ON_CARD, sized
from tests.support import warm

RESULT = os.environ.get("SWEEPER_TEST_GPU_RESULT") or (ON_CARD and "results/gpu-tests.json")
_ENDING_S = 20  # for pytest's own start and end, and for killing a test that hangs
_MINUTES = float(os.environ.get("SWEEPER_TEST_GPU_MINUTES") or 8)
_DEADLINE = time.monotonic() + 60 * _MINUTES - _ENDING_S
_RESULTS, _FIGURES = pytest.StashKey(), pytest.StashKey()

if ON_CARD:  # or a library that asks for a GPU as it is imported would spoil CUDA for every fork
    warm.interpreter.environment["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"


@pytest.fixture(scope="session", autouse=True)
def gpus(pytestconfig):
    found, problem = (), None
    try:
        found = usable_gpus() if ON_CARD else ()
    except BadInputError as error:
        problem = str(error)
    if ON_CARD and not (found or problem):
        pytest.skip("no NVIDIA GPU is visible")
    if RESULT:
        pytestconfig.stash[_RESULTS] = ResultFile(Path(RESULT), found)
    if problem:
        pytest.fail(problem)
    warm.interpreter.address()  # now, so that all tests share it
    return found


@pytest.fixture(autouse=True)
def figures(request):
    """What a test puts here goes into the result file, also if it fails."""
    return request.node.stash.setdefault(_FIGURES, {})


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """Gives the folder of a task's demo data."""
    return _written_once(lambda name, to: load_task(name).write_demo_data(to), tmp_path_factory)


@pytest.fixture(scope="session")
def usual_data(tmp_path_factory):
    """Gives the folder of a task's data whose pictures, on a card, have a usual size."""
    return _written_once(functools.partial(write_data, is_toy=not ON_CARD), tmp_path_factory)


def _written_once(write, tmp_path_factory):
    root = tmp_path_factory.mktemp("data")

    def folder_of(name):
        if not (folder := root / name.rpartition(":")[2]).exists():
            write(name, unfinished := tmp_path_factory.mktemp("unfinished"))
            unfinished.rename(folder)
        return folder

    return folder_of


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Their number leaves a short last batch, whose new shape a probe must not count."""
    return write_photos(
        tmp_path_factory.mktemp("photos"), *sized((2000, (320, 240)), (44, (48, 40)))
    )


def pytest_pyfunc_call(pyfuncitem):
    """Runs each test in a fork, so that neither a hang nor a broken CUDA context harms the next."""
    limit_s = min(60 * _MINUTES / 4, _DEADLINE - time.monotonic()) if ON_CARD else 420
    if limit_s < 1:
        pytest.fail("not run, as the time was up. Allow more: make test-gpu MINUTES=20", False)
    _record(pyfuncitem, {"outcome": "running"})
    given = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    run_in_fork(functools.partial(pyfuncitem.obj, **given), pyfuncitem.stash[_FIGURES], limit_s)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" or not report.passed:
        entry = {"outcome": report.outcome, "seconds": report.duration}
        if call.excinfo:
            lines = [line for line in str(call.excinfo.value).splitlines() if line.strip(" ^~")]
            entry["reason"] = "\n".join(line[:300] for line in lines[-12:])
        _record(item, entry | item.stash.get(_FIGURES, {}))
    return report


def _record(item, entry):
    if results := item.config.stash.get(_RESULTS, None):
        results.add(item.name, entry)
