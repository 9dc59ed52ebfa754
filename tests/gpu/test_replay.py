"""CUDA must go on working in a process that can write no file."""

import sys

import pytest

from tests.gpu.rig import DEVICE
from tests.tools.watch.test_inside import replayed, started

pytestmark = pytest.mark.gpu
TRAINING = """
import sys, torch
device = sys.argv[1]
model = torch.nn.Conv2d(3, 8, 3).to(device)
loader = torch.utils.data.DataLoader(torch.rand(512, 3, 64, 64), 8, num_workers=2, pin_memory=True)
while True:
    for batch in loader:
        assert batch.is_pinned() == (device == "cuda")
        model(batch.to(device, non_blocking=True)).sum().backward()
"""


def test_a_pinned_batch_is_replayed_on_the_gpu(tmp_path):
    with started([sys.executable, "-c", TRAINING, DEVICE], tmp_path) as run:
        assert replayed(run) > 0
