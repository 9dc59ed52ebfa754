"""A plain training loop on the simulated GPU. It prints what really happened in its one epoch."""

import json
import sys

import pytest
import torch
from torch.utils.data import DataLoader

from tests.support.async_gpu import AsyncGpu, Costs

gpu = AsyncGpu(
    pytest.MonkeyPatch(), Costs(sample_s=float(sys.argv[1]), step_s=0.02, first_step_s=0)
)
gpu.show_to_scripts()
weight = torch.ones(1, requires_grad=True)


def collate(samples):
    gpu.now += gpu.costs.sample_s
    return samples


def epoch():
    for _ in DataLoader(range(200), collate_fn=collate):
        gpu.launch_step(1, 1)
        weight.sum().backward()


print(json.dumps(vars(gpu.watch(epoch)) | {"waits": gpu.waits}))
