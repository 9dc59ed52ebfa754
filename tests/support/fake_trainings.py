"""Trains the cases that are named as arguments on the fake GPU, and prints the results as JSON."""

import json
import sys
import traceback
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn

from sweeper.training.loop import Trainer
from tests.support import fake_cuda
from tests.support.dataset_tasks import ByCollection, ByLoss, BySample, ByWhole, Points
from tests.tasks.test_contract import RANDOM_KNOBS, set_up
from tests.training.custom.test_dataset_task import index_of
from tests.training.test_loader import Features

VAL_BATCHES, _BATCH_SIZE = 2, 2
PRECISIONS = ("fp32", "bf16", "fp16")


def _action(input_type, backbone, **knobs):
    return "action_recognition", {"input_type": input_type, "backbone": backbone} | knobs


BUILT_IN = {
    "classifier": ("image_classification", {"channels_last": True}),
    "anchor": ("object_detection", {"model": "anchor", "nms_on": "cpu"}),
    "grid": ("object_detection", {"model": "grid", "nms_on": "cpu", "optimizer": "sgd"}),
    "unet": ("segmentation", {}),
    **{it: _action(it, "test_resnet") for it in ("2d", "tsn", "tsm")},
    **{it: _action(it, "resnet18", channels_last=True) for it in ("3d_tao", "3d")},
}
COSTLY = {  # to fake, so only in bf16
    "nms_on_device": ("object_detection", {"nms_on": "device"}),
    **{it: _action("3d", it) for it in ("r2plus1d_18", "s3d", "swin3d_t")},
    "mvit_v2_s": _action("3d", "mvit_v2_s", input_size=224),
}


@dataclass
class Target:
    label: torch.Tensor


class Contained(ByLoss):
    """A UserDict goes in, and a dataclass is the target."""

    class Model(nn.Linear):
        def forward(self, inputs):
            assert isinstance(inputs, Features)
            return super().forward(inputs["point"])

    def datasets(self, data, knobs):
        points = Points()
        samples = [(Features(point=points[it][0]), Target(it % 2)) for it in range(8)]
        return samples, samples[:]

    def model(self, knobs):
        return self.Model(4, 2)

    def loss(self, outputs, targets):
        return nn.functional.cross_entropy(outputs, targets.label)


class Weighted(BySample):
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 4.0]))


class ByNumpy(BySample):
    def metric(self, outputs, targets):
        return outputs.numpy().max(axis=1) * targets.numpy() / 4


class ByNumpyObject(BySample):
    class metric:
        total = 0.0

        def update(self, outputs, targets):
            self.total += outputs.numpy().sum()

        def compute(self):
            return self.total


OWN = {
    it.__name__: it for it in (Contained, Weighted, ByWhole, ByNumpy, ByNumpyObject, ByCollection)
}
FAULTS = {
    "none": lambda outputs: outputs,
    "cpu_tensor": lambda outputs: outputs * torch.ones(2),
    "item": lambda outputs: outputs * outputs.max().item(),
    "mask": lambda outputs: outputs * outputs[outputs > 0].sum(),
    "tensor_on_device": lambda outputs: outputs * torch.tensor([1, 2], device=outputs.device),
    "to_cpu": lambda outputs: outputs * outputs.cpu().sum(),
}


def _built_in(name, changes):
    return set_up(name, **RANDOM_KNOBS | changes)[:3]


def _own(task):
    knobs = {name: knob.default for name, knob in task.all_knobs.items()}
    return task, index_of(task), knobs


def _planted(fault):
    task = BySample()
    task.loss = lambda outputs, targets: nn.functional.cross_entropy(fault(outputs), targets)
    return _own(task)


def _train(card, setting, precision):
    task, data, knobs = setting
    parts = {"train": data.train[:_BATCH_SIZE], "val": data.val[: VAL_BATCHES * _BATCH_SIZE]}
    data = replace(data, **parts, all_classes=data.classes)
    card.has_bf16 = precision == "bf16"
    knobs = knobs | {"amp": precision != "fp32", "batch_size": _BATCH_SIZE, "workers": 0}
    knobs |= {"clips_per_video": 1} if "clips_per_video" in knobs else {}
    trainer = Trainer(task, data, knobs, epochs=2, seed=0, device="cuda:0")
    dtypes = set()
    for layer in trainer.model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
            layer.register_forward_hook(lambda _, inputs, output: dtypes.add(str(output.dtype)))
    epoch = trainer.run_epoch(1, validates=False)  # the first step may set things up
    with card.refusing_waits():
        [_] = trainer.steps(2)
    card.waits.clear()
    score = trainer.validate(with_groups=True)
    return {
        "precision": epoch.precision,
        "dtypes": sorted(dtypes),
        "waits": list(card.waits),
        "score": score.metric,
        "groups": score.groups,
    }


def main(wanted):
    cases = {
        **{name: (partial(_built_in, *it), PRECISIONS) for name, it in BUILT_IN.items()},
        **{name: (partial(_built_in, *it), ["bf16"]) for name, it in COSTLY.items()},
        **{name: (partial(_own, it()), PRECISIONS) for name, it in OWN.items()},
        **{name: (partial(_planted, it), ["fp32"]) for name, it in FAULTS.items()},
    }
    settings = {name: cases[name][0]() for name in wanted}
    card, results = fake_cuda.install(), {}
    for name, setting in settings.items():
        for precision in cases[name][1]:
            try:
                result = _train(card, setting, precision)
            except (Exception, fake_cuda.WaitError) as error:
                result = {"error": repr(error), "traceback": traceback.format_exc()}
            results[f"{name} {precision}"] = result
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1:])
