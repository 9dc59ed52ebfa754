"""The toy task, with what users' own tasks often have."""

import os
from dataclasses import replace
from pathlib import Path

from toy_task import ToyTask


class Counting:
    """It cannot merge."""

    def __init__(self):
        self.right = self.seen = 0

    def update(self, outputs, targets):
        self.right += int((outputs.argmax(1) == targets).sum())
        self.seen += len(targets)

    def compute(self):
        return {"top1": self.right / self.seen, "seen": self.seen}


class MergingCounting(Counting):
    def merge(self, other):
        self.right, self.seen = self.right + other.right, self.seen + other.seen


class PlainMetricTask(ToyTask):
    def new_metric(self, data, knobs):
        return Counting()


class MergingMetricTask(ToyTask):
    def new_metric(self, data, knobs):
        return MergingCounting()


class NormedTask(ToyTask):
    """With batch norm, and a layer that is never used."""

    def build_model(self, data, knobs, weights):
        from torch import nn

        model = super().build_model(data, knobs, weights)
        model.insert(1, nn.BatchNorm1d(knobs["width"]))
        model[0].spare = nn.Linear(1, 1)
        return model


class NodeBoundTask(ToyTask):
    """Each node has the data under a root of its own, as machines with their own disks do."""

    def read_data(self, request):
        own = Path(f"{request.path}{os.environ.get('TOY_NODE', '')}")
        return super().read_data(replace(request, path=own if own.exists() else request.path))


class FileBoundTask(ToyTask):
    """It looks at its file in every validation."""

    def read_data(self, request):
        return replace(super().read_data(request), folder=request.path)

    def new_metric(self, data, knobs):
        (data.folder / "labels.txt").stat()
        return Counting()
