"""What the start-up hook adds to an epoch: the same script with it and without, in turn.

Two processes train the same small network on one core, and take turns epoch by epoch, so that a
change in the machine's speed hits both alike.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from sweeper.script.hook import Hook

TARGET = 1.02
# Two processes of the very same script differ by up to 4%, so many pairs are needed.
PAIRS, EPOCHS = 20, 8
# Whether glibc hands a step's memory back to the kernel differs between processes, and can
# move a step by a fifth. Here it never does, in either.
STEADY = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}
SCRIPT = """
import sys, time, torch
from torch import nn
torch.manual_seed(0)
data = torch.utils.data.TensorDataset(torch.randn(800, 3, 32, 32), torch.randint(10, (800,)))
loader = torch.utils.data.DataLoader(data, batch_size=32, shuffle=True)
model = nn.Sequential(
    nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten(),
    nn.Linear(32 * 14 * 14, 10),
)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for _ in sys.stdin:
    began_at = time.perf_counter()
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    print((time.perf_counter() - began_at) / len(loader), flush=True)
"""


def step_s(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    plain, ratios, steps_s = os.environ | STEADY, [], []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", SCRIPT]
    for _ in range(PAIRS):
        with tempfile.TemporaryDirectory() as scratch:
            hook = Hook(Path(scratch, "records"))
            with (
                subprocess.Popen(command, env=plain, **pipes) as without,
                subprocess.Popen(command, env=hook.environment(plain), **pipes) as hooked,
            ):
                turns = [(step_s(without), step_s(hooked)) for _ in range(EPOCHS + 1)][1:]
            hook.read()
        assert len(hook.training) == EPOCHS + 1, hook.obstacle
        ratios.append(statistics.median(two / one for one, two in turns))
        steps_s += [one for one, _ in turns]
    ratio = statistics.median(ratios)
    found = {"step_s": statistics.median(steps_s), "ratio": ratio, "by_pair": sorted(ratios)}
    print(json.dumps(found, indent=2))
    return ratio >= TARGET


if __name__ == "__main__":
    sys.exit(main())
