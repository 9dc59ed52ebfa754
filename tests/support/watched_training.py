"""A PyTorch script that knows nothing of sweeper, with a fault to choose. It runs until stopped."""

import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

FAULT = sys.argv[1]


class Pictures(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        until = time.process_time() + 0.02 * (FAULT == "slow_loader")
        while time.process_time() < until:
            pass
        return torch.rand(3, 32, 32), index % 2


width = 8 if FAULT == "slow_loader" else 96
model = torch.nn.Sequential(
    torch.nn.Conv2d(3, width, 3),
    torch.nn.Conv2d(width, width, 3),
    torch.nn.AdaptiveAvgPool2d(1),
    torch.nn.Flatten(),
)
loader = DataLoader(Pictures(), batch_size=8, num_workers=2)  # new workers every epoch
kept = []
while True:
    for pictures, labels in loader:
        loss = torch.nn.functional.cross_entropy(model(pictures), labels)
        loss.backward()
        if FAULT == "leak":
            kept.append(torch.ones(2**19))
    print(f"loss {loss.item():.3f}", flush=True)
