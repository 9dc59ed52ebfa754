"""Handwritten digits, which come with scikit-learn: sweeper run digits.py:Digits --budget 2m"""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import Dataset, Subset

import sweeper


class Scans(Dataset):
    def __init__(self, noise):
        pixels, self.targets = load_digits(return_X_y=True)
        self.pixels, self.noise = torch.tensor(pixels / 16, dtype=torch.float32), noise

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        return self.pixels[index] + self.noise * torch.randn(64), self.targets[index]


class Digits(sweeper.DatasetTask):
    knobs = (
        sweeper.Knob("width", 512, "Units in each hidden layer", minimum=1),
        sweeper.Knob("noise", 0.1, "Added to the training pixels", cost="none"),
    )
    space = {
        "width": [32, 128, 512],
        "noise": [0.0, 0.1, 0.3],
        "batch_size": [32, 128],
        "lr": {"low": 1e-3, "high": 3e-2, "log": True},
    }
    epochs = 4
    metric_name = "accuracy"
    loss = nn.CrossEntropyLoss()

    def datasets(self, data, knobs):
        order = torch.randperm(1797).tolist()
        return Subset(Scans(knobs["noise"]), order[:1400]), Subset(Scans(0), order[1400:])

    def model(self, knobs):
        width = knobs["width"]
        hidden = [nn.Linear(64, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Dropout(0.1), nn.Linear(width, 10))

    def metric(self, outputs, targets):
        return outputs.argmax(dim=1) == targets
