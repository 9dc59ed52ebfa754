"""Everything here needs an NVIDIA GPU, and nothing needs Ray, Optuna or MLflow."""

import json
import os
import time
from pathlib import Path

import pytest

from sweeper.base.errors import BadInputError
from sweeper.system.slots import usable_gpus

RESULT = Path("results/gpu-tests.json")
_outcomes, _figures = {}, {}


@pytest.fixture(scope="session", autouse=True)
def gpus():
    if not os.environ.get("SWEEPER_TEST_GPU"):
        pytest.skip("the other tests hide the GPUs; run `make test-gpu`")
    try:
        found = usable_gpus()
    except BadInputError as error:
        pytest.fail(str(error))
    if not found:
        pytest.skip("no NVIDIA GPU is visible")
    return found


@pytest.fixture
def figures(request):
    """What a test puts here goes into the result file."""
    return _figures.setdefault(request.node.name, {})


def pytest_runtest_logreport(report):
    if "gpu" in report.keywords and (report.when == "call" or report.outcome != "passed"):
        reason = report.longrepr[2] if report.skipped else None
        _outcomes[report.nodeid.partition("::")[2]] = {"outcome": report.outcome, "reason": reason}


def pytest_sessionfinish():
    if os.environ.get("SWEEPER_TEST_GPU") and _outcomes:
        import torch

        cards = [torch.cuda.get_device_name(it) for it in range(torch.cuda.device_count())]
        tests = {name: it | _figures.get(name, {}) for name, it in _outcomes.items()}
        facts = {"date": time.strftime("%Y-%m-%d"), "torch": torch.__version__, "gpus": cards}
        RESULT.parent.mkdir(exist_ok=True)
        RESULT.write_text(json.dumps(facts | {"tests": tests}, indent=2) + "\n")
