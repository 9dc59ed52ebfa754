"""Which backbones a sweep searches, given its device and the weights that could be had."""

from pathlib import Path

import pytest

from sweeper.config.options import SweepRequest
from sweeper.config.spec import WeightsOrigin
from sweeper.state.hardware import Hardware
from sweeper.workload.loop_runner import LoopRunner
from sweeper.workload.read_settings import read_settings
from sweeper.workload.space import backbones_to_leave_out, build_space, without_backbones
from sweeper.workload.weights import Weights
from tests.workload.test_settings import DATA

RESNETS = {"test_resnet", "resnet10t", "resnet18", "resnet50"}
ALL = RESNETS | {"s3d"}


def searched(missing, device="cuda", task="action_recognition", **request):
    settings = read_settings(SweepRequest(task=task, **request))
    runner = LoopRunner(settings.task, DATA)
    hardware = Hardware(device=device, cpu_name="", slots=((0,),))
    space, baseline = build_space(settings, runner, hardware)
    origins = {name: WeightsOrigin(source=name) for name in ALL}
    weights = Weights(origins, {name: Path(name) for name in ALL - missing})
    left_out = backbones_to_leave_out(settings, runner, space, baseline, weights)
    return set(without_backbones(space, left_out).domains["backbone"].values)


def test_a_kinetics_model_is_searched_on_a_gpu_with_its_weights_or_when_asked_for():
    assert searched(set()) == ALL
    assert searched({"s3d"}) == searched(ALL) == searched(set(), "cpu") == RESNETS
    assert searched(set(), assignments=("pretrained=false",)) == RESNETS
    assert searched(set(), "cpu", weights=("s3d=file",)) == ALL
    assert "s3d" in searched(set(), "cpu", assignments=("backbone=[resnet18,s3d]",))


@pytest.mark.parametrize("task", ["action_recognition", "image_classification"])
def test_a_backbone_without_weights_takes_no_trials_from_those_with_them(task):
    listed = "backbone=[test_resnet,resnet18,Resnet_50]"
    assert searched({"resnet50"}, task=task, assignments=(listed,)) == {"test_resnet", "resnet18"}
    assert "resnet50" not in searched({"resnet50"}, task=task)


def test_it_stays_if_it_is_the_baselines_or_scratch_was_asked_for():
    assert searched({"resnet18", "resnet10t"}, "cpu") == RESNETS - {"resnet10t"}
    assert searched({"resnet50"}, "cpu", assignments=("pretrained=[true,false]",)) == RESNETS
