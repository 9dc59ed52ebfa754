"""Tasks as users write them."""

import random

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset, random_split

import sweeper


class Points(Dataset):
    """One in five is of class 1. It draws from all three global generators."""

    targets = [int(it % 5 == 0) for it in range(100)]

    def __len__(self):
        return 100

    def __getitem__(self, index):
        noise = torch.randn(4) + float(np.random.normal()) + random.gauss(0, 1)
        return 0.2 * noise + self.targets[index] + index / 200, self.targets[index]


class Shaken(nn.Module):
    def forward(self, inputs):
        return inputs + self.training * 0.01 * (np.random.normal() + random.gauss(0, 1))


class ByLoss(sweeper.DatasetTask):
    knobs = (sweeper.Knob("width", 8, "Hidden units"),)
    space = {"width": (4, 8), "lr": {"low": 1e-2, "high": 1e-1, "log": True}}
    baseline = {"lr": 0.05, "batch_size": 8}
    epochs = 2
    loss = nn.functional.cross_entropy

    def datasets(self, data, knobs):
        self.class_count = 2
        return random_split(Points(), [70, 30])

    def model(self, knobs):
        width = knobs["width"]
        layers = nn.Linear(4, width), Shaken(), nn.Dropout(0.3), nn.Linear(width, self.class_count)
        return nn.Sequential(*layers)


class BySample(ByLoss):
    metric_name = "accuracy"

    def metric(self, outputs, targets):
        return outputs.argmax(dim=1) == targets


def spread(outputs, targets):
    """No mean of its values on batches gives it."""
    return {"score": (outputs[:, 1] - targets).std(), "seen": len(targets)}


class ByWhole(ByLoss):
    metric = spread


class ByCollection(ByLoss):
    metric_name = "f1"

    @property
    def metric(self):
        from torchmetrics import MetricCollection, classification

        scores = classification.MulticlassF1Score(2), classification.MulticlassConfusionMatrix(2)
        return MetricCollection(dict(zip(("f1", "confusion"), scores, strict=True)))


class Broken(ByLoss):
    def model(self, knobs):
        return nn.Linear(4, knobs["depth"])
