"""The real loop on a fake `cuda:0`, which refuses to be waited for in a training step."""

import json
import os
import subprocess
import sys

import pytest
import torch

from tests.support.commands import PATIENCE_S, SUPPORT
from tests.support.fake_trainings import BUILT_IN, COSTLY, FAULTS, OWN, PRECISIONS, VAL_BATCHES

pytestmark = pytest.mark.skipif(
    not (torch.version.cuda and hasattr(torch._C, "_ensureCUDADeviceGuardSet")),
    reason="this build of torch cannot fake CUDA tensors without a driver",
)
DTYPES = {"fp32": "torch.float32", "bf16": "torch.bfloat16", "fp16": "torch.float16"}


def trained(*cases):
    done = subprocess.run(
        [sys.executable, "-m", "tests.support.fake_trainings", *cases],
        cwd=SUPPORT.parents[1],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def built_in():
    return trained(*BUILT_IN, *COSTLY)


@pytest.fixture(scope="module")
def own():
    return trained(*OWN, *FAULTS)


def result_of(results, case, precision):
    result = results[f"{case} {precision}"]
    assert "error" not in result, result["traceback"]
    assert (result["precision"], result["dtypes"]) == (precision, [DTYPES[precision]])
    return result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "precision"),
    [(case, precision) for case in BUILT_IN for precision in PRECISIONS]
    + [(case, "bf16") for case in COSTLY],
)
def test_a_model_trains_without_waiting_and_validates_with_few_waits(built_in, case, precision):
    allowed = {
        "object_detection": ["update"] * VAL_BATCHES,
        "segmentation": ["compute", "leave_out_scores"],
    }
    task, _ = (BUILT_IN | COSTLY)[case]
    waiters = [wait.split()[-1] for wait in result_of(built_in, case, precision)["waits"]]
    assert waiters == allowed.get(task, ["_scored", "compute"])


@pytest.mark.parametrize("precision", PRECISIONS)
class TestUsersOwnTask:
    @pytest.mark.parametrize(("case", "waits"), [("Contained", 1), ("Weighted", 2)])
    def test_containers_and_class_weights_reach_the_device(self, own, case, waits, precision):
        assert len(result_of(own, case, precision)["waits"]) == waits

    def test_a_score_for_each_sample_may_come_from_numpy(self, own, precision):
        result = result_of(own, "ByNumpy", precision)
        assert (result["score"], result["groups"]) == (0.25, [0.25] * 4)

    @pytest.mark.parametrize(
        ("case", "score"), [("ByWhole", 0), ("ByNumpyObject", 8), ("ByCollection", 1)]
    )
    def test_every_other_form_of_metric_gives_its_score(self, own, case, score, precision):
        assert result_of(own, case, precision)["score"] == score


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("cpu_tensor", "two devices"),
        ("item", "reading a number"),
        ("mask", "a boolean mask"),
        ("tensor_on_device", "a blocking copy to the device"),
        ("to_cpu", "a copy to the host"),
    ],
)
def test_a_fault_that_is_planted_in_the_loss_is_caught(own, fault, told):
    result_of(own, "none", "fp32")
    assert told in own[f"{fault} fp32"]["error"]
