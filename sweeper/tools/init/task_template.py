"""The task that `sweeper init` writes."""

TASK_FILE = '''\
"""A task to make your own. Run it with: sweeper run THIS_FILE:MyTask --budget 2m"""

import torch
from torch import nn
from torch.utils.data import Dataset, random_split
from torchvision import datasets, transforms

import sweeper


class Stripes(Dataset):
    """Generated pictures, so that this file runs before you have put your own data in."""

    classes = ("upright", "level")
    targets = (0, 1) * 300  # with this, a subset keeps each class's share

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        wave = torch.sin(torch.linspace(0, 25, self.size) + index).expand(3, self.size, -1)
        picture = wave.mT if self.targets[index] else wave
        return picture + 3 * torch.randn(picture.shape), self.targets[index]


class MyTask(sweeper.DatasetTask):
    # Your own knobs. batch_size, lr, optimizer, amp, workers and gpus_per_trial come with the loop.
    knobs = (
        sweeper.Knob("input_size", 32, "Pixels a side", minimum=8),
        sweeper.Knob("width", 32, "Channels of the first layer", minimum=1),
    )
    # A list is a choice, and {low, high, log} a range.
    space = {
        "input_size": [16, 32],
        "width": [8, 16, 32],
        "lr": {"low": 1e-3, "high": 3e-2, "log": True},
        "workers": [0, 2, 4, 8],
    }
    baseline = {"lr": 3e-3}  # what you train today, where that is not a knob's default
    epochs = 4
    metric_name = "accuracy"
    # goal = "minimize"  # for a metric of which less is better

    def datasets(self, data, knobs):
        """For training and validation. `data` is --data: here, a folder for each class."""
        size = knobs["input_size"]
        transform = transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
        whole = datasets.ImageFolder(data, transform) if data else Stripes(size)
        self.class_count = len(whole.classes)
        return random_split(whole, [0.8, 0.2])

    def model(self, knobs):
        width = knobs["width"]
        return nn.Sequential(
            *(nn.Conv2d(3, width, 3, 2, 1), nn.BatchNorm2d(width), nn.ReLU()),
            *(nn.Conv2d(width, 2 * width, 3, 2, 1), nn.BatchNorm2d(2 * width), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2 * width, self.class_count)),
        )

    def loss(self, outputs, targets):
        return nn.functional.cross_entropy(outputs, targets)

    def metric(self, outputs, targets):
        """A score for each sample, or one number for the whole validation set."""
        return outputs.argmax(dim=1) == targets
'''
